"""The files of a Persona Pack, as they are written."""

import re
from typing import Annotated, Any, TypeVar

import msgspec

from buzznode.errors import BuzzError

MANIFEST = ".plugin/plugin.json"
MAX_FRONT_MATTER_BYTES = 2**20

T = TypeVar("T")
Text = Annotated[str, msgspec.Meta(min_length=1, max_length=1024)]
Keyword = Annotated[str, msgspec.Meta(min_length=1, max_length=200)]
Slug = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]{1,64}\Z")]
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)


class Triggers(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    mentions: bool = True
    keywords: Annotated[tuple[Keyword, ...], msgspec.Meta(max_length=64)] = ()
    all_messages: bool = False


class Behaviour(msgspec.Struct, kw_only=True):
    """What a pack's `defaults` and a persona may both set. `None` falls through."""

    model: str | None = None
    max_context_tokens: Annotated[int, msgspec.Meta(gt=0)] | None = None
    temperature: Annotated[float, msgspec.Meta(ge=0)] | None = None
    subscribe: Annotated[list[Text], msgspec.Meta(max_length=32)] | None = None
    triggers: Triggers | None = None
    respond_to: Triggers | None = None  # an older name for `triggers`
    thread_replies: bool | None = None
    broadcast_replies: bool | None = None


class Server(msgspec.Struct):
    command: Text
    name: str = ""
    args: list[str] = []
    env: dict[str, str] = {}


class FrontMatter(Behaviour, kw_only=True, forbid_unknown_fields=True):
    name: Slug
    display_name: Text
    description: Text
    avatar: str | None = None
    version: Any = None
    author: Any = None
    runtime: str | None = None
    skills: list[Text] | None = None
    mcp_servers: list[Server] | None = None
    hooks: dict[str, Any] | None = None


class Manifest(msgspec.Struct, kw_only=True):
    id: Text
    name: Text
    version: Text
    personas: Annotated[list[Text], msgspec.Meta(min_length=1, max_length=32)]
    description: str | None = None
    defaults: Behaviour | None = None
    pack_instructions: str | None = None
    mcp_config: str | None = None
    hooks_config: str | None = None


MANIFEST_KEYS = {*Manifest.__struct_fields__, "author", "license", "homepage", "repository", "keywords"}
MANIFEST_KEYS |= {"engines", "$schema"}


class ServerFile(msgspec.Struct, rename="camel"):
    mcp_servers: dict[str, Server] = {}


class SkillHeader(msgspec.Struct):
    name: Text
    description: Text


def shaped(data: object, shape: type[T]) -> T:
    try:
        return msgspec.convert(data, shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise BuzzError(str(error)) from None


def split_front_matter(text: str, shape: type[T]) -> tuple[T, str]:
    """The YAML between the first two `---` lines, and the rest."""
    import yaml

    if not (found := _FRONT_MATTER.match(text)):
        raise BuzzError("it must begin with YAML between two lines of ---")
    if len(found[1].encode()) > MAX_FRONT_MATTER_BYTES:
        raise BuzzError("its front matter is longer than 1 MiB")
    try:
        # With aliases, a few lines can stand for gigabytes.
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(found[1])):
            raise BuzzError("its front matter uses a YAML alias; write the value out")
        return shaped(yaml.safe_load("\n" + found[1]), shape), found[2]  # so that line numbers are the file's
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise BuzzError(f"its front matter is not YAML: {' '.join(str(error).split())}") from None
