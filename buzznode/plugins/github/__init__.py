"""The GitHub plugin: the state of pull requests, and watches on them."""

from pathlib import Path

from buzznode.plugins.api import Host, Plugin
from buzznode.plugins.github.gh import Gh
from buzznode.plugins.github.members import Members
from buzznode.plugins.github.owner import add_for_owner
from buzznode.plugins.github.pulls import Pulls
from buzznode.plugins.github.rules import Authors, policy_of
from buzznode.plugins.github.tools import add_tools
from buzznode.plugins.github.watch import Watcher


def setup(host: Host) -> None:
    gh = Gh(host.processes)
    pulls = Pulls(host, gh)
    authors = host.settings(Authors, check=policy_of)
    host.add_task(pulls.serve_watches)
    host.add_task(pulls.serve_glances)
    host.add_source(Watcher(pulls, Members(gh), authors).source())
    host.add_guide("github", Path(__file__).with_name("guide.md").read_text(encoding="utf-8"))
    add_tools(host, pulls)
    add_for_owner(host, gh, pulls, authors)


PLUGIN = Plugin(
    description="Shows the state of pull requests, and lets agents wait on them.",
    setup=setup,
    processes=("gh",),
)
