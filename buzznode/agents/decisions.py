"""The owner's say on a wake that waits or went unanswered, and on a request for approval."""

from buzznode.agents import outcomes
from buzznode.agents.approvals import Approval
from buzznode.agents.holds import mark_held
from buzznode.agents.places import reachable
from buzznode.agents.runner import Runner
from buzznode.agents.wakes import Wake
from buzznode.errors import BuzzError


async def release(runner: Runner, wake: Wake) -> None:
    """Let a held wake run. For a chain or a budget, this is the owner saying to continue."""
    if wake.state != "held":
        raise BuzzError(f"wake {wake.id} is {wake.state}, not held")
    if wake.hold == "budget":
        await runner.budgets.renew(wake.agent)
        runner.changes.notify("agent", wake.agent)
    elif wake.hold == "hops":
        wake.hops, wake.continued = 0, True
    elif wake.hold == "sender":
        wake.let_through_at = runner.locate(wake)[1].log.head
    await mark_held(runner, wake, held=False)
    if wake.state == "held":
        await _queue_again(runner, wake)


async def retry(runner: Runner, wake: Wake) -> None:
    """Run again a wake that got no answer. If its turn had begun to act, the agent is told so."""
    if wake.state not in ("failed", "silent", "refused", "interrupted") and not wake.may_go_on:
        raise BuzzError(f"wake {wake.id} is {wake.state}, so it cannot be run again")
    wake.resumed = wake.acted or wake.unfinished or wake.state == "interrupted"
    await _queue_again(runner, wake)


async def dismiss(runner: Runner, wake: Wake) -> None:
    """Decide against a wake that is held, interrupted or still queued."""
    if not wake.is_open or wake.state == "running":
        raise BuzzError(f"wake {wake.id} is {wake.state}, so there is nothing to dismiss")
    if wake.state == "interrupted":
        runner.wakes.move(wake, "interrupted", "You chose not to resume it.")
    else:
        runner.wakes.move(wake, "refused", "You dismissed it.")
    await mark_held(runner, wake, held=False)
    await runner.wakes.save([wake])


async def post(runner: Runner, wake: Wake) -> None:
    """Post what the agent said and did not post."""
    agent, community, place = runner.locate(wake)
    async with runner.posting:  # so that a second click finds nothing left
        wake = runner.wakes.get(wake.id)
        if wake.state != "silent" or not wake.unposted or place.channel is None:
            raise BuzzError(f"wake {wake.id} left nothing to post")
        member = runner.agents.member(agent, community)
        await outcomes.post_unposted(runner, member, reachable(place, community), wake)


async def decide(runner: Runner, approval_id: int, *, allow: bool, always: str | None = None) -> Approval:
    """Answer a request. Approving one that has expired also has the agent take it up again."""
    approval = await runner.approvals.decide(approval_id, allow=allow, always=always)
    if approval.state == "granted" and not approval.watch:
        wake = runner.wakes.get(approval.wake)
        will_ask = wake.state == "queued" or (wake.state == "running" and wake.turn != approval.turn)
        if wake.state == "interrupted":
            await retry(runner, wake)
        elif not will_ask:
            agent, community, place = runner.locate(wake)
            text = approval.summary
            wake = await runner.wake(
                agent, community, source="approval", text=text, channel=place.channel, root=place.root
            )
            runner.approvals.pass_to(approval, wake)
    return approval


async def _queue_again(runner: Runner, wake: Wake) -> None:
    wake.attempts, wake.not_before, wake.acted, wake.unposted = 0, 0, False, ""
    runner.wakes.move(wake, "queued")
    await runner.wakes.save([wake])
