import subprocess
from pathlib import Path

import pytest

from buzznode.errors import BuzzError
from tests.support.node import on_request, reply

WRITE = on_request(r"write (\w+)", {"write": r"\1.txt", "text": "work"}, reply())


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.run(
        ["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True
    ).stdout


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "a repository"
    folder.mkdir()
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", "Begin")
    return folder


async def test_one_agent_serves_several_folders_and_their_paths_stay_out_of_the_log(node, tmp_path):
    for name in ("alpha", "beta"):
        (tmp_path / name).mkdir()
        await node.call("channel.create", name=name)
        await node.call("folder.bind", channel=name, folder=str(tmp_path / name))
    await node.add_agent("Doer", WRITE, channels=["alpha", "beta"])

    await node.ask("@Doer write one", "alpha")
    await node.ask("@Doer write two", "beta")

    assert sorted(str(file.relative_to(tmp_path)) for file in tmp_path.glob("*/*.txt")) == [
        "alpha/one.txt",
        "beta/two.txt",
    ]
    assert not any(str(tmp_path).encode() in entry.json for entry in node.community.log.where("1"))


async def test_a_threads_agents_share_a_worktree_that_is_kept_while_it_holds_work(node, repository):
    await node.call("folder.bind", channel="general", folder=str(repository), worktree=True)
    await node.add_agent("One", WRITE)
    await node.add_agent("Two", WRITE)
    shared = await node.ask("@One write plan")
    await node.ask("@Two write code", reply_to=shared)
    await node.ask("@One write unmerged")
    await node.ask("@One write merged")

    def worktree(name):
        (file,) = node.services.home.workspaces.glob(f"*/*/{name}.txt")
        return file.parent

    assert worktree("plan") == worktree("code") != worktree("merged")
    for name in ("unmerged", "merged"):
        git(worktree(name), "add", ".")
        git(worktree(name), "commit", "-m", name)
    spent = worktree("merged")
    git(repository, "merge", git(spent, "branch", "--show-current").strip())

    kept = await node.call("folder.unbind", channel="general")

    assert set(map(Path, kept)) == {worktree("plan"), worktree("unmerged")}
    assert not spent.exists()


async def test_binding_needs_a_folder_and_worktrees_need_a_repository(node, tmp_path):
    with pytest.raises(BuzzError, match="not the full path of a folder"):
        await node.call("folder.bind", channel="general", folder=str(tmp_path / "nowhere"))
    with pytest.raises(BuzzError, match="not a git repository"):
        await node.call("folder.bind", channel="general", folder=str(tmp_path), worktree=True)
