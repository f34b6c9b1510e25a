"""The commands of docs/hosted-buzz.md, as a user runs them."""

import json
from functools import partial

import pytest
import trio

from tests.support.hosted_rules import is_valid

pytestmark = pytest.mark.slow


async def test_joining_writing_offline_and_the_outbox(scene, buzz, node_process):
    async def run(*arguments, status=0):
        finished = await trio.to_thread.run_sync(partial(node_process.run, *arguments, status=status))
        return finished.stdout + finished.stderr

    async def hosted(*arguments, status=0):
        return await run(*arguments, "--community", "hosted", status=status)

    buzz.policy = {"version": "1", "terms_markdown": "Be kind."}
    await run("init", "--name", "Ada")
    assert "hosted" in await run("peer", "add", buzz.invite(), "--accept-terms")

    buzz.go_offline()
    await hosted("send", "general", "from the train")
    assert "cannot reach" in await run("sync", "--once", status=1)
    assert "waiting\n    from the train" in await hosted("read", "general")

    buzz.online, buzz.skew = True, 7200
    buzz.write(scene.grace, 9002, [["h", scene.general], ["archived", "true"]])
    await run("sync", "--once")
    assert "1 refused" in await run("status")
    assert "message by Ada in #general  refused: invalid: channel is archived" in await hosted("outbox")

    buzz.write(scene.grace, 9002, [["h", scene.general], ["archived", "false"]])
    await hosted("outbox", "retry", "--all")
    await run("sync", "--once")
    buzz.say(scene.grace, scene.general, "welcome", reply_to=buzz.stored()[0]["id"])
    await run("sync", "--once")
    await run("peer", "remove", buzz.origin)
    unwanted = json.loads(await hosted("send", "general", "never mind", "--json"))["id"]
    assert await hosted("outbox", "discard", unwanted[:8]) == "1 discarded.\n"
    events = [json.loads(line) for line in (await hosted("read", "general", "--json")).splitlines()]
    assert [event["content"] for event in events if is_valid(event)] == ["from the train", "welcome"]
