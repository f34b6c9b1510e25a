"""goose keeps a ledger of requests in its database, where a subagent is a session with a parent."""

import os
import sys
from pathlib import Path

from buzznode.plugins.usage.histories.reading import History, Request, folder_from, query

_REQUESTS = """
WITH RECURSIVE family (id) AS (
    SELECT ? UNION SELECT s.id FROM sessions s JOIN family ON s.parent_session_id = family.id
)
SELECT id, created_timestamp, model, input_tokens, output_tokens,
    coalesce(cache_read_tokens, 0), coalesce(cache_write_tokens, 0), cost
FROM usage_ledger WHERE session_id IN family
"""


def read(session: str) -> History:
    history = History()
    rows = query(_data_folder() / "sessions" / "sessions.db", _REQUESTS, session)
    for number, at, model, prompt, output, cache_read, cache_write, cost in rows:
        if prompt is None or output is None:
            history.has_gaps = True
            continue
        request = Request(
            id=f"{number}@{at}",  # numbers and session ids both start over in a new database
            at=at,
            model=model,
            input=max(0, prompt - cache_read - cache_write),
            output=output,
            cache_read=cache_read,
            cache_write=cache_write,
            cost_usd=cost,
        )
        history.add(request)
    return history


def _data_folder() -> Path:
    if root := os.environ.get("GOOSE_PATH_ROOT"):
        return Path(root, "data")
    if sys.platform == "win32":
        return folder_from("APPDATA", "AppData", "Roaming") / "Block" / "goose" / "data"
    return folder_from("XDG_DATA_HOME", ".local", "share") / "goose"
