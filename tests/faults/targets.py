"""What the fuzzer can be aimed at: functions of bytes, out of which only `BuzzError` may come."""

import logging
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from buzznode.errors import BuzzError
from buzznode.nostr.event import encode
from buzznode.relay.hub import Hub
from tests.support.community import enrol
from tests.support.node import running_node

TARGETS = {}  # name -> the function, and its samples


def target(*samples):
    def register(function):
        as_bytes = [s.read_bytes() if isinstance(s, Path) else s for s in samples]
        TARGETS[function.__name__] = function, [s if isinstance(s, bytes) else encode(s) for s in as_bytes]
        return function

    return register


class _Failures(logging.Handler):
    """A fault that the node contains is still a finding."""

    def emit(self, record):
        if record.exc_info:
            self.errors.append(record.exc_info[1])


class World:
    """A node for input to land in. In a sample, `$a`, `$c` and the like stand for what is in it."""

    def __init__(self, node, agent, member, message):
        self.node, self.community, self.member, self.hub = node, node.community, member, Hub(node.community)
        self._names = {b"$c": node.general, b"$m": message, b"$o": node.owner.pubkey, b"$p": member.pubkey}
        self._names[b"$a"] = agent.pubkey

    def filled(self, data):
        for name, value in self._names.items():
            data = data.replace(name, value.encode())
        return data

    def file(self, data):
        (path := self.node.folder / "input").write_bytes(data)
        return path

    async def feed(self, name, data):
        handler = _Failures()
        handler.errors = []
        logging.root.addHandler(handler)
        try:
            with suppress(BuzzError):
                await TARGETS[name][0](self, data)
        finally:
            logging.root.removeHandler(handler)
        if handler.errors:
            raise handler.errors[0]


@asynccontextmanager
async def world_in(folder):
    async with running_node(folder, serve=False) as node:
        agent = await node.add_agent("Echo")
        yield World(node, agent, await enrol(node.community, "admin"), await node.send("hello hive"))
