"""What an Attention wake carries, in its `text`."""

import msgspec

from buzznode.agents.wakes import Wake
from buzznode.nostr.event import Event
from buzznode.wording import plural

SOURCE = "attention"


class Answer(msgspec.Struct):
    probability: float
    threshold: float

    @property
    def is_yes(self) -> bool:
        return self.probability >= self.threshold


class Verdict(msgspec.Struct, omit_defaults=True):
    """The classifier's."""

    answers: dict[str, Answer] = {}
    unchecked: str = ""  # why it could not say

    @property
    def passes(self) -> bool:
        return bool(self.unchecked) or any(answer.is_yes for answer in self.answers.values())


class Observed(msgspec.Struct, omit_defaults=True):
    id: str  # the body stays in the log alone, so that deleting it still purges it
    ephemeral: Event | None = None
    verdict: Verdict | None = None


class Delivery(msgspec.Struct, kw_only=True, omit_defaults=True):
    events: list[Observed] = []
    due: int | None = None  # a timer's
    is_last: bool = False
    output: str = ""  # a source's
    verdict: Verdict | None = None
    notice: str = ""  # the node's own word on the watch

    @property
    def summary(self) -> str:
        if self.events:
            return plural(len(self.events), "event")
        return self.notice or self.output.strip()[:200] or "The timer fell due."


def delivery_of(wake: Wake) -> Delivery:
    return msgspec.json.decode(wake.text, type=Delivery)


def origin_of(wake: Wake) -> tuple[str, str]:
    """The id and the revision of the watch that made it."""
    watch_id, _, revision = wake.label.partition(" ")
    return watch_id, revision
