"""One run of the demo, from empty folders to the end of its story."""

import secrets
import shlex
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple

import trio

from buzznode.cli.asking import given_passphrase
from buzznode.cli.browser import show_link
from buzznode.cli.demo.play import Play, enter_pressed
from buzznode.cli.demo.stage import CHANNEL, ask, cast, demo_node, pair_up
from buzznode.cli.local_node import run_until_signalled, unlock_with
from buzznode.cli.output import say
from buzznode.custody.vault import Vault
from buzznode.errors import BuzzError
from buzznode.home import Home
from buzznode.web.story import DEFAULT_STORY, Story, read_story


class Options(NamedTuple):
    headless: bool
    script: Path | None
    step: bool
    keep: Path | None
    pair: bool
    port: int
    no_open: bool


def run_demo(options: Options) -> None:
    story = read_story(options.script or DEFAULT_STORY, pauses=not options.headless)
    if keep := options.keep:
        if keep.exists() and any(keep.iterdir()):
            raise BuzzError(f"{keep} is not empty; give --keep a new folder")
        (keep / "work").mkdir(parents=True)
        passphrase = given_passphrase() or secrets.token_hex(6)
        shown = "" if given_passphrase() else f" Its passphrase is {passphrase}."
        say(f"Open it again with `buzznode --home {shlex.quote(str(keep / 'you'))}`.{shown}", err=True)
        _run(options, story, keep, keep / "work", passphrase)
        return
    work = Path(tempfile.mkdtemp(prefix="buzznode-demo-"))
    try:
        with tempfile.TemporaryDirectory(prefix="buzznode-homes-") as homes:
            _run(options, story, Path(homes), work, None)
    finally:
        if not any(work.iterdir()):
            work.rmdir()


def _run(options: Options, story: Story, homes: Path, work: Path, passphrase: str | None) -> None:
    async def unlock(header: bytes | None) -> Vault:
        return await unlock_with(header, passphrase) if passphrase else Vault.in_memory()

    async def main() -> None:
        async with AsyncExitStack() as stack:
            host = await stack.enter_async_context(demo_node(home, unlock, "Demo", options.port))
            await cast(host, story, work)
            guest = None
            if options.pair:
                guest = await stack.enter_async_context(
                    demo_node(Home(homes / "teammate"), unlock, "Teammate")
                )
                await pair_up(host, guest)
            for call in () if options.headless else filter(None, (host, guest)):
                say(f"ready http://127.0.0.1:{call.node.port}")
                link = await ask(call, "session.link", path=f"/latest/{CHANNEL}")
                show_link(link, launch=not options.no_open, home=call.node.home)
            say("The agents are real processes with scripted answers: no model is involved.", err=True)
            play = Play(host, guest, headless=options.headless, step=options.step)
            try:
                for scene in story.scenes:
                    await play.perform(scene)
            finally:
                if left := sorted(work.iterdir()):
                    say("".join(f"\nThe agents left {file}" for file in left), err=True)
            if not options.headless:
                while guest and await enter_pressed("Cut the link" if play.is_linked else "Restore the link"):
                    await play.switch_link("off" if play.is_linked else "on")
                await trio.sleep_forever()

    home = Home(homes / "you")
    run_until_signalled(home, main)
