"""Subscription rules: which events, besides its DMs, wake an agent."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from buzznode.agents.expression import compile_filter
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.event import Event

MAX_RULES = 100
CHAT_KINDS = kinds.MESSAGES | {kinds.EDIT, kinds.REMINDER, kinds.WORKFLOW_APPROVAL}


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    channels: Literal["all"] | tuple[str, ...] = "all"
    kinds: tuple[int, ...] = ()  # empty: any chat message
    require_mention: bool = False
    filter: str | None = None
    prompt_tag: str | None = None  # how the prompt names the rule


#: What an agent with no rules of its own follows.
MENTIONS = (Rule("mention", require_mention=True),)


class _RuleFile(msgspec.Struct, forbid_unknown_fields=True):
    rules: tuple[Rule, ...] = ()


def parse_rules(text: str) -> tuple[Rule, ...]:
    """Read the `[[rules]]` tables of a TOML file."""
    import tomllib

    try:
        return msgspec.convert(tomllib.loads(text), _RuleFile).rules
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise BuzzError(f"the rules cannot be read: {error}") from None


def check_rules(rules: Sequence[Rule]) -> None:
    names = [rule.name.strip() for rule in rules]
    if len(rules) > MAX_RULES or not all(names) or len(set(names)) < len(names):
        raise BuzzError(f"an agent has at most {MAX_RULES} rules, each with a name of its own")
    for rule in rules:
        try:
            compile_filter(rule.filter or "true")
        except BuzzError as error:
            raise BuzzError(f"in the filter of rule {rule.name!r}: {error}") from None


def first_match(rules: Sequence[Rule], event: Event, channel: str, *, mentioned: bool) -> Rule | None:
    """A filter that fails, as by dividing by zero, rejects the event without trying later rules."""
    variables = {"content": event.content, "author": event.pubkey, "channel_id": channel}
    for rule in rules:
        if (
            event.kind in (rule.kinds or CHAT_KINDS)
            and (mentioned or not rule.require_mention)
            and (rule.channels == "all" or channel in rule.channels)
        ):
            try:
                if not rule.filter or compile_filter(rule.filter)(
                    variables | {"kind": event.kind, "timestamp": event.created_at}
                ):
                    return rule
            except (ArithmeticError, ValueError):
                return None
    return None
