"""What every command is made from, and the options that they share."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from buzznode.home import Home

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _remember(ctx: click.Context, option: click.Parameter, value: Any) -> None:
    if value:
        ctx.meta[option.name or ""] = value


class Command(click.Command):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        shared: dict[str, Any] = {"expose_value": False, "callback": _remember}
        self.params += [
            click.Option(["--home"], metavar="DIR", help="The node's folder [env: BUZZNODE_HOME].", **shared),
            click.Option(["--community"], metavar="NAME", help="In place of the default one.", **shared),
        ]

    def get_short_help_str(self, limit: int = 45) -> str:
        """The whole first sentence, which a list of commands then wraps."""
        return super().get_short_help_str(limit=1000)


class Group(Command, click.Group):
    command_class = Command


class ListingGroup(Group):
    """With no subcommand it is its `list`, and takes that command's options."""

    ignore_unknown_options = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, invoke_without_command=True, **kwargs)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        return super().resolve_command(ctx, ["list", *args] if args[0].startswith("-") else args)

    def invoke(self, ctx: click.Context) -> None:
        super().invoke(ctx)
        if ctx.invoked_subcommand is None:
            ctx.invoke(self.commands["list"])


def stacked(*options: Decorator) -> Decorator:
    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


json_option = click.option("--json", is_flag=True, expose_value=False, callback=_remember, help="Print JSON.")
no_open_option = click.option("--no-open", is_flag=True, help="Do not open the browser.")


def selected_home() -> Home:
    path = click.get_current_context().meta.get("home") or os.environ.get("BUZZNODE_HOME")
    return Home(Path(path) if path else None)


def selected_community() -> str | None:
    return click.get_current_context().meta.get("community")


def wants_json() -> bool:
    return "json" in click.get_current_context().meta
