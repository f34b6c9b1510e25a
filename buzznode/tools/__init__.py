"""The `buzz` tool table and its MCP endpoint."""
