"""Any program that speaks ACP. Nothing is known about whether it asks before acting."""

from buzznode.harness.adapter import AgentType

TYPE = AgentType(key="acp", title="The ACP agent", asks=None)
