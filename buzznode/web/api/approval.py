"""Agents' requests for approval, and the rules that allow some always."""

from typing import Any

import msgspec

from buzznode.agents import decisions
from buzznode.agents.approvals import Approval, ApprovalRule, State
from buzznode.agents.policy import command_words
from buzznode.web.api import Call, operation
from buzznode.web.api.agent import name_of


def describe(call: Call, subject: Approval | ApprovalRule) -> dict[str, Any]:
    facts = msgspec.structs.asdict(subject) | {"name": name_of(call, subject.agent)}
    if isinstance(subject, Approval):
        facts["can_be_rule"] = bool(command_words(subject.command))
    return facts


@operation
async def list_(call: Call) -> list[dict[str, Any]]:
    return [describe(call, approval) for approval in call.node.runner.approvals.waiting()]


@operation
async def decide(call: Call, approval: int, allow: bool, always: str | None = None) -> State:
    """`granted` means that its turn had gone, and the agent is to take the work up again."""
    return (await decisions.decide(call.node.runner, approval, allow=allow, always=always)).state


@operation
async def rules(call: Call) -> list[dict[str, Any]]:
    return [describe(call, rule) for rule in call.node.runner.approvals.rules()]


@operation
async def revoke(call: Call, rule: int) -> None:
    await call.node.runner.approvals.revoke(rule)
