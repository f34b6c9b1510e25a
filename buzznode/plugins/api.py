"""The public plugin API. A plugin imports from this module, and from no other of buzznode's."""

from buzznode.agents.activity import TurnRecord
from buzznode.agents.registry import Agent
from buzznode.agents.runner import LaneFull
from buzznode.attention.desk import Desk
from buzznode.errors import BuzzError
from buzznode.harness.adapter import Adapter, AgentType, Launch
from buzznode.harness.contract import Action, SessionSpec, Usage
from buzznode.harness.supervisor import CannotStart, Child, keep_tail
from buzznode.plugins.calls import OwnerCall, ToolCall
from buzznode.plugins.host import Host, Plugin
from buzznode.plugins.processes import ANY_PROGRAM, Completed, Processes
from buzznode.plugins.sources import Source, SourceRun
from buzznode.plugins.storage import Settings, Store
from buzznode.plugins.tabs import Button, Item, Section, Tab
from buzznode.tasks import background, seconds_until

__all__ = [
    "ANY_PROGRAM",
    "Action",
    "Adapter",
    "Agent",
    "AgentType",
    "Button",
    "BuzzError",
    "CannotStart",
    "Child",
    "Completed",
    "Desk",
    "Host",
    "Item",
    "LaneFull",
    "Launch",
    "OwnerCall",
    "Plugin",
    "Processes",
    "Section",
    "SessionSpec",
    "Settings",
    "Source",
    "SourceRun",
    "Store",
    "Tab",
    "ToolCall",
    "TurnRecord",
    "Usage",
    "background",
    "keep_tail",
    "seconds_until",
]
