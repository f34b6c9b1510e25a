"""Whole nodes for tests: one in this process, or one as its own process behind the command line."""

import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager, closing
from http.client import HTTPConnection
from pathlib import Path

import msgspec
import pytest
import trio

from buzznode.attention.desk import Desk
from buzznode.custody.signer import Signer
from buzznode.custody.vault import Vault
from buzznode.home import Home
from buzznode.node import Setup, open_node, serving
from buzznode.web.api import Call, perform
from buzznode.web.server import listen

PATIENCE_SECONDS = 60  # only a failing test waits this long
NO_GH = Path(__file__).with_name("no_gh")  # first on PATH, so that no link in a test leads to GitHub


def reply(text="done", **arguments):
    """A scripted agent's step that posts."""
    return {"tool": "send", "args": {"text": text, **arguments}}


def on_request(pattern, *steps, denied=()):
    """A scripted agent's rule for a request, not its history, that matches. `\\1` is its first group."""
    return {"when": rf'(?m)^Request: ".*?{pattern}', "steps": list(steps), "denied": list(denied)}


def scripted_options(folder, name, rules):
    script = folder / f"{name}.script.json"
    script.write_text(json.dumps(list(rules)))
    return {"script": str(script), "record": str(folder / f"{name}.record")}


def recorded(folder, name, field="prompt"):
    """Each `prompt`, or each `system` prompt, that a scripted agent has been given."""
    file = folder / f"{name}.record"
    entries = map(json.loads, file.read_text().splitlines()) if file.exists() else []
    return [entry[field] for entry in entries if field in entry]


class LocalNode:
    def __init__(self, services, folder):
        self.services, self.folder = services, folder
        self.runner, self.owner = services.runner, services.owner
        self.community = services.communities.get(services.communities.default_id)

    @property
    def general(self):
        return next(c.id for c in self.community.state.channels.values() if c.name == "general")

    async def call(self, operation, /, *, community=None, items=None, **arguments):
        """An operation's result as JSON data. What it emits is appended to `items`."""

        async def emit(item):
            if items is not None:
                items.append(msgspec.json.decode(msgspec.json.encode(item)))

        with trio.fail_after(PATIENCE_SECONDS):
            result = await perform(Call(self.services, community, emit), operation, arguments)
        return msgspec.json.decode(msgspec.json.encode(result))

    async def add_agent(self, name, *rules, channels=None, **settings):
        """A scripted agent, in `general` unless told otherwise."""
        settings = {
            "name": name,
            "type": "scripted",
            "options": scripted_options(self.folder, name, rules),
        } | settings
        added = await self.call("agent.add", settings=settings, channels_to_join=channels)
        return self.runner.agents.get(added["pubkey"])

    async def send(self, text, channel="general", **arguments):
        """The id of a message from the owner."""
        return (await self.call("message.send", channel=channel, text=text, **arguments))["event"]["id"]

    async def ask(self, text, channel="general", **arguments):
        """Send, wait until the agents that it woke are done, and return the message's id."""
        return await self.send(text, channel, wait=True, **arguments)

    async def texts(self, channel="general", **arguments):
        pages = []
        await self.call("message.read", channel=channel, items=pages, **{"limit": 1000} | arguments)
        return [message["text"] for message in pages[0]["messages"]]

    def prompts(self, name, field="prompt"):
        return recorded(self.folder, name, field)

    def desk(self, agent="Scout"):
        """Its Interests and watches, as the owner changes them."""
        return Desk(self.services.attention, self.runner.agents.find(agent), self.community)

    def wakes(self, message):
        return self.runner.wakes.caused_by([message])

    async def until(self, condition):
        """Wait for a change in the runner that makes `condition()` true, and return its value."""
        with trio.fail_after(PATIENCE_SECONDS):
            while not (value := condition()):
                await self.runner.changes.next().wait()
        return value

    async def wake_in(self, message, *states):
        """The message's first wake, once it is in one of these states."""
        return (await self.until(lambda: [w for w in self.wakes(message) if w.state in states]))[0]


_vaults = {}


@asynccontextmanager
async def running_node(folder, owner=None, *, serve=True, name="Ada"):
    """A node whose home is in `folder`. Opening the same folder again restarts it."""

    async def unlock(header):
        return _vaults.setdefault(folder, Vault.in_memory())

    folder.mkdir(exist_ok=True)
    async with open_node(Home(folder / "home"), unlock, Setup(name, owner or Signer())) as services:
        if serve:
            async with serving(services, await listen(0)):
                yield LocalNode(services, folder)
        else:
            yield LocalNode(services, folder)


@pytest.fixture
async def node(tmp_path):
    async with running_node(tmp_path) as running:
        yield running


class NodeProcess:
    """`buzznode` as users run it, with a scratch HOME and nothing else of this machine's."""

    def __init__(self, folder, env=None, command=(sys.executable, "-m", "buzznode")):
        folder.mkdir(exist_ok=True)
        self.folder, self.command, self.home = folder, list(command), folder / "home"
        path = f"{NO_GH}{os.pathsep}{os.defpath}"
        self.env = {"PATH": path, "HOME": str(folder), "SHELL": "/bin/false", "LANG": "C.UTF-8"}
        self.env |= {name: os.environ[name] for name in ["SYSTEMROOT"] if name in os.environ}  # for Winsock
        self.env |= {"BUZZNODE_HOME": str(self.home), "BUZZNODE_PASSPHRASE": "made up"} | (env or {})
        self.process = self.url = None
        self.stderr = None  # a file for what the running node says there

    def run(self, *arguments, status=0, stdin=""):
        command = [*self.command, *map(str, arguments)]
        finished = subprocess.run(
            command,
            env=self.env,
            cwd=self.folder,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=180,
        )
        assert status in (None, finished.returncode), finished.stdout + finished.stderr
        return finished

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def json_lines(self, *arguments):
        return [json.loads(line) for line in self.run(*arguments, "--json").stdout.splitlines()]

    def call(self, operation, /, **arguments):
        """An operation of the running node, without the cost of starting a command."""
        address = Home(self.home).address()
        with closing(HTTPConnection("127.0.0.1", address.port, timeout=PATIENCE_SECONDS * 3)) as connection:
            headers = {"Authorization": f"Bearer {address.token}"}
            connection.request("POST", f"/api/{operation}", json.dumps(arguments), headers)
            *items, last = map(json.loads, connection.getresponse())
        assert "result" in last, last
        return last["result"] if last["result"] is not None else [line["item"] for line in items]

    def texts(self, channel="general", **arguments):
        (page,) = self.call("message.read", channel=channel, **{"limit": 10_000} | arguments)
        return [message["text"] for message in page["messages"]]

    def settle(self):
        """Wait until no wake is queued or running, and return those that wait for the owner."""
        return self.call("wake.settle")

    def add_agent(self, name, *rules, options=()):
        pairs = [
            f"--option={key}={value}" for key, value in scripted_options(self.folder, name, rules).items()
        ]
        return self.json("agent", "add", name, "--type", "scripted", *pairs, *options)

    def start(self, port=0):
        command = [*self.command, "up", "--no-open", "--port", str(port)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": self.stderr}
        self.process = subprocess.Popen(command, env=self.env, cwd=self.folder, text=True, **pipes)
        line = self.process.stdout.readline()
        assert line.startswith("ready "), line
        self.url = line.split()[1]
        return self

    def stop(self, *, kill=False):
        if self.process:
            with self.process as process:
                process.kill() if kill else process.terminate()
            self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()


@pytest.fixture
def node_process(tmp_path):
    """Not started yet."""
    with NodeProcess(tmp_path) as process:
        yield process
