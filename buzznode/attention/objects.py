"""What an agent may save: the three types of watch, and the rules for them and for Interests."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from buzznode.attention.schedule import check_cron
from buzznode.errors import Coded
from buzznode.nostr.event import MAX_TIMESTAMP, encode

MAX_TEXT_BYTES = 16_384
MAX_OBJECT_BYTES = 65_535
DEBOUNCE_SECONDS = 2.0

#: What an event watch can match. Only one that names an ephemeral kind matches it.
WATCHED_KINDS = frozenset(
    {
        *(5, 7, 9, 9000, 9001, 9002, 9005, 9008, 9022, 20002, 30620, 39000, 39002, 39005),
        *range(40002, 40009),
        *(40099, 40100, 45001, 45002, 45003, 45010, 48100, 48101, 48102, 48103, 48106),
    }
)

UUID_PATTERN = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
PROVIDER_PATTERN = r"[a-z0-9][a-z0-9._-]*/[a-z0-9][a-z0-9._-]*"

_Uuid = Annotated[str, Meta(pattern=rf"^{UUID_PATTERN}\Z")]
_Hex = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
_Keys = Annotated[list[_Hex], Meta(min_length=1, max_length=100)]
_Time = Annotated[int, Meta(ge=0, le=MAX_TIMESTAMP)]
_TagValues = Annotated[list[Annotated[str, Meta(min_length=1)]], Meta(min_length=1, max_length=32)]


class Invalid(Coded):
    def __init__(self, problem: object) -> None:
        super().__init__("invalid", problem)


class _Strict(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Question(_Strict, frozen=True, kw_only=True):
    question: str
    true: str = ""
    false: str = ""
    guidance: str = ""
    threshold: Annotated[float, Meta(gt=0, lt=1)] = 0.2


class Questions(_Strict, frozen=True, kw_only=True):
    questions: Annotated[dict[str, Question], Meta(min_length=1, max_length=8)]


class _Watch(_Strict, frozen=True, kw_only=True, tag_field="type"):
    interest_id: str
    enabled: bool
    channel: _Uuid | None = None
    root: _Hex | None = None


class EventWatch(_Watch, frozen=True, kw_only=True, tag="event"):
    since: Annotated[int, Meta(ge=1, le=MAX_TIMESTAMP)]
    channels: Literal["all"] | Annotated[list[_Uuid], Meta(min_length=1, max_length=100)]
    kinds: Annotated[list[Annotated[int, Meta(ge=0, le=65535)]], Meta(max_length=100)]
    authors: _Keys | None = None
    exclude_authors: _Keys | None = None
    tags: Annotated[dict[str, _TagValues], Meta(min_length=1, max_length=16)] | None = None
    is_reply: bool | None = None
    debounce_secs: Annotated[float, Meta(ge=0, le=3600)] = DEBOUNCE_SECONDS
    name: str | None = None
    classifier: Questions | None = None


class Timer(_Watch, frozen=True, kw_only=True, tag="timer"):
    prompt: str
    interval_secs: Annotated[int, Meta(ge=60, le=31_536_000)] | None = None
    cron: str | None = None
    timezone: str | None = None
    armed_at: Annotated[int, Meta(ge=0, le=2**35)]
    max_occurrences: Annotated[int, Meta(ge=1, le=MAX_TIMESTAMP)] | None
    expires_at: _Time | None

    def has_same_cron(self, other: object) -> bool:
        return isinstance(other, Timer) and (self.cron, self.timezone) == (other.cron, other.timezone)


class SourceWatch(_Watch, frozen=True, kw_only=True, tag="source"):
    provider: Annotated[str, Meta(pattern=rf"^{PROVIDER_PATTERN}\Z")]
    config: dict[str, Any]
    name: str | None = None
    classifier: Questions | None = None

    def is_same_source(self, other: object) -> bool:
        return isinstance(other, SourceWatch) and (self.provider, self.config) == (
            other.provider,
            other.config,
        )


Spec = EventWatch | Timer | SourceWatch


def spec_from(fields: Mapping[str, Any]) -> Spec:
    """Raises `Invalid`, naming the field."""
    try:
        spec: Spec = msgspec.convert(msgspec.to_builtins(fields), Spec)
    except msgspec.ValidationError as error:
        raise Invalid(f"{error} (for a watch of type {fields.get('type')})") from None
    for field, value in msgspec.to_builtins(spec).items():
        if b"\\u0000" in encode(value).replace(b"\\\\", b""):
            raise Invalid(f"`{field}` holds a NUL character")
    if len(encode(spec)) > MAX_OBJECT_BYTES:
        raise Invalid(f"a watch holds at most {MAX_OBJECT_BYTES} bytes")
    if spec.root and not spec.channel:
        raise Invalid("`root` needs `channel`")
    if isinstance(spec, Timer):
        _check_timer(spec)
        return spec
    if spec.name is not None:
        check_text("name", spec.name, 256)
        if re.search(r"[\x00-\x1f\x7f-\x9f]", spec.name):
            raise Invalid("`name` holds a control character")
    if spec.classifier:
        _check_questions(spec.classifier.questions)
    if isinstance(spec, EventWatch):
        _check_selectors(spec)
    return spec


def check_id(text: str) -> None:
    if not re.fullmatch(r"[!-~]{1,64}", text):
        raise Invalid("`id` is 1 to 64 ASCII letters, digits or signs, with no spaces")


def check_text(field: str, text: str, limit: int = MAX_TEXT_BYTES) -> None:
    if not text.strip() or "\0" in text or len(text.encode()) > limit:
        raise Invalid(f"`{field}` must not be blank, hold NUL, or be longer than {limit} bytes")


def _check_timer(timer: Timer) -> None:
    check_text("prompt", timer.prompt)
    if (timer.interval_secs is None) == (timer.cron is None):
        raise Invalid("a timer has either `interval_secs`, or `cron` and `timezone`")
    if (timer.cron is None) != (timer.timezone is None):
        raise Invalid("`cron` and `timezone` go together; a zone is named like Europe/Paris or UTC")
    if timer.cron is not None and (problem := check_cron(timer.cron, timer.timezone or "")):
        raise Invalid(problem)


def _check_selectors(watch: EventWatch) -> None:
    if watch.authors and watch.exclude_authors:
        raise Invalid("give `authors` or `exclude_authors`, not both")
    for field in ("channels", "kinds", "authors", "exclude_authors"):
        values: Sequence[object] | None = getattr(watch, field)
        if isinstance(values, list) and len(set(values)) != len(values):
            raise Invalid(f"`{field}` names the same thing twice")
    if watch.kinds and WATCHED_KINDS.isdisjoint(watch.kinds):
        raise Invalid("`kinds` names nothing that is posted in a channel; a message is 9, a reaction 7")
    _check_tags(watch.tags or {})


def _check_tags(tags: Mapping[str, list[str]]) -> None:
    for key, wanted in tags.items():
        if not re.fullmatch("[a-gi-zA-Z]", key):
            raise Invalid(f"a key of `tags` is one letter other than h, not {key[:40]!r}")
        if any(len(value.encode()) > 1024 for value in wanted):
            raise Invalid(f"a value of `tags.{key}` is longer than 1024 bytes")
    if sum(len(value.encode()) for wanted in tags.values() for value in wanted) > MAX_TEXT_BYTES:
        raise Invalid(f"the values of `tags` hold at most {MAX_TEXT_BYTES} bytes in all")


def _check_questions(questions: Mapping[str, Question]) -> None:
    size = 0
    for name, question in questions.items():
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,31}", name) or name in ("true", "false"):
            raise Invalid(f"a name in `classifier.questions` is like needs_review, not {name[:40]!r}")
        for field, limit in (("question", 2048), ("true", 4096), ("false", 4096), ("guidance", 8192)):
            if (text := getattr(question, field)) or field == "question":
                check_text(f"classifier.questions.{name}.{field}", text, limit)
                size += len(text.encode())
    if size > MAX_TEXT_BYTES:
        raise Invalid(f"`classifier` holds at most {MAX_TEXT_BYTES} bytes of text")
