"""The agent runner."""


class Runner:
    def __init__(self, *parts: object) -> None:
        pass

    async def run(self, mcp_url: str) -> None:
        pass
