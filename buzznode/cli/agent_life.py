"""The `agent` commands for sharing an agent and ending its life."""

import click


def add_commands(agent: click.Group) -> None:
    """Add them to the `agent` group."""
