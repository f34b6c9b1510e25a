import shlex
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from buzznode.cli.arguments import existing_file, local_path
from buzznode.cli.asking import file_passphrase
from buzznode.cli.base import Group, json_option, selected_home
from buzznode.cli.client import call
from buzznode.cli.import_report import describe_import, progress
from buzznode.cli.output import show, warn
from buzznode.errors import BuzzError
from buzznode.wording import plural


@click.group("db", cls=Group)
def command() -> None:
    """Carry history between machines as files, and back a node up."""


def _describe_export(done: dict[str, Any]) -> str:
    contents = f"{plural(done['events'], 'event')} and {plural(done['media'], 'attachment')}"
    lines = [f"Wrote {contents} of {done['community']} to {done['path']}"]
    if done["private_channels"]:
        lines.append(
            f"It is not encrypted, and holds private channels: {', '.join(done['private_channels'])}"
        )
    if done["media_left_out"]:
        lines.append(f"JSON Lines has no place for its {plural(done['media_left_out'], 'attachment')}.")
    return "\n".join(lines)


@command.command()
@click.argument("file")
@click.option("--for", "member", metavar="MEMBER", help="Add all that this member and their agents may read.")
@click.option("--jsonl", is_flag=True, help="Write JSON Lines. A name ending .jsonl or .ndjson does too.")
@json_option
def export(file: str, member: str | None, jsonl: bool) -> None:
    """Write the open channels, profiles and roster to a file."""
    if file == "-":
        raise click.UsageError("give the name of a file")
    jsonl = jsonl or file.lower().endswith((".jsonl", ".ndjson"))
    show(call("db.export", path=local_path(file), member=member, jsonl=jsonl), _describe_export)


@command.command("import")
@click.argument("file")
@click.option("--dry-run", is_flag=True, help="Report what it would do, and change nothing.")
@json_option
def import_(file: str, dry_run: bool) -> None:
    """Verify and take in an export, or JSON Lines of Nostr events. `-` reads standard input."""
    with ExitStack() as stack:
        if file == "-":  # it is read twice, and by the node
            file = str(Path(stack.enter_context(TemporaryDirectory()), "standard-input"))
            with Path(file).open("wb") as spool:
                shutil.copyfileobj(sys.stdin.buffer, spool)
        report = call(
            "db.import", on_item=stack.enter_context(progress()), path=local_path(file), dry_run=dry_run
        )
    show(report, describe_import)
    warn(report["warnings"])


def _describe_exchange(done: dict[str, Any]) -> str:
    lines = [f"From {each['sender']} in {describe_import(each['report'])}" for each in done["received"]]
    lines = lines or ["There was nothing new for you."]
    for sent in done["sent"]:
        lines.append(f"For {sent['member']} in {sent['community']}: {plural(sent['events'], 'event')}")
    return "\n".join(lines)


@command.command()
@click.argument("folder", metavar="DIR")
@json_option
def exchange(folder: str) -> None:
    """Import what is in a folder for you, and leave an encrypted bundle there for each member.

    This covers all your communities, unless --community names one.
    """
    with progress() as on_item:
        done = call("db.exchange", on_item=on_item, folder=local_path(folder))
    show(done, _describe_exchange)
    warn([*done["problems"], *(line for each in done["received"] for line in each["report"]["warnings"])])


@command.command()
@json_option
def check() -> None:
    """Verify a community's file: its pages, signatures, audit chain, indexes and attachments."""
    show(
        call("audit.check"),
        lambda found: (
            f"Sound: {plural(found['events'], 'event')}, {plural(found['signatures'], 'signature')},"
            f" {plural(found['channels'], 'channel')}, {plural(found['media'], 'attachment')}."
        ),
    )


def _describe_repair(done: dict[str, Any]) -> str:
    lines = [f"The setting {name!r} has its default again." for name in done["settings"]]
    return "\n".join(lines + [each["text"] for each in done["rebuilt"]]) or (
        "" if done["faults"] else "Nothing needed repair."
    )


@command.command()
@click.argument("file", required=False)
@click.option("--allow-reopening", is_flag=True, help="Go on even if a lost change had shut someone out.")
@json_option
def repair(file: str | None, allow_reopening: bool) -> None:
    """Check every community, and rebuild a damaged one from what is left and from a backup or an export."""
    done = call("repair.run", backup=file and local_path(file), check=True, allow_reopening=allow_reopening)
    show(done, _describe_repair)
    if done["faults"]:
        raise BuzzError("\n".join(fault["text"] for fault in done["faults"]))


def _contents(summary: dict[str, Any]) -> str:
    return f"{', '.join(summary['communities'])}, with {plural(summary['agents'], 'agent')}"


@command.command()
@click.argument("file")
@json_option
def backup(file: str) -> None:
    """Write the whole node to a file. Its keys are under a passphrase; its history is not."""
    done = call("db.backup", path=local_path(file), passphrase=file_passphrase("the backup", new=True))
    show(done, lambda done: f"Backed up {_contents(done)}, to {done['path']}")


@command.command()
@click.argument("file", type=existing_file)
@json_option
def restore(file: Path) -> None:
    """Make a new node from a backup, in a home that holds none."""
    from buzznode.cli import local_node
    from buzznode.sync.files import restoring

    home, passphrase = selected_home(), file_passphrase("the backup", new=False)
    done = local_node.run_to_end(home, lambda: restoring.restore(file.absolute(), home, passphrase))
    move = f"buzznode agent move NAME --home {shlex.quote(str(home.path))}"
    advice = f"\nNo agent runs here until you move it: {move}" * bool(done.agents)
    show(
        local_node.as_json_data(done),
        lambda done: (
            f"Restored {_contents(done)}, to {done['path']}. The backup's passphrase unlocks it.{advice}"
        ),
    )


@command.command("check-signatures", hidden=True)
def check_signatures() -> None:
    """What the one-file binary starts as its own children during a large import."""
    from buzznode.community import checker

    checker.main()
