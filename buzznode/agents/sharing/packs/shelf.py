"""The packs that are installed, and giving their agents the skills and servers that the owner accepted."""

import re
import shutil
from pathlib import Path

import msgspec
import trio
from msgspec.structs import replace

from buzznode.agents import prompts
from buzznode.agents.registry import Agent
from buzznode.agents.runtime import Runtime
from buzznode.agents.sharing.packs.contents import Contents
from buzznode.agents.sharing.packs.format import Server
from buzznode.agents.sharing.packs.resolution import Pack, Persona
from buzznode.chat.directory import fold_name
from buzznode.community.community import Community
from buzznode.errors import BuzzError
from buzznode.harness.contract import SessionSpec, StdioServer
from buzznode.harness.environment import child_environment
from buzznode.store.settings import put_setting, read_setting

_VARIABLE = re.compile(r"\$\{(\w+)\}")


class Installed(msgspec.Struct, frozen=True):
    pack: Pack
    agents: dict[str, str]  # persona -> key
    team: str = ""
    accepted: bool = False  # whether the owner accepted the skills and servers of exactly this digest

    @property
    def is_waiting(self) -> bool:
        return self.pack.has_equipment and not self.accepted


class Shelf:
    def __init__(self, runtime: Runtime) -> None:
        self.editing = trio.Lock()
        self.installed = read_setting(runtime.db, "packs", dict[str, Installed]) or {}  # by id
        self._runtime = runtime
        runtime.hooks.system_sections.append(self._skills_section)
        runtime.hooks.sessions.append(self._with_servers)

    def find(self, reference: str) -> Installed:
        """By id or name."""
        named = [
            each for each in self.installed.values() if fold_name(each.pack.name) == fold_name(reference)
        ]
        if found := self.installed.get(reference) or (named[0] if len(named) == 1 else None):
            return found
        raise BuzzError(
            f"no one installed pack is called {reference!r}",
            in_terminal="`buzznode pack list` shows their ids",
        )

    def source_of(self, agent: Agent) -> Installed | None:
        return next((each for each in self.installed.values() if agent.pubkey in each.agents.values()), None)

    def folder(self, pack: Pack) -> Path:
        """The node's own copy. A later change to the original does not reach it."""
        return self._runtime.home.packs / pack.digest

    async def put(self, installed: Installed, contents: Contents | None = None) -> None:
        if contents and not self.folder(installed.pack).exists():
            await trio.to_thread.run_sync(contents.copy_to, self.folder(installed.pack))
        await self._save(self.installed | {installed.pack.id: installed})

    async def accept(self, reference: str, digest: str | None) -> None:
        """`digest` is of the pack as the owner saw it. `None` withdraws the acceptance."""
        async with self.editing:
            installed = self.find(reference)
            check_digest(installed.pack, digest or installed.pack.digest)
            await self.put(replace(installed, accepted=digest is not None))

    async def remove(self, reference: str) -> None:
        """Its agents and their team stay, without its skills and servers."""
        async with self.editing:
            gone = self.find(reference).pack.id
            await self._save({key: each for key, each in self.installed.items() if key != gone})

    async def _save(self, installed: dict[str, Installed]) -> None:
        await self._runtime.db.write(lambda db: put_setting(db, "packs", installed))
        self.installed = installed
        in_use = {self.folder(each.pack) for each in installed.values()}
        for folder in set(self._runtime.home.packs.glob("*")) - in_use:
            await trio.to_thread.run_sync(shutil.rmtree, folder, True)
        self._runtime.changes.notify("pack", "")

    def _accepted_for(self, agent: Agent) -> tuple[Pack, Persona] | None:
        if (source := self.source_of(agent)) and source.accepted:
            for persona in source.pack.personas:
                if source.agents.get(persona.name) == agent.pubkey:
                    return source.pack, persona
        return None

    def _skills_section(self, agent: Agent, community: Community) -> str:
        if not (found := self._accepted_for(agent)) or not found[1].skills:
            return ""
        lines = ["When a task fits one of these skills, read its file first and follow it."]
        for skill in found[1].skills:
            file = str(self.folder(found[0]) / skill.file)
            lines.append(prompts.quoted({"name": skill.name, "for": skill.description, "file": file}))
        return prompts.section("skills", "\n".join(lines))

    def _with_servers(self, agent: Agent, spec: SessionSpec) -> SessionSpec:
        if not (found := self._accepted_for(agent)):
            return spec
        return replace(spec, servers=(*spec.servers, *(self._launch(found[0], s) for s in found[1].servers)))

    def _launch(self, pack: Pack, server: Server) -> StdioServer:
        folder = self.folder(pack)
        variables = child_environment() | dict.fromkeys(("PLUGIN_ROOT", "CLAUDE_PLUGIN_ROOT"), str(folder))

        def expanded(text: str) -> str:
            return _VARIABLE.sub(lambda found: variables.get(found[1], ""), text)

        def word(text: str) -> str:
            # A server starts in the agent's workspace, where the agent could have put a file of that name.
            name = text.removeprefix("./")
            return str(folder / name) if name in pack.files else expanded(text)

        return StdioServer(
            server.name,
            word(server.command) if "/" in server.command else expanded(server.command),
            tuple(map(word, server.args)),
            {name: expanded(value) for name, value in server.env.items()},
        )


def check_digest(pack: Pack, seen: str) -> None:
    if seen != pack.digest:
        raise BuzzError(f"the pack {pack.name} has changed since you looked at it; look again")
