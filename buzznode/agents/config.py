"""What the owner decides about an agent, and about agents on this device."""

import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from buzznode.agents.rules import Rule, check_rules
from buzznode.chat.directory import MAX_NAME_CHARACTERS
from buzznode.errors import BuzzError

MAX_INSTRUCTION_BYTES = 64 * 1024
MAX_ABOUT_CHARACTERS = 2000
#: What a change of type resets. These mean something else, or nothing, to another type, and a command would
#: even go on running the old one.
OF_ONE_TYPE: dict[str, Any] = {"command": (), "model": "", "thinking": "", "options": {}}


class AgentConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str
    type: str
    command: tuple[str, ...] = ()
    instructions: str = ""
    about: str = ""
    workspace: str = ""  # empty: a folder of its own in the home
    permissions: Literal["ask", "trusted"] = "ask"
    model: str = ""  # empty: the device's default for the type, else the agent's own
    thinking: str = ""
    options: dict[str, str] = {}
    scope: Literal["thread", "channel"] = "thread"  # what one conversation covers
    respond_to: Literal["owner-only", "allowlist", "anyone", "nobody"] = "owner-only"
    allowlist: tuple[str, ...] = ()
    rules: tuple[Rule, ...] = ()
    mid_turn: Literal["steer", "queue", "interrupt", "owner-interrupt"] = "steer"
    daily_turns: Annotated[int, msgspec.Meta(ge=0)] = 300
    daily_usd: Annotated[float, msgspec.Meta(ge=0)] = 25.0
    stopped: bool = False

    @property
    def display_name(self) -> str:
        """Scripted answers must never pass for a model's, in any client."""
        return f"{self.name} (scripted)" if self.type == "scripted" else self.name

    def changed(self, settings: Mapping[str, Any]) -> "AgentConfig":
        return config_from(msgspec.to_builtins(self) | dict(settings))

    def check(self) -> None:
        if not self.name or self.name != self.name.strip() or len(self.name) > MAX_NAME_CHARACTERS:
            raise BuzzError(f"a name has 1 to {MAX_NAME_CHARACTERS} characters, and no space at either end")
        if self.name[0] == "@" or any(unicodedata.category(character) == "Cc" for character in self.name):
            raise BuzzError("a name cannot begin with @ or hold control characters")
        if len(self.instructions.encode(errors="replace")) > MAX_INSTRUCTION_BYTES:
            raise BuzzError(f"instructions hold at most {MAX_INSTRUCTION_BYTES // 1024} KiB")
        if len(self.about) > MAX_ABOUT_CHARACTERS:
            raise BuzzError(f"a description holds at most {MAX_ABOUT_CHARACTERS} characters")
        if self.type == "acp" and not self.command:
            raise BuzzError(
                "an agent of type acp needs the command that starts it", in_terminal="give it with --command"
            )
        check_rules(self.rules)


def config_from(settings: Mapping[str, Any]) -> AgentConfig:
    try:
        return msgspec.convert(settings, AgentConfig)
    except msgspec.ValidationError as error:
        raise BuzzError(f"invalid agent settings: {error}") from None


class TypeDefaults(msgspec.Struct, frozen=True):
    model: str = ""
    thinking: str = ""


class DeviceSettings(msgspec.Struct, frozen=True):
    hop_limit: Annotated[int, msgspec.Meta(ge=1)] = 24
    defaults: dict[str, TypeDefaults] = {}  # by type
