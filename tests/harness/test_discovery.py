"""Finding and installing agents. Every program here is made by the test, in a scratch user's folders."""

import io
import json
import shlex
import tarfile

import pytest

from buzznode.harness.adapter import AgentType
from buzznode.harness.contract import AgentError
from tests.support.harness import Notes, session_spec

NEEDS_NODE = "#!/usr/bin/env node\n"


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.fixture(autouse=True)
def bee(launcher):
    launcher.types["bee"] = AgentType(
        key="bee",
        title="Bee",
        asks=None,
        command=("bee-acp",),
        packages=("@hive/bee@1.2.3",),
        node=22,
        cli="bee",
    )


@pytest.fixture
def node(odd):
    """Makes a `node` of some version, which is an ACP agent whatever script it is given."""

    def make(folder, major):
        version = f'[ "$1" = --version ] && echo v{major}.1.0 && exit'
        program(folder / "node", f"#!/bin/sh\n{version}\nexec {shlex.join(odd().command)}\n")

    return make


async def path_of_agent(launcher, tmp_path):
    async with launcher.open(session_spec(tmp_path, "bee"), Notes()) as session:
        return (await session.prompt("say(os.environ['PATH'])")).text.split(":")


async def test_what_is_missing_is_named(launcher, user, node):
    assert (await launcher.check("bee")).found == "Bee is not installed."
    program(user / "bin/bee", "")
    readiness = await launcher.check("bee")
    assert (readiness.state, readiness.fix) == ("missing", "Run `buzznode agent setup bee`.")
    assert "adapter, bee-acp, is missing" in readiness.found
    program(user / "bin/bee-acp", NEEDS_NODE)
    node(user / "bin", 20)
    assert "needs Node 22 or later" in (await launcher.check("bee")).found
    node(user / "bin", 22)
    readiness = await launcher.check("bee")
    assert (readiness.state, readiness.models, readiness.thinking) == (
        "ready",
        ("small", "large"),
        ("low", "high"),
    )
    program(user / "bin/bee-acp", "#!/bin/sh\necho damaged >&2\n")
    readiness = await launcher.check("bee")
    assert (readiness.state, "damaged" in readiness.found) == ("broken", True)
    assert "--command" in (await launcher.check("acp")).fix


async def test_the_login_shells_path_finds_the_agent_and_its_node(
    launcher, user, node, monkeypatch, tmp_path
):
    folder = user / "my tools"
    program(folder / "bee-acp", NEEDS_NODE)
    node(folder, 24)
    shell = program(user / "shell", f'#!/bin/sh\nprintf "Hello"\nPATH="{folder}"\neval "$4"\necho Goodbye\n')
    monkeypatch.setenv("SHELL", str(shell))
    assert await path_of_agent(launcher, tmp_path) == [str(folder)]


async def test_a_version_managers_newest_node_is_used(launcher, user, node, tmp_path):
    for major in (9, 22, 24):
        folder = user / f".nvm/versions/node/v{major}.1.0/bin"
        program(folder / "bee-acp", NEEDS_NODE)
        node(folder, major)
    assert (await path_of_agent(launcher, tmp_path))[0] == str(folder)


async def test_a_login_shell_that_hangs_is_given_up_on(launcher, user, monkeypatch, clock):
    monkeypatch.setenv("SHELL", str(program(user / "shell", "#!/bin/sh\nexec /bin/sleep 600\n")))
    clock.rate = 50
    assert (await launcher.check("bee")).state == "missing"


def archive(path, version="1.2.3", top="node_modules", **more):
    files = {
        f"{top}/@hive/bee/package.json": json.dumps({"version": version}),
        f"{top}/.bin/bee-acp": NEEDS_NODE,
    }
    with tarfile.open(path, "w:gz") as tar:
        for name, text in (files | more).items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o755
            tar.addfile(member, io.BytesIO(text.encode()))
    return path


async def test_setup_checks_node_and_a_bad_archive_costs_nothing(launcher, user, node, home, tmp_path):
    good = archive(tmp_path / "good.tgz")
    node(user / "bin", 20)
    with pytest.raises(AgentError, match="needs Node 22"):
        await launcher.setup("bee", good)
    node(user / "bin", 22)
    installed = await launcher.setup("bee", good)
    (tmp_path / "cut.tgz").write_bytes(good.read_bytes()[:100])
    bad = {
        tmp_path / "absent.tgz": "No such file",
        tmp_path / "cut.tgz": "not a usable tar archive",
        archive(tmp_path / "old.tgz", version="1.0.0"): "tested version is 1.2.3",
        archive(tmp_path / "deep.tgz", top="bee/node_modules"): "no node_modules/@hive/bee at its top",
        archive(tmp_path / "out.tgz", **{"../../out": "x"}): "outside the destination",
    }
    for path, cause in bad.items():
        with pytest.raises(AgentError, match=cause):
            await launcher.setup("bee", path)
    program(user / "bin/npm", "#!/bin/sh\necho no network\nexit 1\n")
    with pytest.raises(AgentError, match="no network"):
        await launcher.setup("bee", None)
    assert [path.name for path in (home.path / "adapters").iterdir()] == ["bee"]
    assert await launcher.setup("bee", archive(tmp_path / "dot.tgz", top="./node_modules")) == installed
    program(user / "bin/bee-acp", "#!/bin/sh\nexit 1\n")
    assert str(installed) in (await launcher.check("bee")).found
