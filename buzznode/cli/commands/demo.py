from pathlib import Path
from typing import Any

import click

from buzznode.cli.arguments import existing_file
from buzznode.cli.base import Command, json_option, no_open_option

_folder = click.Path(file_okay=False, resolve_path=True, path_type=Path)


@click.command("demo", cls=Command)
@click.option("--headless", is_flag=True, help="Print the story, approving its requests, and exit.")
@click.option(
    "--script", metavar="FILE", type=existing_file, help="Play this story in place of the built-in one."
)
@click.option("--step", is_flag=True, help="Wait for Enter before each scene.")
@click.option("--keep", metavar="DIR", type=_folder, help="Keep the homes and the agents' files here.")
@click.option("--pair", is_flag=True, help="Add a second node, and a switch for the link between them.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", default=0, help="Default: a free one.")
@no_open_option
@json_option
def command(**options: Any) -> None:
    """Watch two scripted agents hand work to each other. Needs no network, keychain or model.

    It runs in a throwaway home, and leaves only the agents' files, in a scratch folder.
    """
    from buzznode.cli.demo.show import Options, run_demo

    run_demo(Options(**options))
