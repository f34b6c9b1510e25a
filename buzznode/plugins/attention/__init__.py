"""The bundled Attention plugin: the agents' tools, the command source, and the owner's tab."""

from functools import partial
from pathlib import Path

from buzznode.plugins.api import ANY_PROGRAM, Host, Plugin, Tab
from buzznode.plugins.attention.command import SOURCE
from buzznode.plugins.attention.tab import view
from buzznode.plugins.attention.tools import TOOLS


def setup(host: Host) -> None:
    host.show_attention()
    host.add_tab(Tab("Attention", per_agent=True, view=partial(view, host)))
    host.add_source(SOURCE)
    host.add_guide("attention", Path(__file__).with_name("guide.md").read_text(encoding="utf-8"))
    for tool in TOOLS:
        host.add_tool(tool, acts=not tool.__name__.endswith(("_show", "_list", "_sources")))


PLUGIN = Plugin(
    description="Lets agents wake on their own, by events, timers and commands.",
    setup=setup,
    processes=(ANY_PROGRAM,),
)
