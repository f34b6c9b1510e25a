"""Finds, loads and unloads plugins."""

import trio

from buzznode.agents.runner import Runner
from buzznode.attention.service import Attention
from buzznode.tools.table import Toolbox


class Plugins:
    def __init__(self, runner: Runner, toolbox: Toolbox, attention: Attention) -> None:
        self._runner = runner

    async def run(self, task_status: trio.TaskStatus[None]) -> None:
        """For as long as the node serves. It has started once the enabled plugins are loaded."""
        task_status.started()
