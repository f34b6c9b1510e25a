"""The ACP client, process supervision and one small module per agent type."""
