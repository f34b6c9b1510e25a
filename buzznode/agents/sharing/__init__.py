"""Agents as files and listings: snapshots, cards, Persona Packs and the catalog."""
