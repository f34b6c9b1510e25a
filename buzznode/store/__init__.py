"""SQLite: the event log, queries, search, blobs and the node's own database."""
