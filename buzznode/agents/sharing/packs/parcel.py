"""A pack on its way to another of the owner's nodes, with an agent that moves there."""

from contextlib import suppress

import msgspec
import trio
from msgspec.structs import replace

from buzznode.agents.registry import Agent, Agents
from buzznode.agents.sharing.packs.contents import Contents, File, read_folder
from buzznode.agents.sharing.packs.resolution import Pack, resolve
from buzznode.agents.sharing.packs.shelf import Installed, Shelf
from buzznode.errors import BuzzError

MAX_TRAVELLING_BYTES = 64 * 1024  # it shares one event with the agent's settings


class Parcel(msgspec.Struct, frozen=True):
    #: With only the pack's id and name. Acceptance does not travel: a server runs on the machine that has it.
    installed: Installed
    files: dict[str, File]  # empty if they could not travel

    @property
    def advice(self) -> str:
        """For one without its files."""
        return (
            f"The pack {self.installed.pack.name} cannot travel with it. For any skills and servers in it,"
            " run `buzznode pack install` on the new device."
        )


async def parcel_for(shelf: Shelf, agent: Agent) -> Parcel | None:
    if (installed := shelf.source_of(agent)) is None:
        return None
    pack, files = installed.pack, {}
    with suppress(BuzzError):  # the copy may be gone, or have grown
        contents = await trio.to_thread.run_sync(read_folder, shelf.folder(pack))
        if sum(len(name) + len(file.data) for name, file in contents.files.items()) <= MAX_TRAVELLING_BYTES:
            files = contents.files
    label = Pack(digest="", id=pack.id, name=pack.name)
    return Parcel(replace(installed, pack=label, accepted=False), files)


async def receive(shelf: Shelf, agents: Agents, parcel: Parcel, agent: Agent) -> str:
    """A copy that is installed here is kept. Returns what the owner has still to do, if anything."""
    async with shelf.editing:
        installed = shelf.installed.get(parcel.installed.pack.id, parcel.installed)
        running_here = {persona: key for persona, key in installed.agents.items() if agents.get(key)}
        installed = replace(installed, agents=parcel.installed.agents | running_here)
        if agent.pubkey not in installed.agents.values():
            return f"Another agent here has its place in the pack {installed.pack.name}, and its equipment."
        contents = Contents(parcel.files) if parcel.files and not installed.pack.digest else None
        if contents:
            pack = await trio.to_thread.run_sync(resolve, contents)
            installed = replace(installed, pack=pack, accepted=False)
        await shelf.put(installed, contents)
    if not installed.pack.digest:
        return parcel.advice
    if installed.is_waiting:
        return f"Its skills and servers are off until `buzznode pack accept {installed.pack.id}`."
    return ""
