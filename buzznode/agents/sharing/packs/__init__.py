"""Persona Packs: folders that define a team of agents, with their skills and MCP servers."""
