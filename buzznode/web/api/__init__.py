"""What the owner can ask of the node. The UI and the command line both come through here.

An operation is an async function marked `@operation`, named after its module and itself: `channel.create`
is `create` in channel.py (a trailing underscore is dropped). Its first parameter is a `Call`, and the rest
are checked against their annotations. It returns anything that msgspec can encode, streams with
`call.emit`, and refuses by raising `BuzzError`.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar

from buzznode.chat.member import Member
from buzznode.community.community import Community
from buzznode.errors import BuzzError, naming_disk_faults
from buzznode.tools.signature import checked_arguments
from buzznode.web.services import Services

Operation = Callable[..., Awaitable[Any]]
F = TypeVar("F", bound=Operation)

_operations: dict[str, Operation] = {}


@dataclass
class Call:
    node: Services
    community_name: str | None
    emit: Callable[[Any], Awaitable[None]]

    @property
    def community(self) -> Community:
        return self.node.communities.find(self.community_name)

    @property
    def is_set_aside(self) -> bool:
        """Whether the selected community's file did not open."""
        communities = self.node.communities
        return bool(communities.set_aside) and communities.id_of(self.community_name) in communities.set_aside

    @property
    def me(self) -> Member:
        """The node's owner, in the selected community."""
        return Member(self.community, self.node.owner)


def operation(function: F) -> F:
    _operations[f"{function.__module__.rpartition('.')[2]}.{function.__name__.rstrip('_')}"] = function
    return function


async def perform(call: Call, name: str, arguments: object) -> Any:
    module = name.partition(".")[0]
    if name not in _operations and module.isidentifier() and find_spec(f"{__name__}.{module}"):
        import_module(f"{__name__}.{module}")
    if name not in _operations:
        raise BuzzError(f"the node has no operation {name!r}; if buzznode was upgraded, restart the node")
    with naming_disk_faults(call.node.home.path):
        return await _operations[name](call, **checked_arguments(_operations[name], arguments))
