"""The latest findings of `node.doctor`. A check starts every agent, so a page must not run one to redraw."""

import time
from typing import Any
from weakref import WeakKeyDictionary

from buzznode.harness.launcher import Launcher
from buzznode.web.api import Call, operation, perform

Findings = dict[str, dict[str, Any]]

_findings: WeakKeyDictionary[Launcher, Findings] = WeakKeyDictionary()


@operation
async def known(call: Call) -> Findings:
    """By subject: a type, or `agent NAME` for one with a command or options of its own."""
    return _findings.setdefault(call.node.runner.launcher, {})


@operation
async def check(call: Call, type: str | None = None) -> Findings:
    checks, findings = await perform(call, "node.doctor", {"type": type}), await known(call)
    for subject in [subject for subject, found in findings.items() if type in (None, found["type"])]:
        del findings[subject]
    findings |= {each["subject"]: each | {"at": time.time()} for each in checks}
    return findings
