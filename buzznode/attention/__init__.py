"""Interests, watches, timers and sources."""
