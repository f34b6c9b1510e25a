"""The example and the commands of docs/plugins.md and docs/attention.md, as they are written there."""

import re
import shlex
from pathlib import Path

import pytest

from buzznode.errors import BuzzError
from tests.support.attention import running_rig

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.S)


def install(home):
    (home / "plugins").mkdir(parents=True)
    (home / "plugins/pantry.py").write_text(*blocks("plugins.md", "python"))


async def test_the_example(tmp_path, clock):
    install(tmp_path / "home")
    (receipts := tmp_path / "receipts").mkdir()
    (receipts / "bread.txt").touch()
    async with running_rig(tmp_path, clock) as rig:
        await rig.call("plugin.configure", plugin="pantry", agent="Scout", values={"most_items": "1"})
        assert await rig.tool_text("pantry_add", item="tea") == "The list now has 1."
        with pytest.raises(BuzzError, match="the list is full"):
            await rig.tool_text("pantry_add", item="jam")
        await rig.watch("w", "source", provider="pantry/files", config={"path": str(receipts)})
        assert "New files: bread.txt" in rig.turns[0].prompt

    (receipts / "milk.txt").touch()
    async with running_rig(tmp_path, clock) as rig:
        assert ["New files: milk.txt\n" in turn.prompt for turn in rig.turns] == [True]
        (tab,) = await rig.call("plugin.tabs", agent="Scout", plugin="pantry")
        assert (tab["values"], tab["sections"][0]["items"][0]["title"]) == ({"most_items": 1}, "tea")

        await rig.call("plugin.call", plugin="pantry", operation="remind", arguments={"agent": "Scout"})
        await rig.idle()
        assert rig.turns[-1].place.channel == rig.general
        assert re.search(r'Today is \w+day.*<plugin-wake plugin="pantry">.*tea', rig.turns[-1].prompt, re.S)


def test_the_commands(node_process):
    node_process.run("init", "--name", "Ada")
    install(node_process.home)
    node_process.run("agent", "add", "Scout", "--type", "grocer")  # known with no node running, too
    node_process.start().run("agent", "stop", "Scout")
    said = [
        node_process.run(*shlex.split(line)[1:]).stdout
        for page in ("plugins.md", "attention.md")
        for block in blocks(page, "sh")
        for line in block.splitlines()
    ]
    for expected in ("Keeps a shopping list", "most_items = 5", "Scout: Attention is on", "qwen3:4b at http"):
        assert expected in "".join(said)
    assert [wake["source"] for wake in node_process.json("wakes")] == ["plugin:pantry", "message"]
