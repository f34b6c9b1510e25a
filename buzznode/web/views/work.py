"""What became of a mention: its state, the reason for it, and what the owner can do about it."""

from typing import Any, NamedTuple

from buzznode.agents.approvals import Approval
from buzznode.agents.wakes import Wake
from buzznode.nostr.event import Event
from buzznode.web.advice import for_browser
from buzznode.web.api.wake import actions_for, elsewhere
from buzznode.web.pages import Visit
from buzznode.web.views.people import Person, person

#: What follows the agent's name, and its tone.
_STATES = {
    "queued": ("is queued", ""),
    "running": ("is working", "accent"),
    "answered": ("answered", ""),
    "silent": ("posted nothing", ""),
    "failed": ("failed", "bad"),
    "held": ("is held", "warn"),
    "refused": ("will not answer", ""),
    "interrupted": ("was interrupted", "warn"),
    "ignored": ("will not answer", ""),
    "unknown": ("was mentioned", ""),
}
PAUSES = ("hops", "budget")


class Remedy(NamedTuple):
    label: str
    does: dict[str, Any]  # the attributes of its button


class Work(NamedTuple):
    key: str
    agent: Person
    state: str
    words: str
    tone: str
    reason: str
    turn: int | None = None
    unposted: str = ""
    remedies: tuple[Remedy, ...] = ()
    approvals: tuple[Approval, ...] = ()


def work_of(visit: Visit, wake: Wake) -> Work:
    runner, agent = visit.node.runner, person(visit, wake.agent)
    words, tone = _STATES[wake.state]
    asking = tuple(approval for approval in runner.approvals.waiting() if approval.wake == wake.id)
    reason = for_browser(runner.explain(wake))
    if wake.state == "running":
        transcript = runner.activity.running.get(wake.turn or 0)
        reason = transcript.record.doing if transcript else ""
        if any(approval.state == "pending" for approval in asking):
            words, reason = "needs your approval", ""
    elif wake.hold in PAUSES:
        words = "is paused"
    facts = (wake.turn, wake.unposted, tuple(remedies_for(visit, wake)), asking)
    return Work(f"wake-{wake.id}", agent, wake.state, words, tone, reason, *facts)


def work_elsewhere(visit: Visit, message: Event, woken: list[Wake]) -> list[Work]:
    """For the agents that a message names and that this node has no wake for."""
    skipped = {message.pubkey, *(wake.agent for wake in woken)}
    named = (key for key in dict.fromkeys(message.values("p")) if key not in skipped)
    found = (elsewhere(visit, message.id, key) for key in named if key in visit.community.state.owners)
    is_sure = visit.node.runner.is_caught_up(visit.community)
    return [
        Work(each["agent"], person(visit, each["agent"]), state, *_STATES[state], each["reason"])
        for each in found
        if (state := each["state"]) != "ignored" or is_sure
    ]


def remedies_for(visit: Visit, wake: Wake) -> list[Remedy]:
    agent, remedies = visit.node.runner.agents.get(wake.agent), []
    if agent is None:
        return []
    if wake.state == "running" and wake.channel:
        place = {"agent": wake.agent, "channel": wake.channel, "thread": wake.root}
        remedies.append(Remedy("Stop", _operation("agent.control", action="interrupt", **place)))
    if wake.state == "queued" and agent.config.stopped:
        start = _operation("agent.edit", agent=wake.agent, settings={"stopped": False})
        remedies.append(Remedy("Start it", start))
    if wake.state == "failed" and "not signed in" in wake.reason:
        remedies.append(Remedy("Sign in", {"data-dialog": f"/dialogs/sign-in/{agent.config.type}"}))
    if wake.state == "failed" and f"agent setup {agent.config.type}" in wake.reason:
        remedies.append(Remedy("Install", {"data-dialog": f"/dialogs/install/{agent.config.type}"}))
    for action in actions_for(wake):
        label = "Continue" if action == "release" and wake.hold in PAUSES else action.capitalize()
        remedies.append(Remedy(label, _operation("wake.act", action=action, wakes=[wake.id])))
    return remedies


def _operation(name: str, **arguments: object) -> dict[str, Any]:
    return {"data-op": name, "data-args": arguments}
