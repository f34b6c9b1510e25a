import click

from buzznode.cli.base import Command, say, selected_home
from buzznode.home import DEFAULT_PORT


@click.command("up", cls=Command)
@click.option("--port", type=click.IntRange(0, 65535), help=f"Default: {DEFAULT_PORT}. 0 picks a free one.")
@click.option("--no-open", is_flag=True, help="Do not open the browser.")
def command(port: int | None, no_open: bool) -> None:
    """Run the node in the foreground, creating it first if need be."""
    import trio

    from buzznode.cli import local_node
    from buzznode.custody.signer import Signer
    from buzznode.node import Setup, open_node, serving
    from buzznode.web.server import listen

    home = selected_home()

    async def main() -> None:
        setup = Setup(local_node.default_name(), Signer())
        async with (
            open_node(home, local_node.unlock_in_terminal, setup) as node,
            serving(node, await listen(DEFAULT_PORT if port is None else port)),
        ):
            say(f"ready http://127.0.0.1:{node.port}")
            await trio.sleep_forever()

    local_node.run_until_signalled(home, main)
