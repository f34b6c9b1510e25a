"""Nostr over WebSocket, the HTTP bridge and Blossom."""
