"""The tools that every agent has."""

from buzznode.tools.table import Tool


def bundled_tools() -> list[Tool]:
    # Imported here so that a command that runs no agent does not pay for them.
    from buzznode.tools import agents, channels, documents, help, media, members, memory, messages, reading

    modules = (messages, reading, media, channels, members, memory, documents, agents, help)
    return [each for module in modules for each in vars(module).values() if isinstance(each, Tool)]
