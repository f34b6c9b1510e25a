"""The node as a per-user service, under systemd or launchd."""

import os
import plistlib
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_config_path

from buzznode.errors import BuzzError

_UNIT = """\
[Unit]
Description=buzznode

[Service]
ExecStart={command}
Environment={path}
Restart=on-failure
RestartSec=5
# The node ends its agents itself, and records which turns were cut short.
KillMode=mixed

[Install]
WantedBy=default.target
"""


class Manager(NamedTuple):
    file: Path
    define: Callable[[Sequence[str], str], bytes]  # from the node's command and PATH
    start: list[list[str]]
    stop: list[list[str]]


def manager_for(platform: str = sys.platform) -> Manager:
    if platform == "linux":
        systemctl, unit = ["systemctl", "--user"], "buzznode.service"
        return Manager(
            user_config_path() / "systemd" / "user" / unit,
            _systemd_unit,
            start=[[*systemctl, "daemon-reload"], [*systemctl, "enable", "--now", unit]],
            stop=[[*systemctl, "disable", "--now", unit]],
        )
    if platform == "darwin":
        file, domain = Path.home() / "Library" / "LaunchAgents" / "buzznode.plist", f"gui/{os.getuid()}"
        return Manager(
            file,
            _launchd_job,
            start=[["launchctl", "bootstrap", domain, str(file)]],
            stop=[["launchctl", "bootout", domain, str(file)]],
        )
    raise BuzzError("a service needs systemd or launchd; here, have `buzznode up --no-open` run at sign-in")


def run_all(commands: list[list[str]], environment: dict[str, str]) -> None:
    for command in commands:
        try:
            finished = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        except OSError as error:
            raise BuzzError(f"cannot run {command[0]}: {error.strerror}") from None
        if finished.returncode:
            raise BuzzError(f"`{' '.join(command)}` failed: {finished.stderr.strip()}")


def _systemd_unit(command: Sequence[str], path: str) -> bytes:
    def quoted(text: str) -> str:
        return '"' + text.translate(str.maketrans({"\\": r"\\", '"': r"\"", "%": "%%", "\n": r"\n"})) + '"'

    program, *arguments = map(quoted, command)
    words = [program, *(argument.replace("$", "$$") for argument in arguments)]
    return os.fsencode(_UNIT.format(command=" ".join(words), path=quoted(f"PATH={path}")))


def _launchd_job(command: Sequence[str], path: str) -> bytes:
    return plistlib.dumps(
        {
            "Label": "buzznode",
            "ProgramArguments": list(command),
            "EnvironmentVariables": {"PATH": path},
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
        }
    )
