import click
from click.shell_completion import get_completion_class

from buzznode.cli.base import Command


@click.command("completion", cls=Command)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print a shell's completion script.

    For bash or zsh, put `eval "$(buzznode completion bash)"` in its startup file; for zsh, after
    `compinit`. For fish, save the script as ~/.config/fish/completions/buzznode.fish.
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(ctx.find_root().command, {}, "buzznode", "_BUZZNODE_COMPLETE").source())
