from pathlib import Path

import click

from buzznode.cli.arguments import local_path
from buzznode.cli.asking import file_passphrase
from buzznode.cli.base import Group, json_option
from buzznode.cli.client import call
from buzznode.cli.output import show
from buzznode.errors import BuzzError


@click.group("key", cls=Group)
def command() -> None:
    """Your identity's key."""


@command.command()
@click.argument("file", required=False)
@json_option
def export(file: str | None) -> None:
    """Print your key under a passphrase (an ncryptsec), or write it to a new file."""
    key = call("key.export", passphrase=file_passphrase("the exported key", new=True))
    if file is None:
        show({"ncryptsec": key}, "{ncryptsec}".format_map)
        return
    path = Path(local_path(file))
    try:
        path.touch(0o600, exist_ok=False)  # one that exists may be the only copy of another key
        path.write_text(f"{key}\n")
    except OSError as error:
        raise BuzzError(f"cannot write {path}: {error.strerror}") from None
    show({"path": str(path)}, "Wrote your encrypted key to {path}".format_map)
