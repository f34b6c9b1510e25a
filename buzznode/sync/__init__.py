"""Peers, hosted Buzz, sealed mailboxes, export and import."""
