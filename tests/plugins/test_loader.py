import sys
from textwrap import dedent, indent

import psutil
import pytest
import trio

from buzznode.agents.runner import MAX_WAITING_WAKES, LaneFull
from buzznode.errors import BuzzError
from buzznode.harness.environment import internal_command
from tests.support.attention import running_rig
from tests.support.node import on_request, reply


def source(setup, processes=()):
    body = indent(dedent(setup), "    ")
    return (
        "import msgspec, trio\nfrom buzznode.plugins.api import *\nhosts = []\n"
        f"def setup(host):\n    hosts.append(host)\n{body}\n"
        f"PLUGIN = Plugin(description='Made up.', setup=setup, processes={processes!r})\n"
    )


def write(node, name, content):
    file = node.services.home.path / "plugins" / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)


async def install(node, setup, processes=()):
    write(node, "extra.py", source(setup, processes))
    assert (await node.call("plugin.enable", plugin="extra"))["error"] == ""
    return sys.modules["buzznode_plugin_extra"].hosts[0]


async def status(node, name="extra"):
    return next(each for each in await node.call("plugin.list") if each["name"] == name)


TOOL = '''
async def extra_echo(call: ToolCall, text: str) -> str:
    """Echo."""
    return text
host.add_tool(extra_echo)
'''


async def test_a_plugin_that_cannot_load_is_reported_and_leaves_nothing(rig):
    tools = len(rig.services.toolbox.all())
    for content, words in [
        ("def broken(:", "SyntaxError"),
        ("import sys; sys.exit(2)", "SystemExit"),
        ("import asyncio; raise asyncio.CancelledError", "CancelledError"),
        ("import not_installed", "ModuleNotFoundError"),
        ("", "does not define `PLUGIN"),
        (source("").replace("def setup", "async def setup"), "must not be async"),
        (source(TOOL + "1 / 0"), "ZeroDivisionError"),
        (source(TOOL.replace("extra_echo", "send")), "already a tool called send"),
        (source(TOOL.replace("text: str", "text")), "KeyError"),
        (
            source("host.add_agent_type(AgentType(key='claude', title='', asks=True))"),
            "already an agent type",
        ),
    ]:
        write(rig, "extra.py", content)
        failed = await rig.call("plugin.enable", plugin="extra")
        assert (failed["state"], words in failed["error"]) == ("failed", True), failed
        assert len(rig.services.toolbox.all()) == tools
    assert rig.runner.launcher.types["claude"].title


