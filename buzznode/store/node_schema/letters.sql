-- Letters: batches for one member's node, by a route that may lose, repeat or reorder them.

-- Those not yet acknowledged, each with where it would bring its recipient.
CREATE TABLE letters (
    serial    INTEGER PRIMARY KEY AUTOINCREMENT,
    community TEXT NOT NULL,
    route     TEXT NOT NULL,
    member    TEXT NOT NULL,
    node      TEXT NOT NULL,  -- '' if none of theirs had been heard from
    mark      BLOB NOT NULL
) STRICT;
CREATE INDEX letters_by_recipient ON letters (community, route, member, node);

CREATE TABLE correspondents (
    community    TEXT NOT NULL,
    route        TEXT NOT NULL,
    member       TEXT NOT NULL,
    node         TEXT NOT NULL,
    heard_at     INTEGER NOT NULL,            -- when a letter from there was last new here
    received     INTEGER NOT NULL DEFAULT 0,  -- the serial of theirs up to which this node has everything
    acknowledged INTEGER NOT NULL DEFAULT 0,  -- the serial of ours up to which they have
    mark         BLOB,                        -- where that brought them
    PRIMARY KEY (community, route, member, node)
) STRICT, WITHOUT ROWID;
