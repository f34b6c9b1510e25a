"""`expected_state`: a write names the state that it last read, so no conversation undoes another."""

import json
from hashlib import sha256
from typing import Any

from buzznode.errors import Coded

ABSENT = "object-v1:absent"

Json = dict[str, Any]


def with_token(shown: Json | None) -> Json:
    if shown is None:
        return {"result": "not-found", "expected_state": ABSENT, "object": None}
    canonical = json.dumps(shown, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    token = f"object-v1:{sha256(canonical.encode()).hexdigest()}"
    return {"result": "found", "expected_state": token, "object": shown}


def check_token(answer: Json, expected: str | None) -> None:
    if expected not in (None, answer["expected_state"]):
        advice = (
            f"to create it, give {ABSENT}" if answer["object"] is None else "show it again, and use that one"
        )
        raise Coded("conflict", f"`expected_state` is not the current one; {advice}")
