import os
from contextlib import suppress

import click

from buzznode.cli.base import Group, selected_home
from buzznode.cli.output import say
from buzznode.cli.service_managers import manager_for, run_all
from buzznode.errors import BuzzError
from buzznode.harness.environment import child_environment, self_command
from buzznode.home import DEFAULT_PORT


@click.group("service", cls=Group)
def command() -> None:
    """Run the node in the background whenever you are signed in, under systemd or launchd."""


@command.command()
@click.option("--port", type=click.IntRange(1, 65535), metavar="N", default=DEFAULT_PORT, show_default=True)
@click.option("--print", "only_print", is_flag=True, help="Print the service's file, and change nothing.")
def install(port: int, only_print: bool) -> None:
    """Set the service up with your present PATH, and start it.

    No passphrase is saved. If the node needs one, `buzznode open` asks for it after each start.
    """
    home, manager, environment = selected_home(), manager_for(), child_environment()
    up = [*self_command(), "up", "--no-open", "--port", str(port), "--home", str(home.path)]
    definition = manager.define(up, os.environ.get("PATH", os.defpath))
    if only_print:
        click.echo(definition, nl=False)
        return
    if manager.file.exists():
        with suppress(BuzzError):  # it may not be running
            run_all(manager.stop, environment)
    if home.address():
        raise BuzzError(f"a node is already running in {home.path}; stop it first")
    manager.file.parent.mkdir(parents=True, exist_ok=True)
    manager.file.write_bytes(definition)
    try:
        run_all(manager.start, environment)
    except BuzzError:
        manager.file.unlink()
        raise
    say(f"Installed {manager.file} and started it. `buzznode open` opens the UI.")


@command.command()
def uninstall() -> None:
    """Stop the service and remove it. The home folder stays."""
    manager = manager_for()
    if not manager.file.exists():
        raise BuzzError("the service is not installed")
    try:
        run_all(manager.stop, child_environment())
    finally:
        manager.file.unlink()
