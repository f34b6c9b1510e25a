-- Those with whom this node keeps a community in step.
CREATE TABLE peers (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    community TEXT NOT NULL,
    kind      TEXT NOT NULL,     -- node, mailbox, plain or hosted
    url       TEXT NOT NULL,
    options   BLOB NOT NULL,     -- JSON, whose shape is the kind's
    paused    INTEGER NOT NULL DEFAULT 0,
    synced_at INTEGER,           -- when it was last seen to be in step
    problem   TEXT NOT NULL DEFAULT '',
    UNIQUE (community, kind, url)
) STRICT;

-- Where a paged reading of a relay without NIP-77 was cut, so that the next connection goes on from there.
CREATE TABLE scans (
    peer  INTEGER NOT NULL REFERENCES peers (id) ON DELETE CASCADE,
    name  TEXT NOT NULL,
    until INTEGER NOT NULL,
    PRIMARY KEY (peer, name)
) STRICT, WITHOUT ROWID;
