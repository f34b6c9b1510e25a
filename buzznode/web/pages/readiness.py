"""Which agents this machine can run, and installing or signing in to the rest."""

import shlex
import subprocess
import sys

from buzznode.errors import BuzzError
from buzznode.web.pages import Page, Visit
from buzznode.web.views.agents import model_types

page = Page()

_join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join


@page.get("/readiness")
async def types(visit: Visit, first_run: bool = False) -> str:
    labels, findings = model_types(visit), await visit.call("readiness.known")
    if labels.keys() - findings.keys():
        findings = await visit.call("readiness.check")
    return visit.render(
        "readiness/types.html",
        labels=labels,
        findings=findings,
        kinds=visit.node.runner.launcher.types,
        any_ready=any(findings[key]["readiness"].state == "ready" for key in labels),
        first_run=first_run,
    )


@page.get("/dialogs/install/{type}")
async def install(visit: Visit, type: str) -> str:
    kind = visit.node.runner.launcher.types.get(type)
    if kind is None or not kind.packages:
        raise BuzzError(f"the type {type!r} has nothing to install")
    return visit.render("readiness/install.html", kind=kind)


@page.get("/dialogs/sign-in/{type}")
async def sign_in(visit: Visit, type: str) -> str:
    launcher = visit.node.runner.launcher
    launch = await launcher.sign_in_launch(type)
    return visit.render("readiness/sign_in.html", kind=launcher.types[type], command=_join(launch.command))
