"""The runner's stores, and the hooks by which higher layers take part in a turn."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from buzznode.agents.activity import Activity, TurnRecord
from buzznode.agents.approvals import Approvals
from buzznode.agents.budgets import Budgets
from buzznode.agents.changes import Changes
from buzznode.agents.folders import Folders
from buzznode.agents.grants import Grants
from buzznode.agents.notes import Notes
from buzznode.agents.places import Place, place_of
from buzznode.agents.registry import Agent, Agents
from buzznode.agents.wakes import Wake, Wakes
from buzznode.community.communities import Communities
from buzznode.community.community import Community
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.harness.contract import SessionSpec
from buzznode.harness.launcher import Launcher
from buzznode.home import Home
from buzznode.store.database import Database
from buzznode.store.keys import Keys


@dataclass
class Hooks:
    #: Sections for the system prompt. A change to one starts a new session.
    system_sections: list[Callable[[Agent, Community], str]] = field(default_factory=list)
    #: Sections for the end of every turn's prompt.
    turn_sections: list[Callable[[Wake], str]] = field(default_factory=list)
    #: By `Wake.source`: the prompt for a wake without a message, built just before it is sent.
    #: Raising `BuzzError` refuses the wake, with that reason.
    wake_sections: dict[str, Callable[[Wake], str]] = field(default_factory=dict)
    #: Adjustments to how a session starts. A change to the result restarts its process.
    sessions: list[Callable[[Agent, SessionSpec], SessionSpec]] = field(default_factory=list)
    #: May correct a finished turn's `usage` and `model`, before they count against the budget.
    meters: list[Callable[[TurnRecord], Awaitable[None]]] = field(default_factory=list)
    #: Changes when the tools do, which restarts each session's process.
    tools_version: Callable[[], str] = str


class Runtime:
    def __init__(self, home: Home, db: Database, keys: Keys, owner: Signer, communities: Communities) -> None:
        self.home = home
        self.db = db
        self.keys = keys
        self.owner = owner
        self.communities = communities
        self.mcp_url = ""  # known once the node serves
        self.hooks = Hooks()
        self.changes = Changes()
        self.launcher = Launcher(home)
        self.agents = Agents(db, keys, owner, communities, self.launcher, self.changes)
        self.wakes = Wakes(db, self.changes)
        self.approvals = Approvals(home, db, self.wakes, self.changes)
        self.activity = Activity(db, self.changes)
        self.budgets = Budgets(db, self.activity)
        self.folders = Folders(home, db, self.launcher.supervisor)
        self.notes = Notes(db)
        self.grants = Grants()

    def is_ours(self, pubkey: str, community: Community) -> bool:
        """Whether this is the owner, or any agent of theirs."""
        return self.owner.pubkey in (pubkey, community.state.owners.get(pubkey))

    def locate(self, wake: Wake) -> tuple[Agent, Community, Place]:
        self.communities.require_open([wake.community])
        agent, community = self.agents.get(wake.agent), self.communities.get(wake.community)
        if agent is None or community is None:
            raise BuzzError("the agent of this wake is gone")
        return agent, community, place_of(agent, community, wake.channel, wake.root, wake.cause)
