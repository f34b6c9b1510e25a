import click

from buzznode.cli.base import Command, selected_home
from buzznode.home import DEFAULT_PORT


@click.command("up", cls=Command)
@click.option("--port", type=click.IntRange(0, 65535), help=f"Default: {DEFAULT_PORT}. 0 picks a free one.")
@click.option("--no-open", is_flag=True, help="Do not open the browser.")
def command(port: int | None, no_open: bool) -> None:
    """Run the node in the foreground, creating it first if need be."""
    from buzznode.cli.foreground import run_node
    from buzznode.cli.local_node import run_until_signalled

    home = selected_home()
    run_until_signalled(
        home, lambda: run_node(home, DEFAULT_PORT if port is None else port, launch=not no_open)
    )
