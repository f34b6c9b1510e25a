"""Finding an agent's program, also when the node was started without the user's usual PATH."""

import os
import re
import shutil
import sys
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from pathlib import Path

import trio

from buzznode.harness.adapter import AgentType, Launch
from buzznode.harness.contract import Missing
from buzznode.harness.supervisor import CannotStart, Supervisor
from buzznode.home import Home

LOGIN_SHELL_SECONDS = 5
LOGIN_PATH_FRESH_SECONDS = 60

# Under the user's home folder: where version managers and installers put programs.
_USUAL_FOLDERS = (
    ".local/bin",
    ".nvm/versions/node/*/bin",
    ".config/nvm/versions/node/*/bin",
    ".local/share/fnm/node-versions/*/installation/bin",
    "Library/Application Support/fnm/node-versions/*/installation/bin",
    ".local/share/mise/installs/node/*/bin",
    ".local/share/mise/shims",
    ".asdf/installs/nodejs/*/bin",
    ".asdf/shims",
    ".volta/bin",
    ".bun/bin",
    ".npm-global/bin",
    ".local/share/pnpm",
    "Library/pnpm",
    ".opencode/bin",
    "AppData/Roaming/npm",
)


class Finder:
    def __init__(self, home: Home, supervisor: Supervisor) -> None:
        self.adapters = home.path / "adapters"
        self._supervisor = supervisor
        self._login_path: tuple[float, str] | None = None
        self._asking_shell = trio.Lock()

    async def find(self, kind: AgentType, command: Sequence[str] = ()) -> Launch:
        """`command`, or else the type's own, with the PATH to run it under. Raises `Missing`."""
        if not (command or kind.command):
            raise Missing(f"An agent of type {kind.key} needs a command.", "Give it one with --command.")
        program, *arguments = command or kind.command
        program = os.path.expanduser(program)  # noqa: PTH111 (Path would drop a leading "./")
        found: tuple[str, str] | None
        if not command and (installed := installed_program(kind, self.adapters / kind.key)):
            found = installed, os.pathsep.join([str(Path(installed).parent), *os.get_exec_path()])
        else:
            found = await self.which(program)
        if not found:
            raise await self._missing(kind, program, own=not command)
        executable, path = found
        if _needs_node(executable):
            path = await self.node_path(kind, path)
        return Launch((executable, *arguments), {"PATH": path})

    async def which(self, program: str) -> tuple[str, str] | None:
        """A program, and the PATH that found it."""
        async with aclosing(self._paths()) as paths:
            async for path in paths:
                if executable := shutil.which(program, path=path):
                    return str(Path(executable).absolute()), path
        return None

    async def node_path(self, kind: AgentType, path: str) -> str:
        """`path`, with a recent enough Node ahead of it unless it has one. Raises `Missing`."""
        too_old: dict[str, int] = {}
        async with aclosing(self._paths(path)) as paths:
            async for candidate in paths:
                node = shutil.which("node", path=candidate)
                if not node or node in too_old:
                    continue
                if not kind.node or (major := await self._node_major(node)) >= kind.node:
                    return path if candidate == path else f"{Path(node).parent}{os.pathsep}{path}"
                too_old[node] = major
        seen = "; ".join(f"{node} is version {major or 'unknown'}" for node, major in too_old.items())
        needed = f"Node {kind.node} or later" if kind.node else "Node"
        raise Missing(f"{kind.title} needs {needed} ({seen or 'none was found'}).", f"Install {needed}.")

    async def _node_major(self, node: str) -> int:
        with trio.move_on_after(LOGIN_SHELL_SECONDS * 2), suppress(CannotStart):
            if version := re.search(
                r"^v(\d+)\.", (await self._supervisor.run([node, "--version"])).output, re.M
            ):
                return int(version[1])
        return 0

    async def _paths(self, *first: str) -> AsyncGenerator[str, None]:
        """PATHs to try, cheapest first."""
        own = os.environ.get("PATH", os.defpath)
        for path in (*first, own):
            yield path
        if login := await self._ask_login_shell():
            yield login
        for pattern in _USUAL_FOLDERS:
            for folder in sorted(Path.home().glob(pattern), key=_version, reverse=True):
                yield f"{folder}{os.pathsep}{own}"

    async def _ask_login_shell(self) -> str:
        shell = os.environ.get("SHELL")
        if sys.platform == "win32" or not shell:
            return ""
        async with self._asking_shell:
            if not self._login_path or trio.current_time() - self._login_path[0] > LOGIN_PATH_FRESH_SECONDS:
                paths = []
                with trio.move_on_after(LOGIN_SHELL_SECONDS), suppress(CannotStart):
                    # Interactive, since that is where version managers hook in. The inner `sh` prints
                    # the same whatever the shell's syntax, and the label sets it apart from greetings.
                    script = "/bin/sh -c 'echo; echo \"buzznode-path=$PATH\"'"
                    output = (await self._supervisor.run([shell, "-l", "-i", "-c", script])).output
                    paths = re.findall(r"^buzznode-path=(.*)$", output, re.M)
                self._login_path = trio.current_time(), paths[-1] if paths else ""
            return self._login_path[1]

    async def _missing(self, kind: AgentType, program: str, *, own: bool) -> Missing:
        if not own or not kind.packages:
            return Missing(f"The program {program} was not found.", "Install it, or give its full path.")
        setup = f"Run `buzznode agent setup {kind.key}`."
        if kind.cli and (cli := await self.which(kind.cli)):
            return Missing(f"{kind.title} is at {cli[0]}, but its ACP adapter, {program}, is missing.", setup)
        return Missing(f"{kind.title} is not installed.", f"{setup} {kind.sign_in}")


def installed_program(kind: AgentType, folder: Path) -> str | None:
    """The type's program among the npm packages in `folder`."""
    places = [str(place) for pattern in kind.binaries for place in (folder / "node_modules").glob(pattern)]
    return shutil.which(kind.command[0], path=os.pathsep.join(places)) if places and kind.packages else None


def _needs_node(executable: str) -> bool:
    if executable.lower().endswith(".cmd"):  # npm's launchers on Windows
        return True
    with suppress(OSError), Path(executable).open("rb") as file:
        return re.match(rb"#!\S*env( -S)? node\b", file.read(64)) is not None
    return False


def _version(folder: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", str(folder))]
