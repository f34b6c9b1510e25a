"""Making a channel private. Those shut out are sent the command, so it must hold no name or topic."""

from buzznode.community.channel_settings import settings_in
from buzznode.community.control import Control
from buzznode.community.judgement import Judgement
from buzznode.custody.signer import Signer
from buzznode.errors import Refused
from buzznode.nostr import kinds
from buzznode.nostr.event import Event

_WORDED_SETTINGS = frozenset({"name", "about", "topic", "purpose", "labels"})


def has_words(edit: Event) -> bool:
    return not _WORDED_SETTINGS.isdisjoint(settings_in(edit))


def closes_with_words(case: Judgement) -> bool:
    closes = any(write.revokes and write.key.field == "visibility" for write in case.writes)
    return closes and has_words(case.command)


async def close_ahead_of(command: Event, control: Control, owner: Signer) -> None:
    """A signed command cannot be split, so its author gives another first. Callers hold the lock."""
    if command.pubkey != owner.pubkey:
        raise Refused("invalid: make it private first, and change its name or description afterwards")
    tags = [["h", command.tag("h") or ""], ["visibility", "private"], ["community", control.founding.id]]
    await control.apply(*control.judge(owner.sign(kinds.CHANNEL_EDIT, [*tags, ["before", command.id]])))