async def test_files_as_people_save_them(rig):
    text = "# café\n" + source("")
    write(rig, "bom.py", b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    write(rig, "parts/__init__.py", "from .inner import PLUGIN")
    write(rig, "parts/inner.py", text)
    write(rig, "._bom.py", b"\0\5\26\7")
    write(rig, "My Plugin.py", text)
    write(rig, "attention.py", text)
    names = [each["name"] for each in await rig.call("plugin.list") if each["origin"] != "bundled"]
    states = [await rig.call("plugin.enable", plugin=name) for name in names]
    assert [(each["name"].split(" (")[0], each["state"]) for each in states] == [
        ("My Plugin", "failed"),
        ("attention", "failed"),
        ("bom", "on"),
        ("parts", "on"),
    ]


async def test_an_entry_point_loads_and_a_plugin_that_is_off_stays_off_unimported(
    tmp_path, clock, monkeypatch
):
    site = tmp_path / "site"
    (info := site / "made_up-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: made-up\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[buzznode.plugins]\nextra = made_up_plugin\n")
    (site / "made_up_plugin.py").write_text(source(TOOL))
    monkeypatch.syspath_prepend(site)
    async with running_rig(tmp_path, clock) as rig:
        assert (await status(rig))["origin"] == "package made-up"
        assert await rig.tool_text("extra_echo", text="hi") == "hi"
        await rig.call("plugin.disable", plugin="extra")
        with pytest.raises(BuzzError, match="no tool"):
            await rig.tool_text("extra_echo", text="hi")
    del sys.modules["made_up_plugin"]
    async with running_rig(tmp_path, clock) as rig:
        assert ((await status(rig))["state"], "made_up_plugin" in sys.modules) == ("off", False)


async def test_faults_stay_inside_the_plugin(rig):
    await install(
        rig,
        """
        async def fail(*context):
            async with trio.open_nursery():
                raise ValueError("oops")
        async def extra_fail(call: ToolCall) -> str:
            await fail()
        async def task():
            await trio.sleep(5)
            raise SystemExit
        host.add_tool(extra_fail), host.add_operation(extra_fail), host.add_task(task), host.add_meter(fail)
        host.add_tab(Tab("Broken", per_agent=True, view=fail))
        """,
    )
    await rig.advance(5)
    assert (await status(rig))["error"].startswith("a task: SystemExit")
    with pytest.raises(BuzzError, match="the plugin extra failed in the tool extra_fail: ValueError: oops"):
        await rig.tool_text("extra_fail")
    with pytest.raises(BuzzError, match="the operation extra_fail: ValueError"):
        await rig.call("plugin.call", plugin="extra", operation="extra_fail")
    errors = {tab["title"]: tab["error"] for tab in await rig.call("plugin.tabs", agent="Scout")}
    assert (errors["Attention"], "oops" in errors["Broken"]) == ("", True)

    (wake,) = rig.wakes(await rig.ask("@Scout hello"))
    assert (wake.state, (await status(rig))["error"]) == ("silent", "a meter: ValueError: oops")


async def test_unloading_ends_its_wakes_tasks_calls_and_processes(rig):
    host = await install(
        rig,
        """
        async def task():
            async with host.processes.spawn(["sleep", "600"]) as host.child:
                await host.wake(host.agent("Scout"), "running", channel="general")
                await trio.sleep_forever()
        async def extra_wait(call: ToolCall) -> str:
            await trio.sleep_forever()
        host.add_task(task), host.add_tool(extra_wait)
        """,
        ("sleep",),
    )
    rig.holds = bool
    await rig.until(lambda: rig.runner.wakes.open)
    with pytest.raises(LaneFull):
        for _ in range(MAX_WAITING_WAKES + 2):
            await host.wake(rig.agent, "queued", channel="general")

    async def call():
        with pytest.raises(BuzzError, match="switched off"):
            await rig.tool_text("extra_wait")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(call)
        await rig.idle()
        await rig.call("plugin.disable", plugin="extra")
    await host.child.wait()
    await rig.idle()
    assert (rig.runner.wakes.open, len(rig.turns), psutil.pid_exists(host.child.pid)) == ({}, 1, False)
    assert {wake.reason for wake in rig.runner.wakes.latest(99)} == {"Its plugin was switched off."}
    with pytest.raises(BuzzError, match="switched off"):
        await host.wake(rig.agent, "late", channel="general")


async def test_only_a_declared_program_runs(rig):
    host = await install(rig, "", ("sh",))
    done = await host.processes.run(["sh", "-c", "cat; echo bad >&2; exit 4"], stdin=b"x" * 300_000)
    assert done == (4, b"x" * 300_000, "bad\n")
    with pytest.raises(BuzzError, match="declared"):
        await host.processes.run(["true"])


async def test_settings_are_checked_whole_and_kept_apart_from_data(rig):
    host = await install(
        rig,
        """
        class Rules(msgspec.Struct):
            text: str = "allow"
            quiet: bool = False
        def check(rules):
            if "bad" in rules.text:
                raise BuzzError("line 1 is not a rule")
        host.add_tab(Tab("Rules", settings=host.settings(Rules, check)))
        """,
    )
    await rig.call("plugin.configure", plugin="extra", values={"quiet": "true"})
    for values, words in [
        ({"text": "bad", "quiet": False}, "line 1"),
        ({"quiet": "x"}, "quiet"),
        ({"x": 1}, "'x'"),
    ]:
        with pytest.raises(BuzzError, match=words):
            await rig.call("plugin.configure", plugin="extra", values=values)
    (tab,) = await rig.call("plugin.tabs", plugin="extra")
    assert (tab["values"], tab["fields"]["quiet"]["type"]) == ({"text": "allow", "quiet": True}, "boolean")

    await host.store.put({"a/1": 1, "a/2": 2, "b": 3})
    await host.store.put({"a/1": None})
    assert await host.store.scan("a/", int) == {"a/2": 2}
    assert await host.store.scan("", int) == {"a/2": 2, "b": 3}
    assert await host.store.scan("", int, start="b") == {"b": 3}


@pytest.mark.parametrize("broken", ["nothing", "launch", "observe", "action", "review"])
async def test_a_plugins_agent_type_runs_and_its_faults_fail_only_a_turn(node, broken):
    await install(
        node,
        f"""
        from buzznode.harness.types.builtin import SCRIPTED
        class Odd(SCRIPTED.adapter):
            def {broken}(self, *arguments):
                raise ValueError("oops")
        command = {tuple(internal_command("scripted"))}
        host.add_agent_type(AgentType(key="odd", title="Odd", asks=True, adapter=Odd, command=command))
        """,
    )
    await node.add_agent("Odd", on_request("", {"write": "a.txt", "text": "a"}, reply("hi")), type="odd")
    wake = await node.wake_in(await node.send("@Odd hello"), "answered", "failed", "silent")
    await node.call("wake.settle")
    error = (await status(node))["error"]
    if broken == "nothing":
        assert (wake.state, error) == ("answered", "")
    else:
        assert error == "the agent type odd: ValueError: oops"


async def test_another_librarys_cancellation_is_a_fault_like_any_other(rig):
    await install(
        rig,
        """
        import asyncio
        async def task():
            await trio.sleep(1)
            raise asyncio.CancelledError
        host.add_task(task)
        """,
    )
    await rig.advance(1)
    assert (await status(rig))["error"].startswith("a task: CancelledError")


def test_an_empty_file_does_not_wipe_a_setting(node_process, tmp_path):
    (tmp_path / "rules.txt").write_text("\n")
    node_process.run("init", "--name", "Ada")
    refused = node_process.run("plugin", "set", "github", "rules", "--file", tmp_path / "rules.txt", status=1)
    assert "rules.txt is empty" in refused.stderr
