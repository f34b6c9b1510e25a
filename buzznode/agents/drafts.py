"""New agents, and changes to agents, that an agent proposes. Nothing is applied until the owner accepts.

A draft can name only a name, a type, instructions and a picture. Whatever else would follow from it is
worked out in its `Review`, and accepting takes the digest of the review that the owner saw.
"""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from buzznode.agents.config import OF_ONE_TYPE, AgentConfig
from buzznode.agents.registry import Agent
from buzznode.agents.runtime import Runtime
from buzznode.agents.sharing.text_rules import check_visible
from buzznode.chat.directory import directory_of, fold_name
from buzznode.chat.presence import set_picture
from buzznode.community.community import Community
from buzznode.errors import BuzzError
from buzznode.nostr.event import encode
from buzznode.store.database import Connection, fetch

MAX_DRAFTS = 16  # waiting, from each agent
#: Shown for a new agent although they are the defaults.
_RIGHTS = ("permissions", "respond_to")


class Draft(msgspec.Struct, frozen=True, kw_only=True):
    by: str
    community: str
    agent: str | None = None  # the one to change; `None` for a new one
    name: str | None = None
    type: str | None = None
    instructions: str | None = None
    picture: bytes | None = None


class Change(NamedTuple):
    field: str
    before: Any  # `None` for a new agent
    after: Any


class Review(NamedTuple):
    changes: list[Change]
    warnings: list[str]
    problem: str | None  # why it cannot be accepted without settings of the owner's
    digest: str


class Drafts:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def waiting(self) -> dict[int, Draft]:
        rows = self._runtime.db.rows("SELECT id, json FROM drafts ORDER BY id")
        return {key: msgspec.json.decode(json, type=Draft) for key, json in rows}

    def get(self, draft_id: int) -> Draft:
        if json := self._runtime.db.value("SELECT json FROM drafts WHERE id = ?", draft_id):
            return msgspec.json.decode(json, type=Draft)
        raise BuzzError(f"there is no draft {draft_id}", in_terminal="`buzznode drafts` lists them")

    async def submit(self, draft: Draft) -> int:
        """Return its id once it is on disk."""
        if draft.type is not None and draft.type not in self._runtime.launcher.types:
            raise BuzzError(f"there is no agent type {draft.type!r}; `agent_types` lists them")
        check_visible("the name", draft.name or "")
        check_visible("the instructions", draft.instructions or "")
        before, after = self._configs(draft)
        if before == after and draft.picture is None:
            raise BuzzError("that would change nothing")
        # What a type needs besides, such as a command or trust, is for the owner to give.
        placeholder = replace(after, command=("-",), permissions="trusted", workspace="")
        self._runtime.agents.check(placeholder, draft.agent or "")

        def insert(db: Connection) -> int | None:
            sql = "SELECT count(*) FROM drafts WHERE CAST(json AS TEXT) ->> 'by' = ?"
            if fetch(db, sql, draft.by)[0][0] >= MAX_DRAFTS:
                return None
            return int(fetch(db, "INSERT INTO drafts (json) VALUES (?) RETURNING id", encode(draft))[0][0])

        if (draft_id := await self._runtime.db.write(insert)) is None:
            raise BuzzError(f"{MAX_DRAFTS} drafts of yours already wait for your owner")
        self._runtime.changes.notify("draft", draft_id)
        return draft_id

    def review(self, draft: Draft) -> Review:
        """What accepting it would do, as things stand now."""
        try:
            before, after = self._configs(draft)
        except BuzzError as error:
            return Review([], [], error.plain, "")
        old = asdict(before or AgentConfig(name="", type=""))
        changes = [
            Change(field, old[field] if before else None, value)
            for field, value in asdict(after).items()
            if value != old[field] or (before is None and field in _RIGHTS)
        ]
        warnings, problem = self._warnings(draft, before, after), None
        try:
            self._runtime.agents.check(after, draft.agent or "")
        except BuzzError as error:
            problem = error.plain
        digest = sha256(encode([draft, changes, warnings, replace(after, stopped=False)])).hexdigest()[:16]
        return Review(changes, warnings, problem, digest)

    async def accept(self, draft_id: int, digest: str, settings: Mapping[str, Any]) -> Agent:
        """`settings` are fields of `AgentConfig` that the owner chose, on top of the draft's."""
        runtime, draft = self._runtime, self.get(draft_id)
        config, review = self._configs(draft)[1], self.review(draft)
        if digest != review.digest:
            raise BuzzError("what this draft would do has changed since you saw it; review it again")
        if draft.agent:
            proposed = {change.field: change.after for change in review.changes}
            api_key = "" if "type" in proposed else None
            agent = await runtime.agents.edit(draft.agent, proposed | dict(settings), api_key=api_key)
        else:
            agent = await runtime.agents.create(self._community(draft), config.changed(settings))
        if draft.picture:
            for community in runtime.agents.communities_of(agent):
                await set_picture(runtime.agents.member(agent, community), draft.picture)
        await self._remove(draft_id)
        return agent

    async def reject(self, draft_id: int) -> None:
        self.get(draft_id)
        await self._remove(draft_id)

    async def _remove(self, draft_id: int) -> None:
        await self._runtime.db.execute("DELETE FROM drafts WHERE id = ?", draft_id)
        self._runtime.changes.notify("draft", draft_id)

    def _community(self, draft: Draft) -> Community:
        if community := self._runtime.communities.get(draft.community):
            return community
        raise BuzzError("the community that this draft is for is no longer on this node")

    def _configs(self, draft: Draft) -> tuple[AgentConfig | None, AgentConfig]:
        """The settings without the draft, and with it."""
        self._community(draft)
        fields = {"name": draft.name, "type": draft.type, "instructions": draft.instructions}
        proposed: dict[str, Any] = {field: value for field, value in fields.items() if value is not None}
        if draft.agent is None:
            return None, AgentConfig(**proposed)
        agent = self._runtime.agents.get(draft.agent)
        if agent is None:
            raise BuzzError("the agent that this draft would change has been deleted")
        if draft.type not in (None, agent.config.type):
            proposed |= OF_ONE_TYPE
        return agent.config, replace(agent.config, **proposed)

    def _warnings(self, draft: Draft, before: AgentConfig | None, after: AgentConfig) -> list[str]:
        kind, directory = self._runtime.launcher.types.get(after.type), directory_of(self._community(draft))
        is_retyped = before is None or before.type != after.type
        is_redirected = before is not None and (is_retyped or before.instructions != after.instructions)
        is_renamed = before is None or before.name != after.name
        namesakes = [key for key in directory.everyone() if fold_name(after.name) in directory.aliases(key)]
        warnings = {
            "The agent proposes this for itself.": draft.agent == draft.by,
            f"{after.name} is trusted: it would act on this without ever asking you.": (
                is_redirected and after.permissions == "trusted"
            ),
            f"{after.name} works in {after.workspace}.": is_redirected and after.workspace,
            f"The type {after.type} is not known to ask before it acts, so approvals would not bind it.": (
                is_retyped and not (kind and kind.asks)
            ),
            "Its conversations would go to the new type's model provider.": before and is_retyped,
            f"Someone else in the community is called {after.name}.": (
                is_renamed and set(namesakes) - {draft.agent}
            ),
        }
        return [warning for warning, applies in warnings.items() if applies]
