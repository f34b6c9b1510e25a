"""The settings that an agent offers for a session: its mode, model and thinking level."""

from buzznode.harness.connection import Connection
from buzznode.harness.wire import Json, dig, objects

MODE, MODEL, THINKING = "mode", "model", "thought_level"


class Choices:
    """Settings are found by category, since their ids differ from agent to agent."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._options: dict[str, Json] = {}

    def observe(self, message: Json) -> None:
        """Take note of a reply or an update that may say what is offered or chosen."""
        if "configOptions" in message:
            offered = objects(message["configOptions"])
            self._options = {str(each.get("category") or each.get("id")): each for each in reversed(offered)}
        elif "currentModeId" in message and MODE in self._options:
            self._options[MODE]["currentValue"] = message["currentModeId"]

    def offers(self, category: str) -> bool:
        return category in self._options

    def current(self, category: str) -> str | None:
        value = dig(self._options, category, "currentValue")
        return value if isinstance(value, str) else None

    def values(self, category: str) -> tuple[str, ...]:
        entries = objects(dig(self._options, category, "options"))
        ungrouped = [inner for entry in entries for inner in objects(entry.get("options")) or [entry]]
        return tuple(str(entry["value"]) for entry in ungrouped if "value" in entry)

    async def choose(self, session_id: str, category: str, value: str) -> None:
        """Raises `RpcError` if the agent refuses."""
        option = self._options[category]
        params = {"sessionId": session_id, "configId": option.get("id"), "value": value}
        result = await self._connection.request("session/set_config_option", params)
        option["currentValue"] = value
        self.observe(result)
