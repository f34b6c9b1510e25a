"""Claude Code keeps a transcript for each session, and one for each subagent in a folder beside it."""

import glob
from datetime import datetime

import msgspec

from buzznode.plugins.usage.histories.reading import Count, History, Request, Unreadable, folder_from


class _Cache(msgspec.Struct):
    ephemeral_1h_input_tokens: Count = 0


class _Usage(msgspec.Struct):
    input_tokens: Count
    output_tokens: Count
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: _Cache | None = None


class _Message(msgspec.Struct):
    id: str = ""
    model: str | None = None
    usage: _Usage | None = None


class _Line(msgspec.Struct):
    type: str = ""
    timestamp: datetime | None = None
    message: _Message | None = None


def read(session: str) -> History:
    projects = folder_from("CLAUDE_CONFIG_DIR", ".claude") / "projects"
    transcript = next(projects.glob(f"*/{glob.escape(session)}.jsonl"), None)
    if transcript is None:
        raise Unreadable
    history = History()
    for file in (transcript, *transcript.with_suffix("").glob("subagents/**/*.jsonl")):
        for line in history.lines(file, b'"input_tokens"', _Line):
            message = line.message
            if line.type != "assistant" or not (line.timestamp and message and message.usage):
                continue
            if message.model != "<synthetic>":  # an error that Claude Code wrote itself
                history.add(_request(message, message.usage, line.timestamp))
    return history


def _request(message: _Message, usage: _Usage, at: datetime) -> Request:
    return Request(
        id=message.id,
        at=at.timestamp(),
        model=message.model,
        input=usage.input_tokens,
        output=usage.output_tokens,
        cache_read=usage.cache_read_input_tokens or 0,
        cache_write=usage.cache_creation_input_tokens or 0,
        cache_write_1h=(usage.cache_creation or _Cache()).ephemeral_1h_input_tokens,
    )
