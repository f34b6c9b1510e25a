"""The composer's parts: the mention chooser, the recipients, and the controls of an agent's conversation."""

from functools import partial
from typing import NamedTuple

from buzznode.agents.places import place_of
from buzznode.agents.registry import Agent
from buzznode.community.state import Channel
from buzznode.harness.contract import Readiness
from buzznode.nostr.event import encode, is_hex32
from buzznode.web import addressing, chooser
from buzznode.web.pages import Page, Visit
from buzznode.web.views.people import Person, person, presence_of

page = Page()

#: Finding an agent's models starts its program, so that is done once for each way of starting it.
_offers: dict[bytes, Readiness] = {}


class Session(NamedTuple):
    """An agent's conversation in the place where the composer writes."""

    exists: bool
    is_working: bool = False
    context: tuple[int, int] | None = None

    @property
    def percent(self) -> int | None:
        return min(100, round(100 * self.context[0] / self.context[1])) if self.context else None


class Option(NamedTuple):
    """A row of the chooser."""

    person: Person
    written: str
    is_outsider: bool
    is_gone: bool  # archived or removed since the row was first shown


@page.get("/composer/choices")
async def choices(visit: Visit, channel: str, typed: str = "", rows: str | None = None) -> str:
    """`rows` are those of an open chooser, which keep their places: keys, and an outsider's ends in `!`."""
    me, found = visit.me, visit.me.channel(channel)
    managed = {agent.pubkey for agent in visit.node.runner.agents}
    offered = chooser.choices(me, found, typed, managed, partial(presence_of, visit))
    if rows is None:
        rows = ",".join(key + "!" * (key not in found.members) for key in offered.pubkeys)
    return visit.render(
        "chat/choices.html",
        options=[_option(visit, found, row) for row in rows.split(",") if is_hex32(row.removesuffix("!"))],
        teams={name: [person(visit, key) for key in keys] for name, keys in offered.teams.items()},
        exact=offered.exact,
        again=visit.link("/composer/choices", channel=found.id, typed=typed, rows=rows or ","),
    )


@page.get("/composer/recipients")
async def recipients(visit: Visit, channel: str, thread: str = "", pubkeys: str = "") -> str:
    found, agents = visit.me.channel(channel), visit.node.runner.agents
    listed = [
        (person(visit, key), _session(visit, agent, found, thread) if (agent := agents.get(key)) else None)
        for key in filter(is_hex32, pubkeys.split(","))
    ]
    return visit.render("chat/recipients.html", recipients=listed, channel=found, thread=thread)


@page.get("/composer/agent")
async def controls(visit: Visit, channel: str, agent: str, thread: str = "") -> str:
    found, chosen = visit.me.channel(channel), visit.node.runner.agents.find(agent)
    return visit.render(
        "chat/controls.html",
        agent=person(visit, chosen.pubkey),
        session=_session(visit, chosen, found, thread),
        steers=chosen.config.mid_turn == "steer",
        channel=found,
        thread=thread,
    )


@page.get("/composer/models")
async def models(visit: Visit, agent: str) -> str:
    runner = visit.node.runner
    chosen = runner.agents.find(agent)
    config = chosen.config
    key = encode([config.type, config.command, config.options])
    offer = _offers.get(key) or await runner.launcher.check(
        config.type, command=config.command, options=config.options, api_key=runner.agents.api_key(chosen)
    )
    if offer.state == "ready":
        _offers[key] = offer
    return visit.render("chat/models.html", offer=offer)


def _option(visit: Visit, channel: Channel, row: str) -> Option:
    me, key = visit.me, row.removesuffix("!")
    is_outsider = key not in channel.members
    is_choosable = visit.community.state.admits(key) and me.directory.choosable([key], me.pubkey)
    is_gone = not is_choosable or (is_outsider and row == key)
    return Option(person(visit, key), addressing.written_name(me, key), is_outsider, is_gone)


def _session(visit: Visit, agent: Agent, channel: Channel, thread: str) -> Session:
    lanes = visit.node.runner.lanes
    place = place_of(agent, visit.community, channel.id, thread or None, "")
    if place.scope == "channel" and agent.config.scope == "thread":
        return Session(exists=False)  # the message will start a thread of its own
    conversation = lanes.conversation(agent, visit.community, place)
    context = conversation.session.context if conversation.session else None
    return Session(conversation.has_history, place.conversation in lanes.turns, context)
