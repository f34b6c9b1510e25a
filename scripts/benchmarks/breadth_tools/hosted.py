"""A community on a hosted Buzz relay, whose stand-in runs in this process and takes part of each time."""

import trio

from tests.support.hosted_buzz import HostedBuzz, hosted_buzz

from .clients import BULK, Clients
from .history import PARAGRAPHS

MESSAGES, APART_SECONDS, SENDS = 2000, 300, 3


async def visit(c: Clients) -> None:
    """It leaves the hosted community as the node's default."""
    async with hosted_buzz() as buzz:
        buzz.quotas = {name: (10**6, seconds) for name, (_, seconds) in buzz.quotas.items()}
        grace = buzz.person("Grace")
        channel = buzz.channel(grace, "general")
        for number in range(MESSAGES):
            buzz.skew = (number - MESSAGES) * APART_SECONDS  # it refuses what its clock calls old
            buzz.say(grace, channel, PARAGRAPHS[number % len(PARAGRAPHS)])
        buzz.skew = 0
        await trio.to_thread.run_sync(_join_and_talk, c, buzz)


def _join_and_talk(c: Clients, buzz: HostedBuzz) -> None:
    with c.timing(BULK, "hosted.join", f"with {MESSAGES:,} messages"):
        peer = c.node.call("hosted.join", url=buzz.invite())
    c.node.call("community.use", name=peer["community"])
    assert len(c.node.texts()) == MESSAGES
    for text in (f"hello {number}" for number in range(SENDS)):
        with c.timing("Operation", "message.send", "until a hosted relay has it"):
            c.node.call("message.send", channel="general", text=text)
            trio.from_thread.run(buzz.until, lambda text=text: buzz.texts()[-1] == text)
        assert c.operation("sync.once", "with a hosted relay")[0]["in_step"]
        assert c.operation("outbox.list") == []
        c.page("/sync", "with a hosted relay")
