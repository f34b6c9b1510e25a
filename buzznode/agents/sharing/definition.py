"""The part of an agent that travels. Files, cards and the catalog all carry this and nothing more."""

import re
from typing import Any, Literal

import msgspec

from buzznode.agents.config import MAX_ABOUT_CHARACTERS, MAX_INSTRUCTION_BYTES, AgentConfig
from buzznode.agents.sharing.text_rules import check_visible, screen, tidy
from buzznode.chat.directory import MAX_NAME_CHARACTERS
from buzznode.errors import BuzzError

#: The types that a definition may choose. Any other runs a command or a script that is not in it.
PORTABLE_TYPES = ("claude", "codex", "goose", "pi", "opencode", "local")
_NAME_MODELS_BY_PROVIDER = ("pi", "opencode")  # as `provider/model`
_MAX_SETTING_CHARACTERS = 512
_PUBLIC_PICTURE = re.compile(r"https://[\w.:-]+/[^\s?#]{1,2000}", re.ASCII)
_FILE_PATH = re.compile(r"[/\\~]|\.\.?[/\\]|[A-Za-z]:[/\\]")


class Definition(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    instructions: str = ""
    runtime: str = ""
    provider: str = ""
    model: str = ""
    picture: str = ""  # an HTTPS address, which this node never fetches

    def checked(self) -> "Definition":
        """Tidied, or else `BuzzError` for text that breaks the format's rules."""
        fields = {name: tidy(value) for name, value in msgspec.structs.asdict(self).items()}
        fields["runtime"] = fields["runtime"].lower()
        fields["picture"] = self.picture if _PUBLIC_PICTURE.fullmatch(self.picture) else ""
        if not 0 < len(fields["name"]) <= MAX_NAME_CHARACTERS:
            raise BuzzError(f"the name must have 1 to {MAX_NAME_CHARACTERS} characters")
        if len(fields["instructions"].encode(errors="replace")) > MAX_INSTRUCTION_BYTES:
            raise BuzzError(f"the instructions are longer than {MAX_INSTRUCTION_BYTES // 1024} KiB")
        for name in ("name", "runtime", "provider", "model"):
            if len(fields[name]) > _MAX_SETTING_CHARACTERS or re.search("[\n\t]", fields[name]):
                raise BuzzError(f"the {name} must be one short line")
        for name, value in fields.items():
            check_visible(f"the {name}", value)
        return Definition(**fields)


class Offer(msgspec.Struct, frozen=True, kw_only=True):
    """What the owner is shown before an agent is made from it."""

    definition: Definition
    about: str = ""
    left_behind: list[str] = []


class Choices(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What the owner decides on the way in. Trust is never a file's to give."""

    name: str | None = None
    type: str | None = None
    model: str | None = None
    command: tuple[str, ...] = ()
    permissions: Literal["ask", "trusted"] = "ask"


def checked_about(text: str) -> str:
    if len(about := tidy(text)) > MAX_ABOUT_CHARACTERS:
        raise BuzzError(f"the description is longer than {MAX_ABOUT_CHARACTERS} characters")
    check_visible("the description", about)
    return about


def shareable(config: AgentConfig, picture: str) -> Definition:
    """By allowlist. Raises `BuzzError` for hidden text, or what looks like a credential."""
    runtime = config.type if config.type in PORTABLE_TYPES else ""
    provider, model = config.options.get("provider", ""), config.model
    if _FILE_PATH.match(model):  # local servers name a model by its file
        model = ""
    if runtime in _NAME_MODELS_BY_PROVIDER and "/" in model:
        provider, _, model = model.partition("/")
    definition = Definition(
        name=config.name,
        instructions=config.instructions,
        runtime=runtime,
        provider=provider if runtime else "",
        model=model if runtime else "",
        picture=picture,
    ).checked()
    for name, value in msgspec.structs.asdict(definition).items():
        screen(f"{config.name}'s {name}", value)
    return definition


def settings_for(offer: Offer, choices: Choices) -> dict[str, Any]:
    """The fields of a new agent's `AgentConfig`."""
    definition = offer.definition.checked()
    runtime, provider, model = definition.runtime, definition.provider, definition.model
    if choices.type is None and runtime not in PORTABLE_TYPES:
        problem = f"runs on {runtime!r}, which is not a type here" if runtime else "names no agent type"
        raise BuzzError(
            f"{definition.name} {problem}",
            in_terminal=f"choose one with --type ({', '.join(PORTABLE_TYPES)})",
        )
    kind = choices.type or runtime
    if runtime not in ("", kind):
        provider = model = ""  # another type has other names for its models
    if choices.model is not None:
        provider, model = "", choices.model
    if kind in _NAME_MODELS_BY_PROVIDER and provider and model:
        provider, model = "", f"{provider}/{model}"
    return {
        "name": definition.name if choices.name is None else choices.name,
        "instructions": definition.instructions,
        "about": checked_about(offer.about),
        "type": kind,
        "command": choices.command,
        "model": model,
        "options": {"provider": provider} if provider else {},
        "permissions": choices.permissions,
    }
