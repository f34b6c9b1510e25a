"""Scripted agents and what they are asked. The demo and the first run both play a story."""

import hashlib
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from buzznode.errors import BuzzError
from buzznode.web.api import Call, perform

DEFAULT_STORY = Path(__file__).with_name("story.toml")
MAX_STORY_BYTES = 1 << 20


class Rule(msgspec.Struct, forbid_unknown_fields=True):
    when: str
    steps: list[dict[str, Any]]
    denied: list[dict[str, Any]] = []


class Player(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    rules: list[Rule]
    about: str = ""
    attention: bool = False


class Scene(msgspec.Struct, forbid_unknown_fields=True):
    """Its parts happen in the order in which they stand here."""

    caption: str = ""
    link: Literal["on", "off"] | None = None
    you: str = ""
    teammate: str = ""
    ring: dict[str, str] = {}  # agent -> the id of a timer that is to fall due now

    @property
    def needs_pair(self) -> bool:
        return bool(self.link or self.teammate)


class Story(msgspec.Struct, forbid_unknown_fields=True):
    scenes: Annotated[list[Scene], msgspec.Meta(min_length=1)]
    agents: list[Player]


def read_story(file: Path, *, pauses: bool) -> Story:
    try:
        if file.stat().st_size > MAX_STORY_BYTES:
            raise ValueError(f"it is larger than {MAX_STORY_BYTES >> 20} MiB")
        story = msgspec.convert(tomllib.loads(file.read_text(encoding="utf-8-sig")), Story)
    except (OSError, ValueError, RecursionError) as error:
        raise BuzzError(f"cannot play {file}, which must be a story in UTF-8 TOML: {error}") from None
    for rule in () if pauses else (rule for player in story.agents for rule in player.rules):
        rule.steps = [step for step in rule.steps if "pause" not in step]
    return story


def default_story(*, pauses: bool) -> Story:
    return read_story(DEFAULT_STORY, pauses=pauses)


async def add_player(call: Call, player: Player, channels: list[str] | None = None) -> None:
    rules = msgspec.json.encode(player.rules)
    script = call.node.home.path / f"script-{hashlib.sha256(rules).hexdigest()[:16]}.json"
    script.write_bytes(rules)
    settings = {
        "name": player.name,
        "type": "scripted",
        "about": player.about,
        "options": {"script": str(script)},
    }
    added = await perform(call, "agent.add", {"settings": settings, "channels_to_join": channels})
    if player.attention:
        await perform(call, "attention.switch", {"agent": added["pubkey"], "on": True})
