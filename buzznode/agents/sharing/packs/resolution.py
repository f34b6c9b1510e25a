"""From a pack's files to what each persona gets, and what is wrong with them. Nothing here runs anything."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec.structs import replace

from buzznode.agents.sharing.definition import Definition
from buzznode.agents.sharing.files import as_json, naming
from buzznode.agents.sharing.packs import format
from buzznode.agents.sharing.packs.contents import Contents
from buzznode.agents.sharing.packs.format import Behaviour, FrontMatter, Server, Triggers, shaped
from buzznode.agents.sharing.text_rules import check_visible, tidy
from buzznode.chat.presence import check_picture
from buzznode.community.limits import MAX_NAME_CHARACTERS
from buzznode.errors import BuzzError

# An agent knows the node's own tools, which need no approval, by the server's name.
_SERVER_NAME = re.compile(r"(?!buzz(?![a-z0-9]))[a-z0-9][\w-]{0,63}", re.IGNORECASE | re.ASCII)
_SKILL_FILE = re.compile(r"skills/[^/]+/skill\.md", re.IGNORECASE)
#: Settings that only the type `local` has, and its names for them.
_LOCAL_OPTIONS = {"max_context_tokens": "context", "temperature": "temperature"}
#: How every agent replies here, whatever a pack says.
_REPLIES = {"thread_replies": True, "broadcast_replies": False}


class Skill(msgspec.Struct, frozen=True):
    name: str
    description: str
    file: str
    text: str


class Persona(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    definition: Definition
    about: str
    avatar: str | None  # a file of the pack
    local_options: dict[str, str]
    channels: list[str]
    triggers: Triggers
    skills: list[Skill]
    servers: list[Server]
    left_behind: list[str]


class Pack(msgspec.Struct, kw_only=True):
    digest: str  # of all its files; empty if they stayed on another node
    id: str = ""
    name: str = ""
    version: str = ""
    description: str = ""
    instructions: str = ""
    personas: list[Persona] = []
    files: list[str] = []
    errors: list[str] = []
    warnings: list[str] = []

    @property
    def has_equipment(self) -> bool:
        return any(persona.skills or persona.servers for persona in self.personas)


def resolve(contents: Contents) -> Pack:
    """A fault in one file does not hide those in the others."""
    return _Resolver(contents).resolve()


class _Resolver:
    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._pack = Pack(digest=contents.digest(), files=sorted(contents.files))
        self._skills: dict[str, Skill] = {}  # by folder, as `skills/name`
        self._servers: list[Server] = []

    def resolve(self) -> Pack:
        with self._reading(format.MANIFEST):
            manifest = self._manifest()
            self._shared_parts(manifest)
            self._personas(manifest)
        return self._pack

    @contextmanager
    def _reading(self, file: str) -> Iterator[None]:
        try:
            with naming(file):
                yield
        except BuzzError as error:
            self._pack.errors.append(str(error).encode(errors="backslashreplace").decode())

    def _manifest(self) -> format.Manifest:
        pack, body = self._pack, as_json(self._contents.read(format.MANIFEST))
        manifest = shaped(body, format.Manifest)
        words = (manifest.id, manifest.name, manifest.version, manifest.description or "")
        check_visible("its names and description", " ".join(map(tidy, words)))
        pack.id, pack.name, pack.version, pack.description = map(tidy, words)
        unknown = [key for key in body if key not in format.MANIFEST_KEYS]
        unknown += [
            f"defaults.{k}" for k in body.get("defaults") or () if k not in Behaviour.__struct_fields__
        ]
        pack.warnings += [f"{format.MANIFEST}: the key {key!a} is unknown" for key in unknown]
        if manifest.hooks_config:
            pack.warnings.append(f"{format.MANIFEST}: buzznode never runs a pack's hooks")
        return manifest

    def _shared_parts(self, manifest: format.Manifest) -> None:
        contents, pack = self._contents, self._pack
        if file := manifest.pack_instructions or contents.locate("instructions.md"):
            with self._reading(file):
                pack.instructions = contents.text(file)
                check_visible("the file", pack.instructions)
        if file := manifest.mcp_config or contents.locate(".mcp.json"):
            with self._reading(file):
                servers = shaped(as_json(contents.read(file)), format.ServerFile).mcp_servers
                self._servers = [_checked(replace(server, name=name)) for name, server in servers.items()]
        for file in filter(_SKILL_FILE.fullmatch, contents.files):
            with self._reading(file):
                check_visible("the file", text := contents.text(file))
                header, _ = format.split_front_matter(text, format.SkillHeader)
                check_visible("its name and description", header.name + header.description)
                self._skills[posixpath.dirname(file)] = Skill(header.name, header.description, file, text)

    def _personas(self, manifest: format.Manifest) -> None:
        parsed: list[tuple[str, FrontMatter, str, list[str]]] = []
        for file in manifest.personas:
            with self._reading(file):
                front, prompt = format.split_front_matter(self._contents.text(file), FrontMatter)
                if any(front.name == other.name for _, other, _, _ in parsed):
                    raise BuzzError(f"another persona is also named {front.name}")
                parsed.append((file, front, prompt, list(map(self._skill_folder, front.skills or ()))))
        claimed = {folder for *_, folders in parsed for folder in folders}
        for file, front, prompt, folders in parsed:
            with self._reading(file):
                skills = [skill for at, skill in self._skills.items() if at in folders or at not in claimed]
                self._pack.personas.append(self._persona(front, prompt, manifest.defaults, skills))
                if front.hooks:
                    self._pack.warnings.append(f"{file}: buzznode never runs a pack's hooks")

    def _skill_folder(self, reference: str) -> str:
        """A persona names a skill by its folder, with or without `skills/`."""
        for folder in (reference, f"skills/{reference}"):
            if file := self._contents.locate(f"{folder}/SKILL.md"):
                return posixpath.dirname(file)
        raise BuzzError(f"the pack has no skill {reference!r}")

    def _persona(
        self, front: FrontMatter, prompt: str, defaults: Behaviour | None, skills: list[Skill]
    ) -> Persona:
        def setting(*names: str) -> Any:
            values = (getattr(level, name) for level in (front, defaults or Behaviour()) for name in names)
            return next((value for value in values if value is not None), None)

        provider, colon, model = (setting("model") or "").partition(":")
        avatar = front.avatar or ""
        definition = Definition(
            name=front.display_name,
            instructions=prompt,
            runtime=front.runtime or "",
            provider=provider if colon else "",
            model=model if colon else provider,
            picture=avatar,
        ).checked()
        channels = [tidy(name).lstrip("# ") for name in setting("subscribe") or ()]
        triggers = setting("triggers", "respond_to") or Triggers()
        check_visible("its front matter", " ".join([front.description, *channels, *triggers.keywords]))
        if not all(0 < len(name) <= MAX_NAME_CHARACTERS and name.isprintable() for name in channels):
            raise BuzzError(f"a channel's name is one line of 1 to {MAX_NAME_CHARACTERS} characters")
        servers = {
            server.name: server for server in (*self._servers, *map(_checked, front.mcp_servers or ()))
        }
        for_local = [name for name in _LOCAL_OPTIONS if setting(name) is not None]
        left_behind = [f"{name} (unless its type is local)" for name in for_local]
        if any(setting(name) not in (None, usual) for name, usual in _REPLIES.items()):
            left_behind.append("its reply settings (it answers in the thread where it was asked)")
        return Persona(
            name=front.name,
            definition=definition,
            about=tidy(front.description),
            avatar=self._avatar(avatar) if avatar and "://" not in avatar else None,
            local_options={_LOCAL_OPTIONS[name]: str(setting(name)) for name in for_local},
            channels=list(dict.fromkeys(channels)),
            triggers=triggers,
            skills=skills,
            servers=list(servers.values()),
            left_behind=left_behind,
        )

    def _avatar(self, reference: str) -> str | None:
        from buzznode.store.images import without_metadata

        file = self._contents.locate(reference)
        try:
            check_picture(data := self._contents.read(reference))
            without_metadata(data)  # which decodes it
        except BuzzError as error:
            self._pack.warnings.append(f"the avatar {reference!r} is left out: {error}")
            return None
        return file


def _checked(server: Server) -> Server:
    if not _SERVER_NAME.fullmatch(server.name):
        raise BuzzError(
            f"an MCP server's name has letters, digits, - and _, and is not buzz: {server.name!a}"
        )
    for text in (server.command, *server.args, *server.env, *server.env.values()):
        check_visible(f"the MCP server {server.name}", text)
    return server
