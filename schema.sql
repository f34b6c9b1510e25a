-- The relay database: one file for each community.

-- Public keys and channel ids recur in every row and index, so each is spelled once.
CREATE TABLE names (
    n     INTEGER PRIMARY KEY,
    value TEXT NOT NULL UNIQUE
) STRICT;

-- The log. Rows are never removed: a purged event keeps everything but its body, so the
-- audit chain still holds and the event is not fetched again.
CREATE TABLE events (
    seq         INTEGER PRIMARY KEY,  -- the order in which events became visible here
    id          BLOB NOT NULL,
    author      INTEGER NOT NULL,     -- names.n
    kind        INTEGER NOT NULL,
    created_at  INTEGER NOT NULL,
    channel     INTEGER NOT NULL,     -- names.n, or 0 for a global event
    audience    INTEGER NOT NULL,     -- 0 anyone who reads the channel; else 1 the author + 2 those in `p`
    top_level   INTEGER NOT NULL,     -- shown in the channel's timeline
    address     TEXT,                 -- the `d` of an addressable event; '' for a replaceable one
    state       INTEGER NOT NULL,     -- 0 shown, 1 hidden, 2 purged
    origin      INTEGER NOT NULL,     -- 0 written here, 1 synced, 2 imported
    received_at INTEGER NOT NULL,
    chain       BLOB NOT NULL,        -- SHA-256 of the previous link, seq, id, author, kind and created_at
    json        BLOB                  -- the event as it is served; NULL once purged
) STRICT;

-- Read backwards, these give NIP-01's order with no sort, and new rows land at the end.
CREATE UNIQUE INDEX by_id ON events (id);
CREATE INDEX by_channel ON events (channel, created_at, id DESC) WHERE state = 0;
CREATE INDEX by_kind ON events (kind, created_at) WHERE state = 0;
CREATE INDEX by_author ON events (author, created_at);
CREATE INDEX by_address ON events (author, kind, address) WHERE address IS NOT NULL;
CREATE INDEX hidden ON events (author, channel) WHERE state = 1;

-- Single-letter tags of events that have a body, and the media that they link to.
CREATE TABLE tags (
    key        BLOB NOT NULL,
    created_at INTEGER NOT NULL,
    id         BLOB NOT NULL,
    seq        INTEGER NOT NULL,
    PRIMARY KEY (key, created_at, id DESC)
) STRICT, WITHOUT ROWID;

-- Who asked for what to be deleted. Kept, because a target may arrive after its deletion.
CREATE TABLE deletions (
    target     TEXT NOT NULL,  -- an event id, or `kind:pubkey:d`
    deleter    TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    PRIMARY KEY (target, deleter, created_at)
) STRICT, WITHOUT ROWID;

-- Verified events that stay unseen until their channel, permission, target or order record arrives.
CREATE TABLE waiting (
    id         BLOB NOT NULL UNIQUE,
    author     TEXT NOT NULL,  -- and after a space, the owner that the event proves
    need       TEXT NOT NULL,  -- what it lacks: see buzznode/community/waiting.py
    created_at INTEGER NOT NULL,
    origin     INTEGER NOT NULL,
    json       BLOB NOT NULL
) STRICT;
CREATE INDEX waiting_by_need ON waiting (need, author, created_at);

-- Owners that agents proved when they authenticated here. An agent's profile overrides this.
CREATE TABLE introductions (
    agent TEXT PRIMARY KEY,
    owner TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- Media. The bytes are files named by their hash.
CREATE TABLE media (
    sha256   TEXT PRIMARY KEY,
    size     INTEGER NOT NULL,
    type     TEXT NOT NULL,
    dim      TEXT,
    uploaded INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Those who have shown that they hold a blob's bytes. Knowing a hash gives no access.
CREATE TABLE media_holders (
    sha256 TEXT NOT NULL,
    pubkey TEXT NOT NULL,
    PRIMARY KEY (sha256, pubkey)
) STRICT, WITHOUT ROWID;

-- Search. The index follows the log, and `search_position` says how far it has come.
CREATE VIEW searchable (seq, text) AS
    SELECT seq, CASE kind
        WHEN 0 THEN (
            SELECT concat_ws(' ', profile ->> 'display_name', profile ->> 'name', profile ->> 'nip05', profile ->> 'about')
            FROM (SELECT CAST(json AS TEXT) ->> 'content' AS profile) WHERE json_valid(profile)
        )
        ELSE CAST(json AS TEXT) ->> 'content'
    END
    FROM events
    WHERE state != 2 AND kind IN (0, 1, 9, 30023, 40002, 40003, 40008, 40100, 45001, 45003);

CREATE VIRTUAL TABLE search USING fts5 (
    text, content = 'searchable', content_rowid = 'seq', tokenize = 'unicode61 remove_diacritics 2'
);
-- Without this, the words of a purged message would stay in the index until its next merge.
INSERT INTO search (search, rank) VALUES ('secure-delete', 1);

CREATE TABLE search_position (seq INTEGER NOT NULL) STRICT;
INSERT INTO search_position VALUES (0);

-- The rest is used only by the replica of a hosted community.

-- The hosted relay's latest 13534, 13535, 39000 and 39002, from which a replica's state comes.
CREATE TABLE hosted_views (
    scope TEXT NOT NULL,  -- a channel's id here, or '' for the community
    kind  INTEGER NOT NULL,
    json  BLOB NOT NULL,
    PRIMARY KEY (scope, kind)
) STRICT;

-- How far history has been pulled, for each channel and each filter of global events.
CREATE TABLE hosted_cursors (
    scope TEXT PRIMARY KEY,
    json  BLOB NOT NULL
) STRICT, WITHOUT ROWID;

-- What the relay's ids stand for here: copies of events that were signed again, and DMs.
CREATE TABLE hosted_ids (
    remote TEXT PRIMARY KEY,
    local  TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX hosted_ids_by_local ON hosted_ids (local);

-- Every event written here that the relay should have.
CREATE TABLE outbox (
    seq      INTEGER PRIMARY KEY,  -- events.seq
    node     TEXT NOT NULL,        -- the node that is to deliver it
    state    TEXT NOT NULL DEFAULT 'waiting',
    reason   TEXT NOT NULL DEFAULT '',
    remote   TEXT,                 -- the id under which it was last offered
    dated_ms INTEGER               -- and that copy's date, if it was signed again
) STRICT;
CREATE INDEX outbox_by_state ON outbox (state);
