"""The `agent` commands for sharing an agent and for its later life."""

import base64
from pathlib import Path
from typing import Any

import click

from buzznode.cli import offers
from buzznode.cli.base import Command, command_words, json_option, local_path, say, show, wants_json
from buzznode.cli.client import call
from buzznode.errors import BuzzError

_agent = click.argument("agent", metavar="NAME")
_FORMATS = {".png": "png", ".json": "json"}
_STEPS = {
    "stopped": "Stopped.",
    "channels": "{community}: out of its channels.",
    "teams": "{community}: out of its teams.",
    "catalog": "{community}: not in the catalog.",
    "archived": "{community}: archived.",
    "record": "{community}: your record of it is deleted.",
    "sessions": "Its sessions are removed.",
    "key": "Its key is erased.",
}


@click.command(cls=Command)
@_agent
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


@click.command("import", cls=Command)
@click.argument("files", metavar="[FILE]...", nargs=-1, type=local_path)
@click.option("--message", metavar="ID", help="Import the card that this message carries.")
@click.option("--name", help="In place of its own.")
@offers.choice_options
def import_(files: tuple[str, ...], message: str | None, **options: Any) -> None:
    """Make new agents from Buzz agent files, a folder of them, or a Persona Pack."""
    if len(files) == 1 and Path(files[0], ".plugin").is_dir():
        offers.install_pack(files[0], **options)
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


@click.command(cls=Command)
@_agent
@click.argument("channel")
@click.argument("text", default="")
@click.option("--reply-to", metavar="ID")
@json_option
def card(**given: Any) -> None:
    """Post an agent's card in a channel, for others to import."""
    show(call("share.send", **given), lambda event: event["id"])


@click.command(cls=Command)
@_agent
@click.argument("name", metavar="NEW")
def rename(agent: str, name: str) -> None:
    """Change an agent's name in all its communities. Its key and history stay."""
    call("agent.edit", agent=agent, settings={"name": name})


@click.command(cls=Command)
@_agent
@click.argument("type")
@click.option("--command", metavar="CMD", help="Needed for type acp.")
@click.option("--model")
@click.option("--permissions", type=click.Choice(["ask", "trusted"]), help="Default: as before.")
@offers.yes_option
def retype(agent: str, type: str, yes: bool, **given: Any) -> None:
    """Change an agent's type, after showing what carries over."""
    settings = offers.chosen(given) | (
        {"command": command_words(given["command"])} if given["command"] else {}
    )
    plan = call("life.retype", agent=agent, type=type, settings=settings)
    for title, items in (("Carries over:", plan["carried"]), ("Stays behind:", plan["lost"])):
        say("\n  ".join([title, *items]))
    offers.confirm(f"Change {plan['name']} from {plan['from']} to {type}?", yes)
    call("life.retype", agent=agent, type=type, settings=settings, apply=True)


@click.command(cls=Command)
@_agent
@click.option("--undo", is_flag=True, help="Show it and start it again.")
def archive(agent: str, undo: bool) -> None:
    """Stop an agent and hide it from pickers. Nothing is removed."""
    call("life.archive", agent=agent, archived=not undo)


@click.command(cls=Command)
@_agent
@offers.channel_option
def join(agent: str, channel: tuple[str, ...]) -> None:
    """Add one of your agents to the community that --community names."""
    joined = call("life.join", agent=agent, channels_to_join=channel or None)
    say(f"{joined['name']} is in {', '.join(joined['communities'])}.")


def _tell(item: dict[str, Any]) -> None:
    if item["step"] in _STEPS:
        say(_STEPS[item["step"]].format(**item), err=wants_json())


@click.command(cls=Command)
@_agent
def leave(agent: str) -> None:
    """Take an agent out of one community. It stays in its others."""
    call("life.leave", agent=agent, on_item=_tell)


@click.command(cls=Command)
@_agent
@offers.yes_option
@json_option
def delete(agent: str, yes: bool) -> None:
    """Take an agent out of every community, then erase its key. If it is cut short, run it again."""
    found = call("agent.show", agent=agent)
    offers.confirm(f"Delete {found['name']} and erase its key for good?", yes)
    show(
        call("life.delete", agent=found["pubkey"], on_item=_tell),
        lambda gone: f"Its files are still in {gone['workspace']}." if gone["workspace"] else "",
    )


@click.command(cls=Command)
@_agent
@offers.yes_option
def forget(agent: str, yes: bool) -> None:
    """Give up on the community that an agent could not leave (--community)."""
    offers.confirm("It may stay listed in that community's channels for good. Forget it there?", yes)
    call("life.forget", agent=agent)


def add_commands(agent: click.Group) -> None:
    """Add them to the `agent` group."""
    for command in (export, import_, card, rename, retype, archive, join, leave, delete, forget):
        agent.add_command(command)
