"""A hosted Buzz relay as a peer: joining it, pulling from it, and delivering the outbox to it."""
