"""Nodes that act offline and swap files at random, against a model that shares no code with them."""

import json
import random
import shutil
import time
from contextlib import closing, suppress
from itertools import permutations

import apsw
import pytest

from buzznode.chat import channels, posting, reading
from buzznode.chat.member import Member
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.store.entry import Origin
from tests.sync.files.model import Model
from tests.sync.files.team import export, me, take, team

_ACTIONS = {"send": 8, "edit": 3, "delete": 3, "create": 2, "add": 7, "remove": 3, "set": 3, "roster": 4}
_ACTIONS |= {"visibility": 3, "join_role": 2, "join": 2, "leave": 2, "dm": 1, "agent": 3, "resign": 0.4}


class Offline:
    """Random things that people do, each by a clock that drifts from the others."""

    def __init__(self, seed, monkeypatch):
        self.rng = random.Random(seed)
        self.now, self.drift = int(time.time()), 0
        monkeypatch.setattr(time, "time", lambda: self.now + self.drift)
        monkeypatch.setattr(time, "time_ns", lambda: (self.now + self.drift) * 10**9)
        self.bystander = Signer().pubkey
        self.agents = {}  # by node

    async def agent_of(self, node):
        if node not in self.agents:
            signer = Signer()
            agent = Member(node.community, signer, node.owner.attest(signer.pubkey))
            await agent.update_profile(name=f"agent {len(self.agents)}")
            self.agents[node] = agent
        return self.agents[node]

    async def act(self, nodes, node):
        self.now += 100
        self.drift = (0, 230, -170, 50, -20)[nodes.index(node)]
        [action] = self.rng.choices(list(_ACTIONS), _ACTIONS.values())
        target = self.rng.choice([self.bystander, *(n.owner.pubkey for n in nodes * 2 if n is not node)])
        with suppress(BuzzError):  # it is not theirs to do, as far as their node knows
            await self._do(node, action, target)

    async def _do(self, node, action, target):
        rng, member, text = self.rng, me(node), f"text {self.now}"
        if action == "resign":
            return await member.publish(kinds.ROSTER_LEAVE, [["-"]])
        if action == "roster":
            if rng.random() < 0.25:
                return await node.call("member.remove", member=target)
            return await node.call("member.add", member=target, role=rng.choice(["member", "admin"]))
        if action != "agent" and rng.random() < 0.25:
            member, target = await self.agent_of(node), rng.choice([target, target, member.pubkey])
        elif self.agents and rng.random() < 0.25:
            target = rng.choice(list(self.agents.values())).pubkey
        if action == "dm":
            return await channels.open_dm(member, [target])
        if action == "create" or not member.channels():
            return await channels.create(member, text, visibility=rng.choice(["open", "private", "private"]))
        channel = rng.choice(member.channels())
        messages = (await reading.read_channel(member, channel.id, 1000)).messages
        if action == "agent":
            agent = await self.agent_of(node)
            if not channel.may_post(agent.pubkey):
                await channels.add_member(member, channel, agent.pubkey, "member")
            await posting.send(agent, channel, text)
            return rng.random() < 0.3 and await channels.remove_member(member, channel, agent.pubkey)
        if action == "visibility":
            return await channels.update(member, channel, visibility="private" if channel.is_open else "open")
        if action == "join_role":
            return await channels.update(member, channel, join_role=rng.choice(["member", "guest"]))
        if action in ("join", "leave"):
            return await getattr(channels, action)(member, channel)
        if action == "add":
            return await channels.add_member(
                member, channel, target, rng.choice(["guest", "member", "admin", "owner"])
            )
        if action == "remove":
            return await channels.remove_member(member, channel, target)
        if action == "set":
            change = (
                {"archived": not channel.archived}
                if channel.archived or rng.random() < 0.5
                else {"topic": text}
            )
            return await channels.update(member, channel, **change)
        if action == "send" or not messages:
            return await posting.send(member, channel, text)
        message = member.event(rng.choice(messages).event.id)
        return await (
            posting.edit(member, message, text) if action == "edit" else posting.delete(member, message)
        )


