"""The binary, the wheel, an install from git and a fresh clone, outside the checkout and offline."""

import pytest

from tests.support.keychain import keychain
from tests.support.node import NodeProcess, on_request, reply
from tests.support.real_agents import INSTALLED, RealAgents, require_isolation

__all__ = ["keychain"]

PACKAGES = INSTALLED / "packages"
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


def test_the_binary_uses_the_keychain_and_runs_a_real_agent(tmp_path, keychain, model):
    model.rules.append({"when": "PING", "steps": [{"tool": "send", "args": {"text": "pong"}}]})
    env = RealAgents(tmp_path / "user", model.url, ["claude"]).env
    env["DBUS_SESSION_BUS_ADDRESS"] = keychain.env["DBUS_SESSION_BUS_ADDRESS"]
    with NodeProcess(tmp_path, env, [COMMANDS["binary"]]) as node:
        del node.env["BUZZNODE_PASSPHRASE"]
        node.start().run("agent", "add", "Claude", "--type", "claude")

        assert "pong" in node.run("send", "general", "@Claude PING", "--wait").stdout
        assert node.json("status")["protection"] == "keychain"


def test_the_binarys_children_get_a_clean_environment(tmp_path):
    with NodeProcess(tmp_path, command=[COMMANDS["binary"]]) as node:
        rule = on_request("", {"run": ["sh", "-c", "env > seen"]}, reply())
        node.start().add_agent("Echo", rule, options=["--permissions", "trusted", "--workspace", "."])

        node.run("send", "general", "@Echo go", "--wait")

    seen = (tmp_path / "seen").read_text()
    assert "PATH=" in seen
    assert [word for word in ("LD_LIBRARY_PATH", "_PYI", "_MEI", "PASSPHRASE") if word in seen] == []
