"""Keeping a conversation within the model's context window."""

from typing import Any

import msgspec

from buzznode.harness.wire import Json

BYTES_PER_TOKEN = 3  # on the safe side for prose and code
MIN_KEPT_CHARS = 200

_CUT = "\n[part left out to fit the context]\n"


def tokens(value: Any) -> int:
    return len(msgspec.json.encode(value)) // BYTES_PER_TOKEN + 1


def fit(history: list[Json], room: int) -> list[Json]:
    """The most of `history` that fits in `room` tokens, with no tool call parted from its result.

    Old turns go first, whole. Then the last turn loses its oldest steps, and then the middle of its
    longest texts.
    """
    sizes = [tokens(message) for message in history]
    turns = [index for index, message in enumerate(history) if message["role"] == "user"] or [0]
    start = next((index for index in turns if sum(sizes[index:]) <= room), None)
    if start is not None:
        return history[start:]
    prompt = turns[-1]
    steps = [index for index in range(prompt + 1, len(history)) if history[index]["role"] == "assistant"]
    last = steps[-1] if steps else len(history)
    start = next((index for index in steps if sizes[prompt] + sum(sizes[index:]) <= room), last)
    kept = [dict(message) for message in history[prompt : prompt + 1] + history[start:]]
    while tokens(kept) > room and kept:
        longest = max(kept, key=lambda message: len(message["content"]))
        text = longest["content"]
        if len(text) <= MIN_KEPT_CHARS:
            break
        end = len(text) // 3
        longest["content"] = text[:end] + _CUT + text[-end:]
    return kept
