-- New agents, and changes to agents, that an agent has proposed and the owner has yet to review.

CREATE TABLE drafts (
    id   INTEGER PRIMARY KEY AUTOINCREMENT,  -- never reused, so that a number that was read means one draft
    json BLOB NOT NULL
) STRICT;
