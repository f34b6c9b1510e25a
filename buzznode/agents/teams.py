"""Teams of agents."""

from buzznode.agents.runner import Runner


class Teams:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
