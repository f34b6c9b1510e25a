"""What became of mentions, and the owner's say in it."""

from typing import Any, Literal

from buzznode.agents import decisions
from buzznode.agents.holds import HELD_EMOJI
from buzznode.agents.wakes import State, Wake
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.filter import Filter
from buzznode.nostr.threads import ANSWERS_TAG
from buzznode.web.api import Call, operation
from buzznode.web.api.agent import name_of

Action = Literal["release", "retry", "resume", "dismiss", "post"]
_ACTIONS = {
    "release": decisions.release,
    "retry": decisions.retry,
    "resume": decisions.retry,
    "dismiss": decisions.dismiss,
    "post": decisions.post,
}


def actions_for(wake: Wake) -> list[Action]:
    if wake.state == "held":
        return ["release", "dismiss"]
    if wake.state == "interrupted" or wake.may_go_on:
        return ["resume", "dismiss"] if wake.hold else ["resume"]
    if wake.state == "silent" and wake.unposted and wake.channel:
        return ["post", "retry"]
    if wake.state == "queued":
        return ["dismiss"]
    return ["retry"] if wake.state in ("failed", "silent", "refused") and wake.label[:1] != "!" else []


def describe(call: Call, wake: Wake) -> dict[str, Any]:
    runner = call.node.runner
    facts = ("id", "state", "hold", "source", "community", "channel", "root", "author", "hops", "attempts")
    return {name: getattr(wake, name) for name in (*facts, "turn", "unposted", "updated_at")} | {
        "agent": wake.agent,
        "name": name_of(call, wake.agent),
        "event": wake.cause if wake.has_message else None,
        "reason": runner.explain(wake),
        "actions": actions_for(wake),
    }


@operation
async def list_(
    call: Call, agent: str | None = None, state: State | None = None, recent: bool = False, limit: int = 200
) -> list[dict[str, Any]]:
    """Those that are not done yet; or, with `recent` or a `state`, the latest. Oldest first."""
    wakes = await _select(call, agent, recent=recent or state is not None)
    return [describe(call, wake) for wake in wakes if state in (None, wake.state)][-limit:]


@operation
async def settle(call: Call) -> list[dict[str, Any]]:
    """Wait until the agents have done all that they can without the owner, and list what is left."""
    runner = call.node.runner
    while True:
        changed = runner.changes.next()
        asking = {approval.wake for approval in runner.approvals.waiting() if approval.state == "pending"}
        blocked = {key for key, turn in runner.lanes.turns.items() if asking & {w.id for w in turn.wakes}}
        is_busy = any(
            runner.is_under_way(wake) and runner.locate(wake)[2].conversation not in blocked
            for wake in runner.wakes.open.values()
            if runner.agents.get(wake.agent)
        )
        if not is_busy and runner.is_caught_up(call.community):
            return await list_(call)
        await changed.wait()


@operation
async def act(
    call: Call, action: Action, wakes: tuple[int, ...] | None = None, agent: str | None = None
) -> list[int]:
    """With no `wakes`, act on all that wait for the owner or, for `retry`, that have failed."""
    runner = call.node.runner
    if wakes is None:
        found = await _select(call, agent, recent=action == "retry")
        chosen = [
            wake for wake in found if action in actions_for(wake) and (wake.hold or wake.state == "failed")
        ]
    else:
        chosen = list(map(runner.wakes.get, dict.fromkeys(wakes)))
    for wake in chosen:
        if action not in actions_for(wake):
            raise BuzzError(f"wake {wake.id} is {wake.state}, so you cannot {action} it")
    for wake in chosen:
        if action in actions_for(wake):  # renewing a budget lets go of that agent's others too
            await _ACTIONS[action](runner, wake)
    return [wake.id for wake in chosen]


@operation
async def why(call: Call, event: str) -> list[dict[str, Any]]:
    """One entry for each of the owner's agents that the message woke, and for each other agent it names."""
    me, runner = call.me, call.node.runner
    message = me.event(event).event
    await runner.catch_up(call.community)
    cause = (message.tag("e") or "") if message.kind == kinds.EDIT else message.id
    wakes = [wake for wake in runner.wakes.caused_by([cause]) if wake.community == call.community.id]
    others = [key for key in message.values("p") if all(key != wake.agent for wake in wakes)]
    agents = [key for key in dict.fromkeys(others) if key in call.community.state.owners]
    return [describe(call, wake) for wake in wakes] + [elsewhere(call, cause, agent) for agent in agents]


def elsewhere(call: Call, message: str, agent: str) -> dict[str, Any]:
    """All that the log says of a mention for which this node has no wake."""
    log = call.community.log
    reactions = log.find(Filter(kinds=[kinds.REACTION], authors=[agent], tags={"e": [message]}))
    if log.newest(Filter(authors=[agent], tags={ANSWERS_TAG: [message]})):
        state, reason = "answered", ""
    elif any(reaction.event.content == HELD_EMOJI for reaction in reactions):
        state, reason = "held", "It waits for the agent's owner to release it."
    elif call.node.runner.agents.get(agent):
        state, reason = "ignored", "None of the agent's rules matches it, or it came before the agent joined."
    else:
        state, reason = "unknown", "The agent runs on another node, and no word of it has come from there."
    name = call.me.directory.label(agent)
    return {
        "id": None,
        "agent": agent,
        "name": name,
        "event": message,
        "state": state,
        "reason": reason,
        "actions": [],
    }


async def _select(call: Call, agent: str | None, *, recent: bool) -> list[Wake]:
    runner = call.node.runner
    await runner.catch_up(call.community)
    pubkey = runner.agents.find(agent).pubkey if agent else None
    wakes = {*runner.wakes.open.values(), *(runner.wakes.latest(5000, pubkey) if recent else ())}
    here = call.community.id if call.community_name else None
    return sorted(
        (w for w in wakes if pubkey in (None, w.agent) and here in (None, w.community)), key=lambda w: w.id
    )
