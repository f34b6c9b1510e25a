"""Turning `@Name` and `nostr:npub…` in a message into the keys that it notifies."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import NamedTuple

from buzznode.chat.directory import MAX_NAME_CHARACTERS, Directory
from buzznode.errors import BuzzError
from buzznode.nostr.nip19 import parse_pubkey

MAX_MENTIONS = 50

_CODE = re.compile(r"^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)|``[^\n]+?``|`[^`\n]+`", re.DOTALL | re.MULTILINE)
_AT = re.compile(r"(?<![^\s(\[{*_])@(?=(\w[\w-]*|\S))")
_LINK = re.compile(r"nostr:(?:npub|nprofile)1[a-z0-9]+")
# An underscore closes emphasis, but `@ada_bot` does not name Ada.
_NAME_END = re.compile(r"\Z|[\s,;.!?:)\]}*'’—]|_++(?![^\W_])")


class Mentions(NamedTuple):
    pubkeys: list[str]
    unknown: list[str]  # `@words` that name no member, and so stay text


def find_mentions(
    text: str,
    members: Collection[str],
    chosen: Collection[str],
    directory: Directory,
    teams: Mapping[str, list[str]],
) -> Mentions:
    """`chosen` are keys that the sender picked outright. They also settle a name that several share.

    `teams` are by folded name. A member's name comes before a team's.
    """
    prose = unicodedata.normalize("NFKC", _CODE.sub(" ", text))
    pubkeys = list(chosen)
    pubkeys += [key for link in _LINK.findall(prose) if (key := parse_pubkey(link)) and key in members]
    unknown: list[str] = []
    if "@" in prose:
        names: dict[str, list[str]] = {}
        for key in directory.choosable(members):
            for alias in directory.aliases(key):
                names.setdefault(alias, []).append(key)
        known = names.keys() | teams.keys()
        lengths = sorted(set(map(len, known)), reverse=True)
        for at in _AT.finditer(prose):
            after = prose[at.end() : at.end() + 2 * MAX_NAME_CHARACTERS].casefold()
            name = next(
                (after[:n] for n in lengths if after[:n] in known and _NAME_END.match(after, n)), None
            )
            if name is None:
                key = parse_pubkey(at[1])
                if key and key in members:
                    pubkeys.append(key)
                else:
                    unknown.append(at[1])
            elif name not in names:
                pubkeys += teams[name]
            elif not any(key in chosen for key in names[name]):
                pubkeys.append(directory.only(f"@{name}", names[name]))
    pubkeys = list(dict.fromkeys(pubkeys))
    if len(pubkeys) > MAX_MENTIONS:
        raise BuzzError(f"a message can mention at most {MAX_MENTIONS} members")
    return Mentions(pubkeys, list(dict.fromkeys(unknown)))
