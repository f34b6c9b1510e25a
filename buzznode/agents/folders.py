"""Where an agent works: its own workspace, a channel's folder, or a thread's git worktree."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import trio

from buzznode.agents.registry import Agent
from buzznode.errors import BuzzError
from buzznode.harness.supervisor import Supervisor
from buzznode.home import Home
from buzznode.store.database import Database

_GIT_SECONDS = 300


class Binding(NamedTuple):
    folder: Path
    worktrees: bool


def branch_of(root: str) -> str:
    return f"buzz/{root[:12]}"


class Folders:
    def __init__(self, home: Home, db: Database, supervisor: Supervisor) -> None:
        self._home = home
        self._db = db
        self._supervisor = supervisor
        self._git_lock = trio.Lock()  # two agents of one thread may ask for its worktree at once

    def binding(self, community: str, channel: str | None) -> Binding | None:
        sql = "SELECT folder, worktrees FROM channel_folders WHERE community = ? AND channel = ?"
        for folder, worktrees in self._db.rows(sql, community, channel):
            return Binding(Path(folder), bool(worktrees))
        return None

    def own_workspace(self, agent: Agent) -> Path:
        return Path(agent.config.workspace or self._home.workspaces / agent.pubkey[:16])

    async def workspace(self, agent: Agent, community: str, channel: str | None, root: str | None) -> Path:
        """Ready to use. Raises `BuzzError` if a worktree cannot be made."""
        binding = self.binding(community, channel)
        if binding is None:
            if not agent.config.workspace:
                self.own_workspace(agent).mkdir(parents=True, exist_ok=True)
            return self.own_workspace(agent)
        if not (binding.worktrees and channel and root):
            return binding.folder
        path = self._worktrees(community, channel) / root[:12]
        async with self._git_lock:
            if not path.exists():
                has_branch = await self._git(binding.folder, "branch", "--list", branch_of(root))
                target = [str(path), branch_of(root)] if has_branch else ["-b", branch_of(root), str(path)]
                # `--force` lets it take the place of a worktree whose folder was deleted by hand.
                await self._git(binding.folder, "worktree", "add", "--force", *target)
        return path

    async def bind(self, community: str, channel: str, binding: Binding) -> None:
        if not (binding.folder.is_absolute() and binding.folder.is_dir()):
            raise BuzzError(f"{binding.folder} is not the full path of a folder")
        if binding.worktrees:
            try:
                await self._git(binding.folder, "rev-parse", "--verify", "HEAD")
            except BuzzError as error:
                raise BuzzError(f"worktrees need a git repository with a commit ({error})") from None
        await self._db.execute(
            "INSERT OR REPLACE INTO channel_folders VALUES (?, ?, ?, ?)",
            *(community, channel, str(binding.folder), binding.worktrees),
        )

    async def unbind(self, community: str, channel: str) -> list[Path]:
        """Remove the channel's worktrees that hold no work, and return those that do."""
        binding = self.binding(community, channel)
        if binding is None:
            raise BuzzError("this channel is not bound to a folder")
        await self._db.execute(
            "DELETE FROM channel_folders WHERE community = ? AND channel = ?", community, channel
        )
        async with self._git_lock:
            worktrees = sorted(self._worktrees(community, channel).glob("*"))
            return [path for path in worktrees if not await self._remove_if_spent(binding.folder, path)]

    def _worktrees(self, community: str, channel: str) -> Path:
        return self._home.workspaces / f"{community[:8]}-{channel}"

    async def _remove_if_spent(self, repository: Path, worktree: Path) -> bool:
        try:
            # Ignored files count: git would delete them unasked, and they may be the only copy.
            if await self._git(worktree, "status", "--porcelain", "--ignored"):
                return False
            tip = await self._git(worktree, "rev-parse", "HEAD")
            await self._git(repository, "merge-base", "--is-ancestor", tip, "HEAD")
            await self._git(repository, "worktree", "remove", str(worktree))
        except BuzzError:
            return False
        with suppress(BuzzError):  # git keeps a branch that has unmerged commits
            await self._git(repository, "branch", "-d", branch_of(worktree.name))
        return True

    async def _git(self, folder: Path, *arguments: str) -> str:
        with trio.move_on_after(_GIT_SECONDS):
            finished = await self._supervisor.run(["git", *arguments], cwd=folder, env={})
            if finished.status:
                raise BuzzError(f"git {arguments[0]} failed in {folder}: {finished.output.strip()}")
            return finished.output.strip()
        raise BuzzError(f"git {arguments[0]} did not finish in {folder}")
