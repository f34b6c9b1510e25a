"""Calling a node's tools as one of its agents."""

from contextlib import closing

from buzznode.harness.agent_side.mcp import McpClient
from tests.support.node import NodeProcess, on_request, reply

AGENT = "Quill"
VARIABLES = ("PATH", "BUZZ_MCP_URL", "BUZZ_GRANT")


def agent_environment(node: NodeProcess) -> dict[str, str]:
    """That of a real session, which stays open after its turn."""
    saved = node.folder / "environment"
    line = "".join(f'printenv {name} >>"$0";' for name in VARIABLES)
    save = {"run": ["sh", "-c", line, str(saved)]}
    node.add_agent(AGENT, on_request("begin", save, reply()), options=["--permissions", "trusted"])
    node.call("message.send", channel="general", text=f"@{AGENT} begin", wait=True)
    return dict(zip(VARIABLES, saved.read_text().splitlines(), strict=True))


def mcp_client(environment: dict[str, str]) -> closing[McpClient]:
    headers = {"Authorization": f"Bearer {environment['BUZZ_GRANT']}"}
    return closing(McpClient(environment["BUZZ_MCP_URL"], headers))
