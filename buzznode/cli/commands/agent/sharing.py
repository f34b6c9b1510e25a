"""Agents as files and cards."""

import base64
from pathlib import Path
from typing import Any

import click

from buzznode.cli import offers, packs
from buzznode.cli.arguments import local_path
from buzznode.cli.base import json_option
from buzznode.cli.client import call
from buzznode.cli.commands.agent.group import agent_argument, command
from buzznode.cli.output import say, show
from buzznode.errors import BuzzError

_FORMATS = {".png": "png", ".json": "json"}


@command.command()
@agent_argument
@click.argument("file", type=local_path)
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
def export(agent: str, file: str, force: bool) -> None:
    """Save an agent's definition as FILE.agent.png, FILE.agent.json, or a card in the folder FILE."""
    path = Path(file)
    if not path.is_dir() and path.suffix.lower() not in _FORMATS:
        raise BuzzError(f"{path.name} must end in .agent.png or .agent.json, or be a folder")
    exported = call(
        "share.export", agent=agent, format="png" if path.is_dir() else _FORMATS[path.suffix.lower()]
    )
    path = path / exported["name"] if path.is_dir() else path
    try:
        with path.open("wb" if force else "xb") as out:
            out.write(base64.b64decode(exported["data"]))
    except FileExistsError:
        raise BuzzError(f"{path} exists; add --force to replace it") from None
    except OSError as error:
        raise BuzzError(f"cannot write {path}: {error.strerror}") from None
    say(f"Saved {path}")


@command.command("import")
@click.argument("files", metavar="[FILE]...", nargs=-1, type=local_path)
@click.option("--message", metavar="ID", help="Import the card that this message carries.")
@click.option("--name", help="In place of its own.")
@offers.choice_options
def import_(files: tuple[str, ...], message: str | None, **options: Any) -> None:
    """Make new agents from Buzz agent files, a folder of them, or a Persona Pack."""
    if len(files) == 1 and Path(files[0], ".plugin").is_dir():
        packs.install_pack(files[0], **options)
        return
    if not files and not message:
        raise click.UsageError("give a file, a folder or --message")
    found = [call("share.preview", path=str(path)) for file in files for path in _agent_files(Path(file))]
    offers.adopt(found + ([call("share.preview", message=message)] if message else []), **options)


def _agent_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # macOS leaves a `._` twin of each file on a memory stick.
    files = sorted(
        file for file in path.glob("[!.]*") if file.name.lower().endswith((".agent.png", ".agent.json"))
    )
    if not files:
        raise BuzzError(f"{path} has no .agent.png or .agent.json file; import a Persona Pack by itself")
    return files


@command.command()
@agent_argument
@click.argument("channel")
@click.argument("text", default="")
@click.option("--reply-to", metavar="ID")
@json_option
def card(**given: Any) -> None:
    """Post an agent's card in a channel, for others to import."""
    show(call("share.send", **given), lambda event: event["id"])