def written(node):
    """Call after each action, before a deletion can purge what it wrote."""
    own = node.community.log.where("origin = ?", Origin.LIVE.value)
    return [json.loads(entry.json) for entry in own if entry.event.kind not in kinds.LOCAL_ONLY]


def events_in(path):
    if path.read_bytes().startswith(b"{"):
        return list(map(json.loads, path.read_bytes().splitlines()))
    with closing(apsw.Connection(str(path))) as db:
        return [json.loads(text) for (text,) in db.execute("SELECT json FROM events")]


async def view(member):
    return member.community.state.roster, {
        channel.id: {
            "members": channel.members,
            "archived": channel.archived,
            "topic": channel.topic,
            "history": {
                m.event.id: m.text for m in (await reading.read_channel(member, channel.id, 1000)).messages
            },
        }
        for channel in member.channels()
    }


async def check(world, node, model):
    for member in filter(None, [me(node), world.agents.get(node)]):
        assert await view(member) == model.view(member.pubkey)


async def readmit(nodes):
    """A removed member is sent nothing, so everyone must be back before all can be expected to agree."""
    for node in nodes[1:]:
        await nodes[0].call("member.add", member=node.owner.pubkey)


@pytest.mark.parametrize("seed", [26, 73, 81])  # guests, a resignation, and void commands of agents
async def test_three_nodes_agree_with_the_model(tmp_path, monkeypatch, seed):
    async with team(tmp_path, "Ada", "Bob", "Cy") as nodes:
        world, files = Offline(seed, monkeypatch), []
        rng, given = world.rng, {node: events_in(await export(node, node)) for node in nodes}

        async def write(source, target):
            files.append((await export(source, target, jsonl=rng.random() < 0.3), target))

        async def deliver(path, node):
            report = await take(node, path)
            assert not report["refused"]
            given[node] += events_in(path)
            await check(world, node, Model(given[node]))
            return report["new"]

        for _ in range(150):
            node, other = rng.sample(nodes, 2)
            if (roll := rng.random()) < 0.7:
                await world.act(nodes, node)
                given[node] += written(node)
            elif roll < 0.9 or not files:
                await write(node, other)
                if rng.random() < 0.7:
                    await deliver(*files[-1])
            else:
                await deliver(*rng.choice(files))  # again, or long after a newer one

        for is_last in (False, True):
            news = True
            while news:
                news = 0
                for source, target in permutations(nodes, 2):
                    await write(source, target)
                    news += await deliver(*files[-1])
            if not is_last:
                await readmit(nodes)
                given[nodes[0]] += written(nodes[0])

        model = Model([event for events in given.values() for event in events])
        for node in nodes:
            await check(world, node, model)
            await node.call("audit.check")


@pytest.mark.parametrize("seed", [2])
@pytest.mark.slow
async def test_five_nodes_converge_by_one_stick_though_it_is_lost(tmp_path, monkeypatch, seed):
    stick = tmp_path / "stick"
    stick.mkdir()
    names = "Ada", "Bob", "Cy", "Di", "Ed"
    async with team(tmp_path, *names) as nodes:
        world = Offline(seed, monkeypatch)
        events = [event for node in nodes for event in written(node)]

        async def pass_round(actions=0):
            outcomes = []
            for node in world.rng.sample(nodes, len(nodes)):
                for _ in range(actions):
                    await world.act(nodes, node)
                    events.extend(written(node))
                outcomes.append(await node.call("db.exchange", community="Ada", folder=str(stick)))
                assert not outcomes[-1]["problems"]
            return sum(
                sent["events"] for outcome in outcomes for sent in outcome["sent"] if sent["member"] in names
            )

        async def settle():
            for _ in range(8):
                if not await pass_round():
                    return
            pytest.fail("something is never acknowledged")

        for trip in range(5):
            await pass_round(actions=6)
            if trip == 2:
                assert not any(b"text " in path.read_bytes() for path in stick.iterdir())
                shutil.rmtree(stick)
                stick.mkdir()
        for _ in range(2):
            await pass_round()
        await readmit(nodes)
        await settle()

        model = Model(events + written(nodes[0]))
        for node in nodes:
            await check(world, node, model)
        assert len(list(stick.iterdir())) == 5 * 4 + 5 * (world.bystander in nodes[0].community.state.roster)
