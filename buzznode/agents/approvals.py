"""Requests that wait for the owner's yes or no, and the rules that the owner's "always" leaves."""

import shlex
import time
from math import inf
from pathlib import Path
from typing import Literal

import msgspec
import trio

from buzznode.agents.changes import Changes
from buzznode.agents.policy import command_words, is_inside
from buzznode.agents.wakes import Wake, Wakes
from buzznode.errors import BuzzError
from buzznode.harness.contract import Action
from buzznode.home import Home
from buzznode.nostr.event import encode
from buzznode.store.background import write_soon
from buzznode.store.database import Database

APPROVAL_SECONDS = 30 * 60

#: `expired` stays in the inbox. Approving it then makes it `granted`, until the agent asks again
#: or the wake that takes it up is over.
State = Literal["pending", "allowed", "denied", "expired", "granted", "withdrawn"]


class Approval(msgspec.Struct, kw_only=True, eq=False):
    id: int
    wake: int
    agent: str
    folder: str
    kind: str
    title: str
    command: str | None
    cwd: str | None
    paths: list[str]
    detail: str
    asked_at: float
    watch: str = ""  # the id of the watch that would keep it running; such a request never expires
    turn: int | None = None
    state: State = "pending"

    @property
    def is_open(self) -> bool:
        return self.state in ("pending", "expired", "granted")

    @property
    def summary(self) -> str:
        return (self.command or " ".join([self.title, *self.paths]))[:1000]

    @property
    def subject(self) -> tuple[object, ...]:
        """What must be the same for a later request to be the one that was approved."""
        tool = self.title if self.kind == "other" else ""
        where = self.agent, self.watch, self.folder, self.cwd, self.paths
        return *where, self.kind, tool, self.command or self.detail


class ApprovalRule(msgspec.Struct):
    id: int
    agent: str
    folder: str
    prefix: str


class Approvals:
    def __init__(self, home: Home, db: Database, wakes: Wakes, changes: Changes) -> None:
        self._wakes = wakes
        self._home = home
        self._db = db
        self._changes = changes
        self._last_id: int = db.value("SELECT coalesce(max(id), 0) FROM approvals")
        rows = db.rows("SELECT id, json FROM approvals WHERE is_open ORDER BY id")
        self._open = {key: msgspec.json.decode(json, type=Approval) for key, json in rows}
        for approval in self.waiting():
            approval.state = "expired"  # whoever asked is gone

    def waiting(self) -> list[Approval]:
        """Those that the owner has still to decide."""
        return [approval for approval in self._open.values() if approval.state != "granted"]

    def rules(self) -> list[ApprovalRule]:
        return [ApprovalRule(*row) for row in self._db.rows("SELECT * FROM approval_rules ORDER BY id")]

    async def revoke(self, rule: int) -> None:
        if not await self._db.execute("DELETE FROM approval_rules WHERE id = ? RETURNING id", rule):
            raise BuzzError(f"there is no rule {rule}", in_terminal="`buzznode approvals rules` lists them")
        self._changes.notify("approval", None)

    async def ask(self, wake: Wake, workspace: Path, action: Action, *, watch: str = "") -> bool:
        """Whether the owner allows it: by a rule, by having approved it late, or by answering in time."""
        if self._rule_allows(wake.agent, workspace, action):
            return True
        self._last_id += 1
        approval = Approval(
            id=self._last_id,
            wake=wake.id,
            agent=wake.agent,
            folder=str(workspace),
            kind=action.kind,
            title=action.title,
            command=action.command,
            cwd=str(action.cwd) if action.cwd else None,
            paths=list(map(str, action.paths)),
            detail=action.detail,
            asked_at=time.time(),
            watch=watch,
            turn=wake.turn,
        )
        for earlier in list(self._open.values()):
            is_same = earlier.subject == approval.subject
            if earlier.state == "granted" and not (earlier.watch or earlier.wake in self._wakes.open):
                self._set(earlier, "withdrawn")
            elif earlier.state == "granted" and is_same:
                self._set(earlier, "allowed")
                return True
            elif earlier.state == "expired" and is_same and earlier.wake == wake.id:
                self._set(earlier, "withdrawn")  # this one takes its place
        self._set(approval, "pending")
        try:
            with trio.move_on_after(inf if watch else APPROVAL_SECONDS) as waiting:
                while approval.state == "pending":
                    await self._changes.next().wait()
        finally:
            if approval.state == "pending":
                self._set(approval, "expired" if waiting.cancelled_caught else "withdrawn")
        return approval.state == "allowed"

    async def decide(self, approval_id: int, *, allow: bool, always: str | None = None) -> Approval:
        """`always` saves a rule for commands that begin with these words, or if empty, with this one's."""
        approval = self._open.get(approval_id)
        if approval is None or approval.state == "granted":
            raise BuzzError(
                f"request {approval_id} is not waiting",
                in_terminal="`buzznode approvals` lists those that are",
            )
        if allow and always is not None:
            await self._save_rule(approval, always)
        if approval.state == "pending":
            self._set(approval, "allowed" if allow else "denied")
        elif approval.state == "expired":
            self._set(approval, "granted" if allow else "denied")
        else:
            raise BuzzError(f"the rule is saved, but request {approval_id} is not waiting any more")
        return approval

    def pass_to(self, approval: Approval, wake: Wake) -> None:
        """Let a late approval last as long as this wake, which takes the work up again."""
        if approval.state != "allowed":  # unless it was used while that wake was being saved
            approval.wake = wake.id
            self._set(approval, "granted")

    async def _save_rule(self, approval: Approval, prefix_text: str) -> None:
        words = command_words(approval.command)
        prefix = command_words(prefix_text) if prefix_text else words
        if not words:
            raise BuzzError("only a plain command can be allowed always: no pipes, redirections or variables")
        if not prefix or words[: len(prefix)] != prefix:
            raise BuzzError(f"the command does not begin with {prefix_text!r}")
        await self._db.execute(
            "INSERT OR IGNORE INTO approval_rules (agent, folder, prefix) VALUES (?, ?, ?)",
            *(approval.agent, approval.folder, shlex.join(prefix)),
        )

    def _rule_allows(self, agent: str, workspace: Path, action: Action) -> bool:
        words = command_words(action.command) if action.kind == "execute" else []
        if not words or not is_inside(action.cwd or workspace, workspace, self._home):
            return False
        sql = "SELECT prefix FROM approval_rules WHERE agent = ? AND folder = ?"
        prefixes = (shlex.split(prefix) for (prefix,) in self._db.rows(sql, agent, str(workspace)))
        return any(words[: len(prefix)] == prefix for prefix in prefixes)

    def _set(self, approval: Approval, state: State) -> None:
        approval.state = state
        if approval.is_open:
            self._open[approval.id] = approval
        else:
            del self._open[approval.id]
        write_soon(
            self._db,
            "INSERT OR REPLACE INTO approvals VALUES (?, ?, ?)",
            approval.id,
            approval.is_open,
            encode(approval),
        )
        self._changes.notify("approval", approval)
