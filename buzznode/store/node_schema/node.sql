-- The node's private state. It never travels.

CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value BLOB NOT NULL  -- JSON
) STRICT, WITHOUT ROWID;

-- Identity keys, each wrapped by the vault.
CREATE TABLE keys (
    pubkey  TEXT PRIMARY KEY,
    wrapped BLOB NOT NULL
) STRICT, WITHOUT ROWID;

-- API keys and the like, each sealed by the vault.
CREATE TABLE secrets (
    name   TEXT PRIMARY KEY,
    sealed BLOB NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE communities (
    id       TEXT NOT NULL UNIQUE,  -- the id of its founding event
    name     TEXT NOT NULL UNIQUE COLLATE NOCASE,
    founding BLOB NOT NULL          -- a copy of that event, so that even a lost file can be made again
) STRICT;

-- How far each follower has read each community's log.
CREATE TABLE positions (
    follower  TEXT NOT NULL,
    community TEXT NOT NULL,
    seq       INTEGER NOT NULL,
    PRIMARY KEY (follower, community)
) STRICT, WITHOUT ROWID;
