"""The binary, the wheel, an install from git and a fresh clone, outside the checkout and offline."""

# ruff: noqa: F811

import re
import shlex
from contextlib import closing

import pytest
import trio

from buzznode.custody.unlock import create_vault
from tests.support import management_scene
from tests.support.browser import Browser, ThreadedNode
from tests.support.keychain import keychain  # noqa: F401
from tests.support.management_scene import bare_machine  # noqa: F401
from tests.support.node import NodeProcess, on_request, reply
from tests.support.real_agents import INSTALLED, RealAgents, require_isolation

ROOT, PACKAGES, IMAGE = INSTALLED.parents[1], INSTALLED / "packages", INSTALLED / "image"
COMMANDS = {
    "binary": PACKAGES / "binary/bin/buzznode",
    "wheel": PACKAGES / "wheel/bin/buzznode",
    "git": PACKAGES / "git/bin/buzznode",
    "clone": PACKAGES / "clone/scripts/run",
}


@pytest.mark.parametrize("package", COMMANDS)
def test_the_demo_runs(package, tmp_path):
    require_isolation()
    node = NodeProcess(tmp_path, {"TMPDIR": str(tmp_path)}, [COMMANDS[package]])
    del node.env["BUZZNODE_PASSPHRASE"]

    printed = node.run("demo", "--headless").stdout

    assert (printed.count("Planner (scripted)"), printed.count("Builder (scripted)")) == (5, 3)
    assert "most_common" in next(tmp_path.glob("*/honey.py")).read_text()


@pytest.fixture
def without_python(tmp_path):
    """The command that runs the binary in a Debian that has no Python, with the test's files in view."""
    if not (IMAGE / "installed").exists():
        pytest.skip("needs root and debootstrap")
    assert [file for folder in ("usr/bin", "usr/lib") for file in (IMAGE / folder).rglob("*python*")] == []
    shared = shlex.join(map(str, ["/dev", "/proc", "/tmp", INSTALLED, tmp_path]))
    script = f"""
        for folder in {shared}; do mkdir -p "$0$folder" && mount --rbind "$folder" "$0$folder"; done
        exec /usr/sbin/chroot "$0" env --chdir="$PWD" "$@"
    """
    return ["unshare", "--mount", "sh", "-ec", script, IMAGE, COMMANDS["binary"]]


def test_without_python_the_demo_runs(without_python, tmp_path):
    played = NodeProcess(tmp_path, {"TMPDIR": str(tmp_path)}, without_python).run(
        "demo", "--headless", "--pair"
    )

    assert played.stdout.endswith("both steps of `PLAN.md` are done.\n")


def test_without_python_a_real_agent_uses_a_plugin_under_the_keychain(
    without_python, tmp_path, keychain, model
):
    steps = [{"tool": "pantry_add", "args": {"item": "wax"}}, {"tool": "send", "args": {"text": "pong"}}]
    search = {"tool": "ToolSearch", "args": {"query": "select:mcp__buzz__pantry_add"}}
    model.rules += [{"when": "PING", "steps": [search]}, {"when": "Tool loaded", "steps": steps}]
    env = RealAgents(tmp_path / "user", model.url, ["claude"]).env
    env["DBUS_SESSION_BUS_ADDRESS"] = keychain.env["DBUS_SESSION_BUS_ADDRESS"]
    with NodeProcess(tmp_path, env, without_python) as node:
        del node.env["BUZZNODE_PASSPHRASE"]
        (node.home / "plugins").mkdir(parents=True)
        example = re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text())[1]
        (node.home / "plugins/pantry.py").write_text(example)
        node.start().run("agent", "add", "Claude", "--type", "claude")

        assert "pong" in node.run("send", "general", "@Claude PING", "--wait").stdout
        assert "wax" in node.run("plugin", "show", "pantry", "--agent", "Claude").stdout
        assert node.json("status")["protection"] == "keychain"


def test_without_python_every_page_opens(without_python, tmp_path, chromium, bare_machine):
    node = NodeProcess(tmp_path, command=without_python)
    site = ThreadedNode(tmp_path, trio.run(create_vault, node.env["BUZZNODE_PASSPHRASE"])).start()
    management_scene.install_pantry(site)
    paths = site.run(management_scene.fill, site.local)
    code = site.send("```python\nimport bees\n```")
    chat = {"inbox": "/inbox", "members": "/members", "channels": "/channels", "search": "/search?q=hello"}
    site.stop()

    with node.start(), closing(Browser(chromium)) as browser:
        page = browser.sign_in(node, f"/messages/{code}")
        page.locator("#main pre span").first.wait_for()
        seen = list(management_scene.tour(page, node.url, paths | chat))
        node.run("agent", "export", "Reviewer", "reviewer.agent.png")

    assert len(seen) > len(paths | chat)
    assert "Traceback" not in "".join(file.read_text() for file in node.home.glob("node.log"))


def test_the_binarys_children_get_a_clean_environment(tmp_path):
    with NodeProcess(tmp_path, command=[COMMANDS["binary"]]) as node:
        rule = on_request("", {"run": ["sh", "-c", "env > seen"]}, reply())
        node.start().add_agent("Echo", rule, options=["--permissions", "trusted", "--workspace", "."])

        node.run("send", "general", "@Echo go", "--wait")

    seen = (tmp_path / "seen").read_text()
    assert "PATH=" in seen
    assert [word for word in ("LD_LIBRARY_PATH", "_PYI", "_MEI", "PASSPHRASE") if word in seen] == []
