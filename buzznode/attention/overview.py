"""Watches and their wakes, in words for the owner."""

import shlex
from typing import Any

from buzznode.agents.runner import Runner
from buzznode.agents.wakes import Wake
from buzznode.attention.book import Watch
from buzznode.attention.delivery import delivery_of, origin_of
from buzznode.attention.objects import EventWatch, SourceWatch
from buzznode.chat import channels
from buzznode.chat.member import Member
from buzznode.nostr import kinds
from buzznode.nostr.event import encode

Json = dict[str, Any]

_KINDS = {kinds.MESSAGE: "messages", kinds.REACTION: "reactions", kinds.EDIT: "edits"}
_UNITS = ((7 * 86400, "week"), (86400, "day"), (3600, "hour"), (60, "minute"), (1, "second"))


def watch_for_owner(watch: Watch, shown: Json, member: Member) -> Json:
    """`shown` is what the agent's `watch_show` gives."""
    spec, progress = watch.spec, watch.progress
    problems = (shown.get("delivery", {}).get("reason"), shown.get("condition"), shown.get("classifier_note"))
    where = f"{_channel(member, spec.channel)}{', in a thread' * bool(spec.root)}" if spec.channel else ""
    is_halted = not spec.enabled or (
        isinstance(spec, SourceWatch) and bool(progress.completed or progress.error)
    )
    can_pause = spec.enabled and watch.status not in ("spent", "completed")
    offered = {
        "ring": watch.is_armed_timer,
        "pause": can_pause,
        "resume": is_halted and not watch.is_spent,
        "remove": True,
    }
    return dict(shown["object"]) | {
        "trigger": _trigger(watch, member),
        "destination": where or "a standalone turn",
        "delivery": shown.get("delivery"),
        "problem": " ".join(filter(None, (*problems, progress.error))),
        "last_woke_at": progress.last_woke_at,
        "output": progress.output,
        "actions": [action for action, is_offered in offered.items() if is_offered],
    }


def wake_for_owner(wake: Wake, runner: Runner) -> Json:
    return {name: getattr(wake, name) for name in ("id", "state", "channel", "root", "turn")} | {
        "watch": origin_of(wake)[0],
        "interest": wake.lane.partition("/")[2],
        "at": wake.at_ms // 1000,
        "summary": delivery_of(wake).summary,
        "reason": runner.explain(wake),
    }


def _trigger(watch: Watch, member: Member) -> str:
    spec = watch.spec
    if isinstance(spec, EventWatch):
        names = (
            ["all its channels"] if spec.channels == "all" else [_channel(member, c) for c in spec.channels]
        )
        what = ", ".join(_KINDS.get(kind, f"events of kind {kind}") for kind in spec.kinds) or "any event"
        authors = ", ".join(map(member.directory.label, spec.authors or ()))
        return f"{what} in {', '.join(names)}" + f" by {authors}" * bool(authors)
    if isinstance(spec, SourceWatch):
        if spec.provider == "attention/command":
            return f"the output of {shlex.join(spec.config['command'])}"
        return f"{spec.provider} {encode(spec.config).decode()}"
    when = f"cron {spec.cron} in {spec.timezone}" if spec.cron else _every(spec.interval_secs or 0)
    return when + f", {watch.progress.used} of {spec.max_occurrences} used" * bool(spec.max_occurrences)


def _every(seconds: int) -> str:
    size, unit = next(each for each in _UNITS if seconds % each[0] == 0)
    return f"every {unit}" if seconds == size else f"every {seconds // size} {unit}s"


def _channel(member: Member, channel_id: str) -> str:
    channel = member.community.state.channels.get(channel_id)
    if channel is None:
        return channel_id
    return channels.title(member, channel) if channel.is_dm else f"#{channel.name}"
