-- What the web UI keeps: who is signed in, and what the owner has not read. Secrets are stored as hashes.

CREATE TABLE sign_in_links (
    token      BLOB PRIMARY KEY,
    path       TEXT NOT NULL,  -- where it leads
    expires_at REAL NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE browser_sessions (
    cookie     BLOB PRIMARY KEY,
    page_key   BLOB NOT NULL,
    expires_at REAL NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE unread (
    community  TEXT NOT NULL,
    channel    TEXT NOT NULL,
    seq        INTEGER NOT NULL,
    thread     TEXT NOT NULL,  -- the root of a reply; '' at the top level
    is_mention INTEGER NOT NULL,
    PRIMARY KEY (community, channel, seq)
) STRICT, WITHOUT ROWID;
