-- The owner's agents, and the record of what woke them and what they did.

CREATE TABLE agents (
    pubkey TEXT PRIMARY KEY,
    json   BLOB NOT NULL
) STRICT;

CREATE TABLE wakes (
    id        INTEGER PRIMARY KEY,
    agent     TEXT NOT NULL,
    community TEXT NOT NULL,
    cause     TEXT NOT NULL,     -- the mention's id, or a local anchor's
    is_open   INTEGER NOT NULL,  -- still to run, running, or waiting for the owner
    json      BLOB NOT NULL,
    UNIQUE (cause, agent, community)  -- what makes a mention wake an agent once
) STRICT;
CREATE INDEX open_wakes ON wakes (id) WHERE is_open;
CREATE INDEX wakes_by_agent ON wakes (agent);

CREATE TABLE conversations (
    key   TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    json  BLOB NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE turns (
    id         INTEGER PRIMARY KEY,
    agent      TEXT NOT NULL,
    started_at REAL NOT NULL,
    json       BLOB NOT NULL
) STRICT;
CREATE INDEX turns_by_agent ON turns (agent, started_at);

CREATE TABLE transcripts (
    turn     INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    position INTEGER NOT NULL,
    json     BLOB NOT NULL,
    UNIQUE (turn, position)
) STRICT;

CREATE TABLE approvals (
    id      INTEGER PRIMARY KEY,
    is_open INTEGER NOT NULL,
    json    BLOB NOT NULL
) STRICT;
CREATE INDEX open_approvals ON approvals (id) WHERE is_open;

-- What the owner has said to allow always.
CREATE TABLE approval_rules (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    agent  TEXT NOT NULL,
    folder TEXT NOT NULL,
    prefix TEXT NOT NULL,  -- the first words of a command, shell-quoted
    UNIQUE (agent, folder, prefix)
) STRICT;

-- Context left for an agent's next turn in a conversation.
CREATE TABLE notes (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL,
    source       TEXT NOT NULL,
    text         TEXT NOT NULL
) STRICT;
CREATE INDEX notes_by_conversation ON notes (conversation);

CREATE TABLE channel_folders (
    community TEXT NOT NULL,
    channel   TEXT NOT NULL,
    folder    TEXT NOT NULL,
    worktrees INTEGER NOT NULL,
    PRIMARY KEY (community, channel)
) STRICT, WITHOUT ROWID;
