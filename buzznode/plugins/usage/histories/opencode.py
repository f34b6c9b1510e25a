"""OpenCode keeps each reply's tokens in its database, where a subagent is a session with a parent."""

from buzznode.plugins.usage.histories.reading import History, Request, folder_from, query

_REQUESTS = """
WITH RECURSIVE family (id) AS (
    SELECT ? UNION SELECT s.id FROM session s JOIN family ON s.parent_id = family.id
)
SELECT id, time_created / 1000.0, (data ->> 'providerID') || '/' || (data ->> 'modelID'),
    data ->> '$.tokens.input', (data ->> '$.tokens.output') + (data ->> '$.tokens.reasoning'),
    data ->> '$.tokens.cache.read', data ->> '$.tokens.cache.write', data ->> 'cost'
FROM message
WHERE session_id IN family AND data ->> 'role' = 'assistant' AND data ->> '$.tokens.total' > 0
"""


def read(session: str) -> History:
    history = History()
    database = folder_from("XDG_DATA_HOME", ".local", "share") / "opencode" / "opencode.db"
    for message, at, model, *counts, cost in query(database, _REQUESTS, session):
        if None in counts:
            history.has_gaps = True
        else:
            tokens = dict(zip(("input", "output", "cache_read", "cache_write"), counts, strict=True))
            history.add(Request(id=message, at=at, model=model, cost_usd=cost, **tokens))
    return history
