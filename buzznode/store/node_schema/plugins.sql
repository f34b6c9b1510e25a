-- What plugins keep between runs. Switching a plugin off leaves its rows.

CREATE TABLE plugin_data (
    plugin TEXT NOT NULL,
    key    TEXT NOT NULL,
    json   BLOB NOT NULL,
    PRIMARY KEY (plugin, key)
) STRICT;
