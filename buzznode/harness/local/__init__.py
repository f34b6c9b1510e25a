"""buzznode's own ACP agent, for any server that speaks OpenAI's Chat Completions."""

from buzznode.harness.agent_side.server import serve
from buzznode.harness.local.agent import LocalAgent


def main(argv: list[str]) -> None:
    """It takes no arguments: its settings, and above all its key, come on stdin."""
    serve(LocalAgent)
