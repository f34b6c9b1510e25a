"""Codex keeps a rollout for each thread, in a folder for each day. A subagent's names its root session."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from buzznode.plugins.usage.histories.reading import Count, History, Request, Unreadable, folder_from


class _Usage(msgspec.Struct):
    input_tokens: Count  # cached ones included
    output_tokens: Count  # reasoning included
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0


class _Payload(msgspec.Struct):
    session_id: str = ""
    response_id: str = ""
    model: str | None = None
    usage: _Usage | None = None


class _Line(msgspec.Struct):
    timestamp: datetime
    type: str
    payload: _Payload


def read(session: str) -> History:
    rollouts = list((folder_from("CODEX_HOME", ".codex") / "sessions").glob("*/*/*/rollout-*.jsonl"))
    own = next((file for file in rollouts if file.stem.endswith(session)), None)
    if own is None:
        raise Unreadable
    history = History()
    for file in rollouts:
        if file == own or (file.parent >= own.parent and _belongs(file, session)):
            for line in history.lines(file, b'"token_usage_record"', _Line):
                if line.type == "token_usage_record" and line.payload.usage:
                    history.add(_request(line, line.payload.usage))
    return history


def _belongs(file: Path, session: str) -> bool:
    with suppress(OSError, ValueError), file.open("rb") as lines:
        return msgspec.json.decode(lines.readline(), type=_Line).payload.session_id == session
    return False


def _request(line: _Line, usage: _Usage) -> Request:
    return Request(
        id=line.payload.response_id or line.timestamp.isoformat(),
        at=line.timestamp.timestamp(),
        model=line.payload.model,
        input=max(0, usage.input_tokens - usage.cached_input_tokens - usage.cache_write_input_tokens),
        output=usage.output_tokens,
        cache_read=usage.cached_input_tokens,
        cache_write=usage.cache_write_input_tokens,
    )
