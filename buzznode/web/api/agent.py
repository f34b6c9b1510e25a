"""The owner's agents: adding and changing them, their activity, and their conversations."""

from typing import Any, Literal

import msgspec

from buzznode.agents.config import DeviceSettings, TypeDefaults, config_from
from buzznode.agents.places import place_of
from buzznode.agents.registry import Agent
from buzznode.agents.rules import parse_rules
from buzznode.chat import channels
from buzznode.chat.member import Member
from buzznode.community.state import Channel
from buzznode.errors import BuzzError
from buzznode.nostr.nip19 import npub
from buzznode.web.api import Call, operation


def name_of(call: Call, pubkey: str) -> str:
    agent = call.node.runner.agents.get(pubkey)
    return agent.config.display_name if agent else "a deleted agent"


def as_member(call: Call, reference: str) -> Member:
    """One of the owner's agents, acting in the selected community."""
    agents = call.node.runner.agents
    found = agents.find(reference)
    if call.community.id not in found.communities:
        raise BuzzError(f"{found.config.name} is not in {call.community.name}")
    return agents.member(found, call.community)


def describe(call: Call, agent: Agent) -> dict[str, Any]:
    runner, community, config = call.node.runner, call.community, agent.config
    kind = runner.launcher.types.get(config.type)
    is_working = any(turn.agent.pubkey == agent.pubkey for turn in runner.lanes.turns.values())
    if agent.deleting or community.id in agent.leaving:
        status = "deleting" if agent.deleting else "leaving"
    elif community.id not in agent.communities or not runner.agents.runs_here(agent, community):
        status = "elsewhere"
    else:
        status = "stopped" if config.stopped else "working" if is_working else "idle"
    return msgspec.structs.asdict(config) | {
        "pubkey": agent.pubkey,
        "npub": npub(agent.pubkey),
        "display_name": config.display_name,
        "status": status,
        "workspace": str(runner.folders.own_workspace(agent)),
        "enforced": bool(kind and kind.asks),  # whether it is known to ask before it acts
        "channels": [channels.title(call.me, c) for c in call.me.channels() if agent.pubkey in c.members],
        "communities": [each.name for each in call.node.communities if each.id in agent.communities],
        "archived": agent.pubkey in community.state.archived,
        "today": runner.budgets.spending(agent.pubkey),
    }


@operation
async def list_(call: Call) -> list[dict[str, Any]]:
    return [
        describe(call, agent)
        for agent in call.node.runner.agents
        if call.community.id in agent.communities or agent.deleting
    ]


@operation
async def show(call: Call, agent: str) -> dict[str, Any]:
    return describe(call, call.node.runner.agents.find(agent))


@operation
async def add(
    call: Call, settings: dict[str, Any], channels_to_join: list[str] | None = None, api_key: str = ""
) -> dict[str, Any]:
    """`settings` are fields of `AgentConfig`. With no channels named, it joins `general` if there is one."""
    joining = channels_for(call, channels_to_join)
    agent = await call.node.runner.agents.create(
        call.community, config_from(_resolved(call, settings)), api_key=api_key
    )
    for channel in joining:
        await channels.add_member(call.me, channel, agent.pubkey)
    return describe(call, agent)


def channels_for(call: Call, names: list[str] | None) -> list[Channel]:
    """Those that an arriving agent joins."""
    if names is None:
        return [c for c in call.me.channels() if c.name == "general" and c.is_open and not c.archived][:1]
    joining = list(map(call.me.channel, names))
    if archived := [channel.name for channel in joining if channel.archived]:
        raise BuzzError(f"the channel {archived[0]} is archived")
    return joining


@operation
async def edit(
    call: Call, agent: str, settings: dict[str, Any], api_key: str | None = None
) -> dict[str, Any]:
    """`options` are merged into the saved ones, and an empty value removes one."""
    agents = call.node.runner.agents
    found = agents.find(agent)
    if isinstance(settings.get("options"), dict):
        settings["options"] = {k: v for k, v in (found.config.options | settings["options"]).items() if v}
    return describe(call, await agents.edit(found.pubkey, _resolved(call, settings), api_key=api_key))


@operation
async def allow(call: Call, agent: str, member: str, allowed: bool = True) -> None:
    """Let someone else address an agent, or no longer."""
    agents, pubkey = call.node.runner.agents, call.me.directory.find(member)
    found = agents.find(agent)
    allowlist = [key for key in found.config.allowlist if key != pubkey] + [pubkey] * allowed
    widens = allowed and found.config.respond_to == "owner-only"
    await agents.edit(
        found.pubkey, {"allowlist": allowlist} | ({"respond_to": "allowlist"} if widens else {})
    )


def _resolved(call: Call, settings: dict[str, Any]) -> dict[str, Any]:
    """Rules may come as the text of a TOML file, naming channels as people do."""
    if not isinstance(settings.get("rules"), str):
        return settings
    rules = [
        rule
        if rule.channels == "all"
        else msgspec.structs.replace(rule, channels=tuple(call.me.channel(name).id for name in rule.channels))
        for rule in parse_rules(settings["rules"])
    ]
    return settings | {"rules": msgspec.to_builtins(rules)}


@operation
async def control(
    call: Call,
    agent: str,
    action: Literal["interrupt", "compact", "new"],
    channel: str | None = None,
    thread: str | None = None,
) -> None:
    runner, community = call.node.runner, call.community
    found = runner.agents.find(agent)
    channel_id = call.me.channel(channel).id if channel else None
    if thread:
        channel_id = channel_id or call.me.event(thread).channel
    root = call.me.thread_in(channel_id or "", thread) if thread else None
    place = place_of(found, community, channel_id, root, "")
    if action == "interrupt":
        if not runner.controls.interrupt(found, channel_id, place.conversation if thread else None):
            raise BuzzError(f"{found.config.name} is not working{' there' * bool(channel_id)}")
    elif channel_id is None:
        raise BuzzError("name the conversation with a channel or a thread")
    else:
        await (runner.controls.compact if action == "compact" else runner.controls.renew)(
            found, community, place
        )


@operation
async def turns(call: Call, agent: str, limit: int = 20) -> object:
    runner = call.node.runner
    return runner.activity.turns(runner.agents.find(agent).pubkey, limit=limit)


@operation
async def transcript(call: Call, turn: int) -> dict[str, Any]:
    found = call.node.runner.activity.transcript(turn)
    if found is None:
        raise BuzzError(f"there is no turn {turn}")
    return {"turn": found.record, "items": found.items}


@operation
async def device(
    call: Call,
    hop_limit: int | None = None,
    type: str | None = None,
    model: str | None = None,
    thinking: str | None = None,
) -> DeviceSettings:
    """Change the hop limit or a type's defaults, and return all the device's settings."""
    runner = call.node.runner
    settings = runner.agents.device
    if hop_limit is not None and hop_limit < 1:
        raise BuzzError("the hop limit is at least 1")
    defaults = dict(settings.defaults)
    if model is not None or thinking is not None:
        if type is None or type not in runner.launcher.types:
            raise BuzzError(f"name the type that the default is for: {', '.join(runner.launcher.types)}")
        before = defaults.get(type, TypeDefaults())
        defaults[type] = TypeDefaults(
            before.model if model is None else model, before.thinking if thinking is None else thinking
        )
    if (changed := DeviceSettings(hop_limit or settings.hop_limit, defaults)) != settings:
        await runner.agents.set_device(changed)
    return changed
