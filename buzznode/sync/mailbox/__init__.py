"""Sync through any Nostr relay, in letters that only their recipient can open."""
