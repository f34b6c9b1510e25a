"""Agents, and changes to them, that the owner's agents have proposed."""

from base64 import b64encode
from typing import Any

from buzznode.agents.drafts import Draft, Drafts
from buzznode.store.media_types import type_of
from buzznode.web.api import Call, operation
from buzznode.web.api.agent import name_of


def describe(call: Call, draft_id: int, draft: Draft) -> dict[str, Any]:
    review, community = Drafts(call.node.runner).review(draft), call.node.communities.get(draft.community)
    picture = draft.picture and f"data:{type_of(draft.picture)};base64,{b64encode(draft.picture).decode()}"
    return {
        "id": draft_id,
        "action": "update" if draft.agent else "create",
        "by": name_of(call, draft.by),
        "agent": name_of(call, draft.agent) if draft.agent else draft.name,
        "community": community.name if community else None,
        "changes": [change._asdict() for change in review.changes],
        "picture": picture,
        "warnings": review.warnings,
        "problem": review.problem,
        "review": review.digest,
    }


@operation
async def list_(call: Call) -> list[dict[str, Any]]:
    return [describe(call, *waiting) for waiting in Drafts(call.node.runner).waiting().items()]


@operation
async def show(call: Call, draft: int) -> dict[str, Any]:
    return describe(call, draft, Drafts(call.node.runner).get(draft))


@operation
async def accept(
    call: Call, draft: int, review: str, settings: dict[str, Any] | None = None
) -> dict[str, str]:
    """`review` is that of the description which the owner saw. `settings` are their own changes to it."""
    agent = await Drafts(call.node.runner).accept(draft, review, settings or {})
    return {"pubkey": agent.pubkey, "name": agent.config.name}


@operation
async def reject(call: Call, draft: int) -> None:
    await Drafts(call.node.runner).reject(draft)
