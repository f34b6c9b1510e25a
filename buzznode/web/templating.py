"""Jinja, set up once: everything is escaped, and a misspelt name is an error."""

import time
from datetime import date, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from buzznode.agents.policy import command_words
from buzznode.web import assets
from buzznode.wording import plural

if TYPE_CHECKING:
    from jinja2 import Environment

_AGES = ((86400, "day"), (3600, "hour"), (60, "minute"))


def render(template: str, /, **context: Any) -> Markup:
    return Markup(_environment().get_template(template).render(context))


def compile_ahead(*templates: str) -> None:
    for template in templates:
        _environment().get_template(template)


def clock(at: float) -> str:
    """The browser runs on this machine, so its time zone is ours."""
    return f"{_local(at):%H:%M}"


def day(at: float) -> str:
    then, today = _local(at).date(), date.today()
    recent = {0: "Today", 1: "Yesterday"}.get((today - then).days)
    return recent or f"{then:%A}, {then.day} {then:%B}" + (f" {then.year}" if then.year != today.year else "")


def moment(at: float) -> str:
    return f"{day(at)} at {clock(at)}"


def ago(at: float) -> str:
    age = time.time() - at
    return next((f"{plural(int(age // size), unit)} ago" for size, unit in _AGES if age >= size), "just now")


def _local(at: float) -> datetime:
    """Authors choose their timestamps, so one may lie beyond the calendar."""
    return datetime.fromtimestamp(min(max(at, 86400), 2**34))


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    from buzznode.web.advice import for_browser
    from buzznode.web.markup import code, prose, requests

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    filters: tuple[Any, ...] = (plural, clock, day, moment, ago, for_browser)
    filters += (prose.markdown, code.code, code.diff, requests.visible, requests.says_more)
    environment.filters |= {function.__name__: function for function in filters}
    environment.globals |= {"assets": assets, "command_words": command_words}
    environment.globals["ui"] = environment.get_template("frame/ui.html").module
    return environment
