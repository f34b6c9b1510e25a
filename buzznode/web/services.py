"""The parts of an open node, as the owner's operations and the UI see them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from buzznode.agents.runner import Runner
from buzznode.agents.sharing.packs.shelf import Shelf
from buzznode.agents.teams import Teams
from buzznode.attention.service import Attention
from buzznode.community.communities import Communities
from buzznode.custody.signer import Signer
from buzznode.home import Home
from buzznode.plugins.loader import Plugins
from buzznode.store.database import Database
from buzznode.store.keys import Keys
from buzznode.sync.service import Sync
from buzznode.tools.table import Toolbox

if TYPE_CHECKING:
    from buzznode.relay.relay import Relay
    from buzznode.web.succession import Succession


@dataclass
class Services:
    home: Home
    db: Database
    keys: Keys
    owner: Signer
    communities: Communities
    runner: Runner
    toolbox: Toolbox
    attention: Attention
    plugins: Plugins
    teams: Teams
    packs: Shelf
    sync: Sync
    # These are `None` while a command has the node to itself, with nothing served or run.
    port: int | None = None
    relay: "Relay | None" = None
    succession: "Succession | None" = None  # only where something will start the successor
