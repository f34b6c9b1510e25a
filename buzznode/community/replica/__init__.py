"""A community whose authority is a hosted Buzz relay: its state, and the outbox of what was written here."""
