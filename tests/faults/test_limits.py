"""Input far past a limit, through the owner's operations. tests/relay has the relay's own limits."""

import json

import pytest

from buzznode.errors import BuzzError
from tests.support.node import running_node

LONG = "x" * 2**22
HUGE_FILE = "a sparse file of 64 GiB"
CASES = [
    ("message.send", {"channel": "general", "text": LONG}),
    ("message.send", {"channel": "general", "text": "x", "tags": [["t", "x"]] * 100_000}),
    ("message.send", {"channel": "general", "text": "x", "files": [HUGE_FILE]}),
    ("channel.create", {"name": LONG}),
    ("channel.create", {"name": "short", "ttl": 2**62}),
    ("channel.edit", {"channel": "general", "topic": LONG}),
    ("community.create", {"name": LONG}),
    ("device.rename", {"name": LONG}),
    ("member.rename", {"name": LONG}),
    ("member.about", {"text": LONG}),
    ("member.status", {"text": LONG}),
    ("memory.write", {"agent": "Echo", "slug": "core", "text": LONG}),
    ("agent.add", {"settings": {"name": LONG, "type": "scripted"}}),
    ("agent.edit", {"agent": "Echo", "settings": {"instructions": LONG}}),
    ("agent.add", {"settings": {"name": "Wordy", "type": "scripted", "about": LONG}}),
    ("agent.edit", {"agent": "Echo", "settings": {"rules": [{"name": "a", "filter": "(" * 2**22}]}}),
    ("agent.edit", {"agent": "Echo", "settings": {"rules": [{"name": str(n)} for n in range(101)]}}),
    ("team.create", {"name": "crew", "members": ["Echo"], "instructions": LONG}),
    ("team.create", {"name": LONG, "members": ["Echo"]}),
    ("picture.set", {"path": HUGE_FILE}),
    ("share.preview", {"path": HUGE_FILE}),
    ("pack.inspect", {"path": HUGE_FILE}),
    ("db.import", {"path": HUGE_FILE}),
]


@pytest.mark.parametrize(("operation", "arguments"), CASES, ids=[name for name, _ in CASES])
async def test_it_is_refused_in_a_line_and_changes_nothing(tmp_path, operation, arguments):
    with (huge := tmp_path / "huge").open("wb") as file:
        file.truncate(64 * 2**30)
    arguments = json.loads(json.dumps(arguments).replace(HUGE_FILE, str(huge)))
    async with running_node(tmp_path, serve=False) as node:
        await node.add_agent("Echo")
        before = node.community.log.head, await node.call("agent.list")

        with pytest.raises(BuzzError) as refusal:
            await node.call(operation, **arguments)

        assert len(str(refusal.value)) < 500
        assert (node.community.log.head, await node.call("agent.list")) == before
