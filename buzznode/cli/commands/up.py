import click

from buzznode.cli.base import Command, no_open_option, selected_home
from buzznode.errors import BuzzError
from buzznode.home import DEFAULT_PORT, HomeInUse


@click.command("up", cls=Command)
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help=f"Default: {DEFAULT_PORT}. 0 picks a free one."
)
@no_open_option
def command(port: int | None, no_open: bool) -> None:
    """Run the node in the foreground, creating it first if need be."""
    from buzznode.cli.foreground import run_node
    from buzznode.cli.local_node import run_until_signalled

    home = selected_home()
    try:
        run_until_signalled(
            home, lambda: run_node(home, DEFAULT_PORT if port is None else port, launch=not no_open)
        )
    except HomeInUse as error:
        raise BuzzError(f"{error}. `buzznode open` shows the one that is running") from None
