"""Who is who: profiles, displayed names, and finding a member from what someone typed."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from weakref import WeakKeyDictionary

import msgspec

from buzznode.community.community import Community
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.nip19 import bare, npub, parse_pubkey

MAX_NAME_CHARACTERS = 128


class Profile(msgspec.Struct, frozen=True):
    pubkey: str
    name: str  # the start of the npub for someone who has given none
    handle: str = ""  # a second name that it answers to
    about: str = ""
    picture: str = ""
    owner: str | None = None  # of an agent


def fold_name(name: str) -> str:
    """Names that differ only in case or Unicode form are the same name."""
    return unicodedata.normalize("NFKC", name).casefold()


def fold_reference(text: str) -> str:
    """A name as someone types it, with or without its `@`."""
    return fold_name(text.strip().removeprefix("@"))


class Directory:
    """A snapshot. Take it from `directory_of` each time, rather than keeping it."""

    def __init__(self, community: Community) -> None:
        self.outdated = community.next_change()  # a new profile is a change of state too
        self._log = community.log
        self._state = community.state
        self._profiles: dict[str, Profile] = {}
        self._name_counts: Counter[str] | None = None

    def profile(self, pubkey: str) -> Profile:
        if pubkey not in self._profiles:
            stored = self._log.current(pubkey, kinds.PROFILE)
            body = msgspec.json.decode(stored.event.content) if stored else None
            fields = {k: v for k, v in body.items() if isinstance(v, str)} if isinstance(body, dict) else {}
            name = " ".join((fields.get("display_name", "").strip() or fields.get("name", "")).split())
            self._profiles[pubkey] = Profile(
                pubkey,
                name[:MAX_NAME_CHARACTERS] or npub(pubkey)[:12],
                fields.get("name", "").strip()[:MAX_NAME_CHARACTERS],
                fields.get("about", ""),
                fields.get("picture", ""),
                self._state.owners.get(pubkey),
            )
        return self._profiles[pubkey]

    def name(self, pubkey: str) -> str:
        return self.profile(pubkey).name

    def label(self, pubkey: str) -> str:
        """The name to display: namesakes get the end of their npub."""
        if self._name_counts is None:
            self._name_counts = Counter(map(self.name, self.choosable()))
        name = self.name(pubkey)
        namesakes = self._name_counts[name] - (
            self._state.admits(pubkey) and pubkey not in self._state.archived
        )
        return f"{name} · {npub(pubkey)[-4:]}" if namesakes else name

    def aliases(self, pubkey: str) -> set[str]:
        """Every name that stands for this member, folded."""
        return {
            fold_name(name)
            for name in (self.name(pubkey), self.label(pubkey), self.profile(pubkey).handle)
            if name
        }

    def everyone(self) -> list[str]:
        """The roster and its members' agents."""
        state = self._state
        return list(dict.fromkeys([*state.roster, *filter(state.admits, state.owners)]))

    def choosable(self, among: Iterable[str] | None = None, viewer: str | None = None) -> list[str]:
        """Those whom a picker offers: archived identities are hidden, but never from themselves."""
        keys = self.everyone() if among is None else among
        return [key for key in keys if key == viewer or key not in self._state.archived]

    def find(self, text: str) -> str:
        """The public key that a name, hex key or npub stands for."""
        if pubkey := parse_pubkey(text):
            return pubkey
        wanted = fold_reference(text)
        found = [key for key in self.everyone() if wanted in self.aliases(key)]
        if not found and bare(text).startswith("nsec1"):
            raise BuzzError("that is a secret key, which its owner should keep; give their npub")
        if not found and bare(text).startswith("npub1"):
            raise BuzzError(f"{text!r} is mistyped or cut short: an npub has 63 characters and a checksum")
        if not found:
            raise BuzzError(f"no member is called {text!r}; give a name, a hex key or an npub")
        return self.only(text, self.choosable(found) or found)

    def only(self, name: str, candidates: list[str]) -> str:
        if len(candidates) > 1:
            listed = ", ".join(f"{self.label(key)} ({npub(key)})" for key in candidates)
            raise BuzzError(f"{name!r} could be any of {listed}; use the npub of the one you mean")
        return candidates[0]


_directories: WeakKeyDictionary[Community, Directory] = WeakKeyDictionary()


def directory_of(community: Community) -> Directory:
    directory = _directories.get(community)
    if directory is None or directory.outdated.is_set():
        directory = _directories[community] = Directory(community)
    return directory
