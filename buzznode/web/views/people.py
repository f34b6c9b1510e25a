"""A member as the UI shows them, wherever they appear."""

from collections.abc import Iterable
from typing import NamedTuple

from buzznode.agents.life.pictures import picture_of
from buzznode.web.pages import Visit

_HUES = 8
_SCRIPTED = " (scripted)"


class Person(NamedTuple):
    pubkey: str
    name: str
    tag: str  # `scripted`, `agent` or nothing; it stands beside the name and is never cut off with it
    status: str  # `working`, `idle` or `stopped` for this node's agents; else their presence, if known
    picture: str

    @property
    def is_agent(self) -> bool:
        return bool(self.tag)

    @property
    def label(self) -> str:
        """For plain text, which has no place for the tag."""
        return self.name + _SCRIPTED * (self.tag == "scripted")

    @property
    def initial(self) -> str:
        return self.name[:1].upper()

    @property
    def hue(self) -> int:
        return int(self.pubkey[:4], 16) % _HUES


def person(visit: Visit, pubkey: str) -> Person:
    community = visit.community
    name, tag = visit.me.directory.label(pubkey), "agent" * (pubkey in community.state.owners)
    if tag and _SCRIPTED in name:
        name, tag = name.replace(_SCRIPTED, ""), "scripted"
    has_picture = visit.me.directory.profile(pubkey).picture
    media = picture_of(community, pubkey) if has_picture else None
    picture = visit.link(f"/pictures/{pubkey}/{media.sha256}") if media else ""
    return Person(pubkey, name, tag, presence_of(visit, pubkey), picture)


def presence_of(visit: Visit, pubkey: str) -> str:
    runner, relay = visit.node.runner, visit.node.relay
    agent = runner.agents.get(pubkey)
    if agent and runner.agents.runs_here(agent, visit.community):
        is_working = any(turn.agent.pubkey == pubkey for turn in runner.lanes.turns.values())
        return "stopped" if agent.config.stopped else "working" if is_working else "idle"
    said = relay.hub(visit.community).presence.status(pubkey) if relay else None
    return said if said in ("online", "away") else ""


def listed(visit: Visit, pubkeys: Iterable[str]) -> list[Person]:
    """By name, with agents first."""
    people = (person(visit, pubkey) for pubkey in pubkeys)
    return sorted(people, key=lambda each: (not each.is_agent, each.name.casefold()))
