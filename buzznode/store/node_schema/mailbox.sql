-- Sealed mailboxes. What each correspondent has acknowledged is in letters.sql.

-- The gift wraps that need not be fetched again.
CREATE TABLE mailbox_seen (
    peer       INTEGER NOT NULL REFERENCES peers (id) ON DELETE CASCADE,
    id         TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    PRIMARY KEY (peer, id)
) STRICT, WITHOUT ROWID;

-- Parts of letters that are not yet whole.
CREATE TABLE mailbox_incoming (
    peer    INTEGER NOT NULL REFERENCES peers (id) ON DELETE CASCADE,
    member  TEXT NOT NULL,
    node    TEXT NOT NULL,
    letter  INTEGER NOT NULL,
    place   INTEGER NOT NULL,
    is_last INTEGER NOT NULL,
    part    BLOB NOT NULL,
    UNIQUE (peer, member, node, letter, place)
) STRICT;

-- Parts that the relay has yet to accept.
CREATE TABLE mailbox_outgoing (
    id     INTEGER PRIMARY KEY,
    peer   INTEGER NOT NULL REFERENCES peers (id) ON DELETE CASCADE,
    member TEXT NOT NULL,
    part   BLOB NOT NULL
) STRICT;

CREATE TABLE mailbox_correspondence (
    peer   INTEGER NOT NULL REFERENCES peers (id) ON DELETE CASCADE,
    member TEXT NOT NULL,
    node   TEXT NOT NULL,
    state  BLOB NOT NULL,  -- JSON
    PRIMARY KEY (peer, member, node)
) STRICT, WITHOUT ROWID;
