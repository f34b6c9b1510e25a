"""The rules: who may write and read what, channel state, and the one ingest pipeline."""
