"""The errors that a person or an agent is meant to read."""


class BuzzError(Exception):
    """Something the caller can put right. The message names the cause and is shown as it is."""


class Refused(BuzzError):
    """A refusal in the relay protocol's words, such as `restricted: not a channel member`."""
