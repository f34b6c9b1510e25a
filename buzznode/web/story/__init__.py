"""The scripted pair and what they are asked. The demo and the first run both play it."""

import hashlib
import tomllib
from pathlib import Path
from typing import Any

import msgspec

from buzznode.web.api import Call, perform


class Player(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    rules: list[dict[str, Any]]
    about: str = ""


class Story(msgspec.Struct, forbid_unknown_fields=True):
    requests: list[str]
    agents: list[Player]


def default_story(*, pauses: bool) -> Story:
    text = Path(__file__).with_name("story.toml").read_text(encoding="utf-8")
    story = msgspec.convert(tomllib.loads(text), Story)
    for rule in () if pauses else (rule for player in story.agents for rule in player.rules):
        rule["steps"] = [step for step in rule["steps"] if "pause" not in step]
    return story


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
    await perform(call, "agent.add", {"settings": settings, "channels_to_join": channels})
