from buzznode.cli.commands.agent import life, running, settings, sharing, types
from buzznode.cli.commands.agent.group import command

__all__ = ["command", "life", "running", "settings", "sharing", "types"]
