"""What the owner sees and calls: pull requests for the pages, and the settings tab."""

import time
from collections.abc import Sequence

from msgspec import Struct

from buzznode.plugins.api import Agent, Button, BuzzError, Host, Item, OwnerCall, Section, Settings, Tab
from buzznode.plugins.github.gh import Gh
from buzznode.plugins.github.links import Link, parse_link
from buzznode.plugins.github.pulls import POLL_SECONDS, Pull, Pulls
from buzznode.plugins.github.records import Details, Level, State
from buzznode.plugins.github.rules import Authors, policy_of

ACCOUNT_QUERY = "query Account { viewer { login } }"


class Shown(Struct):
    url: str
    label: str
    problem: str  # why the latest read failed
    read_at: float | None = None
    is_old: bool = False  # older than it gets while it is on screen, as after a restart
    state: State | None = None
    details: Details | None = None


def add_for_owner(host: Host, gh: Gh, pulls: Pulls, authors: Settings[Authors]) -> None:
    async def glance(call: OwnerCall, urls: list[str], details: bool = False) -> list[Shown]:
        """What is known now, without waiting for GitHub."""
        level: Level = "details" if details else "state"
        return [_shown(link, pulls.glance(link, level), level) for link in map(parse_link, urls)]

    async def read(call: OwnerCall, url: str) -> Shown:
        """Read a pull request from GitHub now."""
        link = parse_link(url)
        pull, _ = await pulls.read(link, "details", fresh=True)
        if problem := pull.problems.get("details"):
            raise BuzzError(problem)
        return _shown(link, pull, "details")

    async def account(call: OwnerCall) -> str:
        """The login that gh is signed in to."""
        try:
            return (await gh.ask(ACCOUNT_QUERY, {})).viewer
        finally:
            host.announce()

    async def view(agent: Agent | None, community: str) -> Sequence[Section]:
        return [*_broken_rules(authors), _connection(host, gh)]

    for operation in (glance, read, account):
        host.add_operation(operation)
    host.add_tab(Tab("GitHub comment authors", settings=authors, view=view))


def _shown(link: Link, pull: Pull, level: Level) -> Shown:
    shown = Shown(link.url, link.label, pull.problems.get(level, ""))
    if reading := pull.readings.get(level) or pull.readings.get("state"):
        # The state may be newer than the details, and the age shown is that of the older.
        shown.read_at, shown.state = reading.at, pull.readings.get("state", reading).state
        shown.is_old = time.time() - reading.at > 2 * POLL_SECONDS and reading.state.state != "merged"
        shown.details = reading.details if level == "details" else None
    return shown


def _connection(host: Host, gh: Gh) -> Section:
    """As last seen: drawing a tab starts no program."""
    if gh.called_at is None:
        item = Item("GitHub CLI", "Not used yet")
    else:
        facts = {"Problem": gh.problem} if gh.problem else {"Account": gh.viewer}
        facts["Last used"] = time.strftime("%Y-%m-%d %H:%M", time.localtime(gh.called_at))
        item = Item("GitHub CLI", "Not working" if gh.problem else "Signed in", facts)
    check = Button("Check now", "plugin.call", {"plugin": host.name, "operation": "account"})
    text = "Pull requests are read through the gh command, only while one is watched or on screen."
    return Section("Connection", text, [item], [check])


def _broken_rules(authors: Settings[Authors]) -> list[Section]:
    try:
        policy_of(authors.get())
    except BuzzError as error:
        return [Section("The saved rules are not valid", f"All feedback is held until you fix {error}")]
    return []
