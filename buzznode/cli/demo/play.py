"""Playing a story's scenes, and printing what each brought."""

import os
from typing import Literal

import trio

from buzznode.agents import decisions
from buzznode.cli.demo.stage import CHANNEL, ask
from buzznode.cli.local_node import as_json_data
from buzznode.cli.messages import show_messages, wake_text
from buzznode.cli.output import say, warn
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.nostr.filter import Filter
from buzznode.web.api import Call
from buzznode.web.api.message import described
from buzznode.web.story import Scene

SECONDS_BETWEEN_SCENES = 3


async def enter_pressed(prompt: str) -> bool:
    """False once standard input has ended."""

    def read_line() -> bool:
        # Unbuffered, since a thread that is left in `sys.stdin` keeps Python from exiting cleanly.
        while (byte := os.read(0, 1)) not in (b"", b"\n"):
            pass
        return bool(byte)

    say(f"[Enter] {prompt}", err=True)
    return await trio.to_thread.run_sync(read_line, abandon_on_cancel=True)


class Play:
    def __init__(self, host: Call, guest: Call | None, *, headless: bool, step: bool) -> None:
        self._host = host
        self._guest = guest
        self._headless = headless
        self._step = step
        self._shown = host.community.log.head
        self.is_linked = guest is not None

    async def perform(self, scene: Scene) -> None:
        if scene.needs_pair and self._guest is None:
            return
        if self._step:
            await enter_pressed(scene.caption or "Go on")
        else:
            await trio.sleep(0 if self._headless else SECONDS_BETWEEN_SCENES)
            say(f"\n# {scene.caption}".rstrip("# "), err=True)
        if scene.link:
            await self.switch_link(scene.link)
        for speaker, text in ((self._host, scene.you), (self._guest, scene.teammate)):
            if speaker and text:
                sent = await ask(speaker, "message.send", channel=CHANNEL, text=text)
                if sent["warning"]:
                    warn([sent["warning"]])
        for agent, timer in scene.ring.items():
            await self._ring(agent, timer)
        await self._sync()
        await self._let_agents_work()
        await self._sync()
        if self._guest:
            yours, theirs = [await _messages(each) for each in (self._host, self._guest)]
            apart = f"{len(yours - theirs)} only on yours, {len(theirs - yours)} only on your teammate's"
            say(f"Messages: {len(yours & theirs)} on both nodes, {apart}.", err=True)

    async def switch_link(self, state: Literal["on", "off"]) -> None:
        assert self._guest
        self.is_linked = state == "on"
        await ask(self._guest, "peer.pause", paused=not self.is_linked)
        say(f"The link is {state}.", err=True)

    async def _sync(self) -> None:
        if self._guest and self.is_linked:
            await ask(self._guest, "sync.once")

    async def _ring(self, agent: str, timer: str) -> None:
        woken = trio.Event()
        with self._host.node.runner.changes.listening(
            lambda topic, _: woken.set() if topic == "wake" else None
        ):
            await ask(self._host, "attention.ring", agent=agent, watch=timer)
            await woken.wait()

    async def _let_agents_work(self) -> None:
        runner = self._host.node.runner
        while True:
            await ask(self._host, "wake.settle")
            await self._show_news()
            request = next((each for each in runner.approvals.waiting() if each.state == "pending"), None)
            if request is None:
                break
            if self._headless:
                say(f"You approve: {request.summary}", err=True)
                await decisions.decide(runner, request.id, allow=True)
            else:
                say(f"Allow or deny it in the browser: {request.summary}", err=True)
            while request.state == "pending":
                await runner.changes.next().wait()
        wakes = await ask(self._host, "wake.list", recent=True)
        if self._headless and (stuck := [w for w in wakes if w["state"] not in ("answered", "silent")]):
            raise BuzzError(f"the story did not finish. {wake_text(stuck[0])}")

    async def _show_news(self) -> None:
        log = self._host.community.log
        while self._shown < log.head:
            entries, self._shown = await log.after(self._shown)
            messages = [entry for entry in entries if entry.event.kind in kinds.MESSAGES]
            show_messages(as_json_data(await described(self._host.me, messages)))


async def _messages(call: Call) -> set[str]:
    entries = await call.me.read(Filter(kinds=kinds.MESSAGES))
    return {entry.event.id for entry in entries}
