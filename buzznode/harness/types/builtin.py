"""buzznode's own agents, `local` and `scripted`. They always ask, so there is no mode to set."""

from buzznode.harness.adapter import Adapter, AgentType
from buzznode.harness.environment import internal_command
from buzznode.harness.wire import Json


class Builtin(Adapter):
    compacts = True

    def session_params(self) -> Json:
        # On stdin, the key is out of sight of the agent's shell commands and of other programs.
        settings = {
            "state_dir": str(self.spec.state_dir),
            "options": self.spec.options,
            "model": self.spec.model,
            "api_key": self.spec.api_key,
        }
        return super().session_params() | {"_meta": {"buzznode": settings}}


SCRIPTED = AgentType(
    key="scripted",
    title="The scripted agent",
    asks=True,
    adapter=Builtin,
    command=tuple(internal_command("scripted")),
)

LOCAL = AgentType(
    key="local",
    title="The local agent",
    asks=True,
    adapter=Builtin,
    command=tuple(internal_command("local")),
    sign_in="Give the agent a key that its model server accepts.",
)
