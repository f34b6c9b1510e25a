-- What each agent attends to, in each community. It is this device's own.

CREATE TABLE interests (
    agent        TEXT NOT NULL,
    community    TEXT NOT NULL,
    id           TEXT NOT NULL,
    instructions TEXT NOT NULL,
    PRIMARY KEY (agent, community, id)
) STRICT;

CREATE TABLE watches (
    agent     TEXT NOT NULL,
    community TEXT NOT NULL,
    id        TEXT NOT NULL,
    revision  TEXT NOT NULL UNIQUE,  -- new at every edit, which voids what the last one had queued
    spec      BLOB NOT NULL,
    progress  BLOB NOT NULL,
    PRIMARY KEY (agent, community, id)
) STRICT;

-- The agents whose owner has switched Attention on.
CREATE TABLE attentive_agents (
    agent TEXT PRIMARY KEY
) STRICT, WITHOUT ROWID;

-- Calls that were refused because Attention was off, for the owner to enable and retry.
CREATE TABLE attention_offers (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    agent        TEXT NOT NULL,
    community    TEXT NOT NULL,
    channel      TEXT,
    root         TEXT,
    at           REAL NOT NULL,
    conversation TEXT NOT NULL UNIQUE
) STRICT;
