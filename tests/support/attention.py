"""A node on a virtual clock, whose agents run in this process, for tests of watches and plugins.

Time moves only by `advance`, so threads and real child processes take none of it.
"""

import json
import threading
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import pytest
import trio
import trio.testing

from buzznode.agents.grants import Grant
from buzznode.agents.places import Place, place_of
from buzznode.harness.contract import AgentError, TurnResult
from buzznode.tasks import background
from tests.support.node import PATIENCE_SECONDS, LocalNode, running_node

ABSENT = "object-v1:absent"


class WallClock:
    def __init__(self, steady):
        self.steady, self.offset = steady, float(int(time.time()))

    def __call__(self):
        return self.offset + self.steady.current_time()

    def sleep(self, seconds):
        """As a laptop does: the wall clock goes on, and trio's stands still."""
        self.offset += seconds


@pytest.fixture
def clock(mock_clock, monkeypatch, request):
    def run(test, **options):  # pytest-trio takes a clock only from the test's own arguments
        return trio.run(test, **options | {"clock": mock_clock})

    request.node.add_marker(pytest.mark.trio(run=run), append=False)
    wall = WallClock(mock_clock)
    monkeypatch.setattr(time, "time", wall)
    return wall


@dataclass
class FakeTurn:
    prompt: str
    place: Place
    grant: Grant
    ended: trio.Event = field(default_factory=trio.Event)

    @property
    def output(self):
        """What a source emitted, as the prompt has it."""
        return self.prompt.partition("<watch-output>\n")[2].partition("\n</")[0]


class FakeSession:
    id, resumed, context = "fake", False, None

    def __init__(self, rig, grant):
        self._rig, self._grant = rig, grant

    async def prompt(self, text, **choices):
        if text.startswith("<reminder>"):
            return TurnResult(stop_reason="end_turn", text="")
        self._turn = FakeTurn(text, self._grant.place, self._grant)
        self._rig.turns.append(self._turn)
        if not self._rig.holds(text):
            self._turn.ended.set()
        await self._turn.ended.wait()
        if self._rig.failure:
            raise AgentError(self._rig.failure)
        return TurnResult(stop_reason="end_turn", text="")

    def take_cost(self):
        return None

    async def steer(self, text):
        return False

    async def cancel(self):
        self._turn.ended.set()

    async def wait_closed(self):
        await trio.sleep_forever()


class _Steps(trio.abc.Instrument):
    """Notes whether any task has run, but for its maker and the one by which trio hears from threads."""

    def __init__(self):
        self.taken, self._maker = True, trio.lowlevel.current_task()

    def before_task_step(self, task):
        self.taken |= task is not self._maker and task.name != "<TrioToken.run_sync_soon task>"


class Rig(LocalNode):
    """`turns` lists every turn. One whose prompt `holds` lasts until its `ended` is set."""

    def __init__(self, node, clock):
        super().__init__(node.services, node.folder)
        self.clock, self.turns, self.failure = clock, [], None
        self.holds = lambda prompt: False
        self.runner.launcher.open = self._open

    @asynccontextmanager
    async def _open(self, spec, listener):
        yield FakeSession(self, self.runner.grants.find(spec.mcp_token))

    async def until(self, condition):
        """As for any node, but giving up by the real clock."""
        waiting, token = trio.CancelScope(), trio.lowlevel.current_trio_token()
        patience = threading.Timer(PATIENCE_SECONDS, token.run_sync_soon, [waiting.cancel])
        patience.start()
        try:
            with waiting:
                return await super().until(condition)
            raise trio.TooSlowError
        finally:
            patience.cancel()

    @property
    def agent(self):
        return self.runner.agents.find("Scout")

    @property
    def running(self):
        return [turn for turn in self.turns if not turn.ended.is_set()]

    async def edit_agent(self, **settings):
        await self.call("agent.edit", agent="Scout", settings=settings)

    async def idle(self):
        """Return once nothing more happens without time passing or a child process acting."""
        databases, steps = (self.services.db, self.community.log.db), _Steps()
        trio.lowlevel.add_instrument(steps)
        while steps.taken:
            steps.taken = False
            await trio.testing.wait_all_tasks_blocked()
            await trio.testing.wait_all_threads_completed()
            for database in databases:  # behind any write that is under way
                await database.write(lambda db: None)
            await trio.testing.wait_all_tasks_blocked()
        trio.lowlevel.remove_instrument(steps)

    async def advance(self, seconds, *, step=None):
        await self.idle()
        while seconds > 0:
            self.clock.steady.jump(min(step or seconds, seconds))
            seconds -= step or seconds
            await self.idle()

    async def finish(self, *turns):
        for turn in turns or self.running:
            turn.ended.set()
        await self.idle()

    async def tool_text(self, name, /, *, agent=None, within=(None, None), **arguments):
        """Call a tool as the agent, `within` this channel and root."""
        agent = agent or self.agent
        place = place_of(agent, self.community, *within, "cause")
        grant = Grant(self.runner.agents.member(agent, self.community), place, self.folder, self.runner.wakes)
        return (await self.services.toolbox.call(grant, name, arguments))[0]["text"]

    async def tool(self, name, /, **arguments):
        return json.loads(await self.tool_text(name, **arguments))

    async def watch(self, id, type, *, interest="duty", **fields):
        """Add a watch, and its Interest if need be."""
        await self.desk().set_interest(interest, f"See to {interest}.")
        usual = {
            "event": {"since": "now", "channels": "all", "kinds": [9]},
            "timer": {"prompt": f"Tick {id}"},
        }
        fields = usual.get(type, {}) | fields
        added = await self.tool(
            "watch_add", interest=interest, id=id, type=type, expected_state=ABSENT, **fields
        )
        await self.idle()
        return added

    async def watch_command(self, *command, **fields):
        await self.watch("w", "source", provider="attention/command", config={"command": command}, **fields)

    async def show(self, id):
        return await self.tool("watch_show", id=id)

    async def change(self, tool, id, **arguments):
        state = (await self.show(id))["expected_state"]
        changed = await self.tool(tool, id=id, expected_state=state, **arguments)
        await self.idle()
        return changed

    async def history(self, *fields):
        """These fields of each Attention wake, oldest first."""
        wakes = reversed(await self.call("attention.history", agent="Scout", limit=1000))
        return [tuple(wake[name] for name in fields) if fields[1:] else wake[fields[0]] for wake in wakes]


@asynccontextmanager
async def running_rig(folder, clock):
    """Its agent Scout is in `general` and has Attention on. Opening the same folder again restarts it."""
    async with running_node(folder, serve=False) as node, background() as nursery:
        rig = Rig(node, clock)
        await nursery.start(rig.services.plugins.run)
        nursery.start_soon(rig.services.attention.run)
        await nursery.start(rig.runner.run, "")
        if not list(rig.runner.agents):
            await rig.add_agent("Scout")
            await rig.call("attention.switch", agent="Scout", on=True)
        await rig.idle()
        yield rig


@pytest.fixture
async def rig(tmp_path, clock):
    async with running_rig(tmp_path, clock) as running:
        yield running
