from importlib import import_module

import click


@click.command("internal", hidden=True, context_settings={"ignore_unknown_options": True})
@click.argument("program", type=click.Choice(["scripted", "local", "bridge"]))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(program: str, arguments: tuple[str, ...]) -> None:
    """Run one of the programs that the node starts as its own children."""
    import_module(f"buzznode.harness.{program}").main(list(arguments))
