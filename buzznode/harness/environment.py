"""What a child of the node inherits, and how the node runs itself as one."""

import os
import sys

_WITHHELD = (
    # The node's own settings, and the secrets of other Buzz tools.
    "BUZZNODE_",
    "BUZZ_PRIVATE_KEY",
    "BUZZ_AUTH_TAG",
    "BUZZ_API_TOKEN",
    "NOSTR_PRIVATE_KEY",
    # These tell a frozen program that it is already unpacked.
    "_PYI_",
    "_MEIPASS",
    # These tell an agent that it runs inside another, as when the node was started from one.
    "CLAUDECODE",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SSE_PORT",
    "CODEX_SANDBOX",
    "CODEX_THREAD_ID",
)


def _frozen() -> bool:
    return bool(getattr(sys, "frozen", False))


def child_environment() -> dict[str, str]:
    """The user's environment, without the node's secrets or anything that would break a child."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_WITHHELD)}
    if _frozen():
        # PyInstaller points this at its own copies of the system's libraries.
        environment.pop("LD_LIBRARY_PATH", None)
        if original := environment.pop("LD_LIBRARY_PATH_ORIG", None):
            environment["LD_LIBRARY_PATH"] = original
    if any(name.lower() in ("http_proxy", "all_proxy") for name in environment):
        # A proxy cannot reach the node's tools, and must not see their token.
        direct = environment.get("no_proxy") or environment.get("NO_PROXY")
        if direct != "*":
            environment["no_proxy"] = environment["NO_PROXY"] = ",".join(filter(None, (direct, "127.0.0.1")))
    return environment


def self_command() -> list[str]:
    """The command that runs buzznode itself."""
    return [sys.executable] if _frozen() else _module_command("buzznode")


def internal_command(name: str) -> list[str]:
    """The command that runs `buzznode.harness.NAME.main`, by the quickest way."""
    return [*self_command(), "internal", name] if _frozen() else _module_command(f"buzznode.harness.{name}")


def _module_command(module: str) -> list[str]:
    # Without -P, a file that an agent wrote in the working folder could stand in for a module.
    return [sys.executable, "-P", "-m", module]
