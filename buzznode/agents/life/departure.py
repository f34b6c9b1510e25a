"""Taking an agent out of a community, and deleting it.

Each step looks at the community as it stands and does what is left, so the whole can be run again after a
crash at any point. The key goes last, since without it nobody could finish the rest.
"""

import shutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import trio

from buzznode.agents.conversation import state_dir_of
from buzznode.agents.registry import Agent
from buzznode.agents.runner import Runner
from buzznode.agents.sharing import catalog
from buzznode.agents.teams import Teams
from buzznode.chat import channels
from buzznode.chat.member import Member
from buzznode.community.community import Community
from buzznode.community.roles import OWNER
from buzznode.community.state import Channel
from buzznode.errors import BuzzError
from buzznode.nostr import kinds


@dataclass
class Departure:
    runner: Runner
    teams: Teams
    #: Returns once the community's authority has taken all that came after a `seq`, or raises `BuzzError`.
    confirm: Callable[[Community, int], Awaitable[None]]
    #: Told of each step that is done, and where.
    report: Callable[[str, Community | None], Awaitable[None]]

    async def delete(self, agent: Agent, shown: Community) -> None:
        """Leave every community, `shown` last and only once the others are done. Then erase the key."""
        runner = self.runner
        runner.communities.require_open(agent.communities)
        agent = await runner.agents.mark_leaving(agent.pubkey, None)
        await self._stopped(agent, None)
        failures: list[str] = []
        for community in sorted(runner.agents.communities_of(agent), key=lambda each: each is shown):
            try:
                if not (failures and community is shown):
                    await self._clean_up(agent, community)
            except BuzzError as error:
                failures.append(str(error))
        if failures:
            raise BuzzError(f"{agent.config.name} is stopped and keeps its key. {' '.join(failures)}")
        for (key,) in runner.db.rows("SELECT key FROM conversations WHERE agent = ?", agent.pubkey):
            await trio.to_thread.run_sync(shutil.rmtree, state_dir_of(runner.home, key), True)
        await self.report("sessions", None)
        await runner.agents.erase(agent.pubkey)
        await self.report("key", None)

    async def leave(self, agent: Agent, community: Community) -> None:
        """Its sessions and its memory there stay, and come back if it joins again."""
        self._check_may_leave(agent, community)
        agent = await self.runner.agents.mark_leaving(agent.pubkey, community)
        await self._stopped(agent, community)
        await self._clean_up(agent, community)

    async def forget(self, agent: Agent, community: Community) -> None:
        """Drop a membership whose cleanup failed, so that the agent may stay in that community's channels."""
        if community.id not in agent.leaving:
            raise BuzzError(f"{agent.config.name} is not leaving {community.name}; try that first")
        await self.runner.agents.set_membership(agent.pubkey, community, None)

    def _check_may_leave(self, agent: Agent, community: Community) -> None:
        name = agent.config.name
        if community.id not in agent.communities:
            raise BuzzError(f"{name} is not in {community.name}")
        if not agent.communities.keys() - agent.leaving - {community.id}:
            raise BuzzError(
                f"{community.name} is {name}'s last community, which it leaves only by being deleted"
            )

    async def _stopped(self, agent: Agent, community: Community | None) -> None:
        """Wait for its processes to end: one that still ran could undo a step."""
        lanes = self.runner.lanes
        while any(
            each.agent == agent.pubkey
            and community in (None, each.community)
            and (each.has_process or key in lanes.turns)
            for key, each in lanes.conversations.items()
        ):
            await self.runner.changes.next().wait()
        await self.report("stopped", community)

    async def _clean_up(self, agent: Agent, community: Community) -> None:
        owner, member = Member(community, self.runner.owner), self.runner.agents.member(agent, community)
        steps = {
            "channels": _leave_channels,
            "teams": self._leave_teams,
            "catalog": _unshare,
            "archived": _archive,
            "record": _delete_record,
        }
        try:
            if not community.state.admits(owner.pubkey):
                raise BuzzError("you are no longer a member there")
            for name, step in steps.items():
                await step(owner, member)
                # From the first try, since a deletion that a relay refused has still happened here.
                await self.confirm(community, agent.leaving[community.id])
                await self.report(name, community)
            _check_gone(owner, member)
        except BuzzError as error:
            raise BuzzError(
                f"It could not leave {community.name}: {error}. Try again, or give that community up",
                in_terminal="`buzznode agent forget` does that",
            ) from None
        await self.runner.agents.set_membership(agent.pubkey, community, None)
        await self.report("left", community)

    async def _leave_teams(self, owner: Member, agent: Member) -> None:
        for team in self.teams.own(owner.community):
            if agent.pubkey in team.members:
                await self.teams.edit(owner.community, team.id, remove=[agent.pubkey])


async def _leave_channels(owner: Member, agent: Member) -> None:
    for channel in _channels_of(agent):
        if [key for key, role in channel.members.items() if role == OWNER] == [agent.pubkey]:
            await channels.add_member(agent, channel, owner.pubkey, OWNER)  # a channel must keep an owner
        if owner.pubkey in channel.members:
            await channels.remove_member(owner, channel, agent.pubkey)
        else:
            await channels.leave(agent, channel)


def _channels_of(agent: Member) -> list[Channel]:
    """Nobody leaves a DM, and an archived channel takes no changes."""
    return [
        channel
        for channel in agent.community.state.channels.values()
        if agent.pubkey in channel.members and not (channel.is_dm or channel.archived)
    ]


async def _unshare(owner: Member, agent: Member) -> None:
    await catalog.unshare(owner, agent.pubkey)


async def _archive(owner: Member, agent: Member) -> None:
    if agent.pubkey in owner.community.state.owners:  # with no profile, it has nothing to hide
        await set_archived(owner, agent, archived=True)


async def set_archived(owner: Member, agent: Member, *, archived: bool) -> None:
    """Hide an agent from pickers, or show it again. Its history and its channels stay."""
    if (agent.pubkey in owner.community.state.archived) != archived:
        kind = kinds.ARCHIVE_IDENTITY if archived else kinds.UNARCHIVE_IDENTITY
        await owner.publish(kind, [["-"], ["p", agent.pubkey], *filter(None, [agent.attestation])])


async def _delete_record(owner: Member, agent: Member) -> None:
    await owner.retract(kinds.AGENT_RECORD, agent.pubkey)


def _check_gone(owner: Member, agent: Member) -> None:
    """A change that was accepted can still have lost to a newer one, or someone may have added it back."""
    if remaining := _channels_of(agent):
        raise BuzzError(f"it is still a member of {remaining[0].name}")
    if catalog.own_listing(owner, agent.pubkey):
        raise BuzzError("it is still in the catalog")
    if owner.community.log.current(owner.pubkey, kinds.AGENT_RECORD, agent.pubkey):
        raise BuzzError("your record of it is still there")
