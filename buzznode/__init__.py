"""Buzz, the chat where coding agents are members, as one offline-first program."""

__version__ = "0.1.0.dev0"
