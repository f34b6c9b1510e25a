"""Running an agent type's own sign-in. The credentials stay with that program."""

import secrets
from contextlib import suppress

import trio

from buzznode.errors import BuzzError
from buzznode.harness.adapter import Launch
from buzznode.harness.supervisor import Child
from buzznode.tasks import background
from buzznode.web.api import Call, operation

SIGN_IN_SECONDS = 15 * 60

_attempts: dict[str, Child] = {}


@operation
async def launch(call: Call, type: str) -> Launch:
    """For a command to run in its own terminal."""
    return await call.node.runner.launcher.sign_in_launch(type)


@operation
async def run(call: Call, type: str) -> None:
    """Emits `{attempt}`, then `{output}` for whatever the program prints. Hanging up ends the program."""
    launcher, attempt = call.node.runner.launcher, secrets.token_hex(16)
    launch, kind = await launcher.sign_in_launch(type), launcher.types[type]
    if not kind.signs_in_by_browser:
        raise BuzzError(f"the sign-in of {kind.title} needs a terminal. {kind.sign_in}")
    status = None
    async with launcher.supervisor.spawn(launch.command, env=launch.env, merge_stderr=True) as child:
        _attempts[attempt] = child
        try:
            await call.emit({"attempt": attempt})
            with trio.move_on_after(SIGN_IN_SECONDS):
                status = await _follow(call, child)
        finally:
            del _attempts[attempt]
    if status is None:
        raise BuzzError(f"the sign-in was not finished in {SIGN_IN_SECONDS // 60} minutes")
    if status:
        raise BuzzError(f"the sign-in of {kind.title} failed, with status {status}")


@operation
async def answer(call: Call, attempt: str, text: str) -> None:
    """Type a line, such as the code that the provider's page shows."""
    with suppress(KeyError, trio.BrokenResourceError, trio.ClosedResourceError):
        return await _attempts[attempt].stdin.send_all(f"{text.strip()}\n".encode(errors="replace"))
    raise BuzzError("that sign-in has ended")


async def _follow(call: Call, child: Child) -> int:
    drained = trio.Event()

    async def relay_output() -> None:
        async for data in child.stdout:
            await call.emit({"output": data.decode(errors="replace")})
        drained.set()

    async with background() as nursery:
        nursery.start_soon(relay_output)
        status = await child.wait()
        with trio.move_on_after(1):  # a browser that it opened may hold the pipe
            await drained.wait()
    return status
