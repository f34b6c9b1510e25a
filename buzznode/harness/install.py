"""Installing a type's tested adapter into the node's home."""

import os
import shutil
import tempfile
import zlib
from pathlib import Path

import msgspec
import trio

from buzznode.harness.adapter import AgentType
from buzznode.harness.contract import AgentError, Missing
from buzznode.harness.discovery import Finder, installed_program
from buzznode.harness.supervisor import Supervisor
from buzznode.harness.wire import dig

INSTALL_SECONDS = 1800
MAX_UNPACKED_BYTES = 4 << 30
MAX_UNPACKED_FILES = 200_000


async def install(kind: AgentType, archive: Path | None, finder: Finder, supervisor: Supervisor) -> Path:
    """Return the installed program. What was installed before stays until its replacement is whole."""
    if not kind.packages:
        raise AgentError(f"The type {kind.key} has nothing to install.")
    path = await finder.node_path(kind, os.environ.get("PATH", os.defpath))
    target = finder.adapters / kind.key
    try:
        finder.adapters.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        finder.adapters.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".setup-", dir=finder.adapters) as scratch:
            draft = Path(scratch, "new")
            draft.mkdir()
            if archive:
                await trio.to_thread.run_sync(_unpack, archive, draft)
            else:
                await _download(kind, draft, path, supervisor)
            program = _verify(kind, draft, archive or "npm's download").relative_to(draft)
            if target.exists():
                target.rename(Path(scratch, "old"))
            draft.rename(target)
    except OSError as error:
        raise AgentError(f"Could not install {kind.title}: {error}.") from None
    return target / program


async def _download(kind: AgentType, folder: Path, path: str, supervisor: Supervisor) -> None:
    if not (npm := shutil.which("npm", path=path)):
        raise Missing("npm was not found.", "Install it, or set up from an archive.")
    command = [npm, "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", str(folder)]
    # With npm's own pauses between tries, a machine with no network would wait minutes to be told so.
    command += ["--fetch-retry-mintimeout=1000", "--fetch-retry-maxtimeout=3000"]
    with trio.move_on_after(INSTALL_SECONDS):
        status, output = await supervisor.run([*command, *kind.packages], cwd=folder, env={"PATH": path})
        if status == 0:
            return
        raise AgentError(f"npm failed. Without a network, set up from an archive. It said:\n{output[-1500:]}")
    raise AgentError(f"npm did not finish in {INSTALL_SECONDS // 60} minutes. Try again, or use an archive.")


def _unpack(archive: Path, folder: Path) -> None:
    import tarfile

    if not hasattr(tarfile, "data_filter"):
        raise AgentError("Unpacking an archive safely needs Python 3.11.4 or later. Upgrade Python.")
    try:
        with tarfile.open(archive) as tar:
            size = 0
            for number, member in enumerate(tar):
                size += member.size
                if size > MAX_UNPACKED_BYTES or number > MAX_UNPACKED_FILES:
                    raise AgentError(f"{archive} is too large to be an adapter.")
                tar.extract(member, folder, filter="data")  # refuses paths and links that lead outside
    except (tarfile.TarError, EOFError, KeyError, zlib.error) as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise AgentError(f"{archive} is not a usable tar archive ({cause}). Make it again.") from None


def _verify(kind: AgentType, folder: Path, source: Path | str) -> Path:
    for package in kind.packages:
        name, _, wanted = package.rpartition("@")
        try:
            version = dig(
                msgspec.json.decode((folder / "node_modules" / name / "package.json").read_bytes()), "version"
            )
        except (OSError, msgspec.DecodeError):
            raise AgentError(f"{source} has no node_modules/{name} at its top.") from None
        if version != wanted:
            raise AgentError(f"{source} has {name} {version}, and the tested version is {wanted}.")
    if not (program := installed_program(kind, folder)):
        raise AgentError(f"{source} has no program {kind.command[0]} for this system.")
    return Path(program)
