"""Runs the agents' watches."""

from buzznode.agents.runner import Runner


class Attention:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    async def run(self) -> None:
        """For as long as the node serves."""
