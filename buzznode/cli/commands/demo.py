import tempfile
from pathlib import Path

import click

from buzznode.cli.base import Command, json_option, say
from buzznode.errors import BuzzError
from buzznode.home import Home


@click.command("demo", cls=Command)
@click.option("--headless", is_flag=True, help="Print the thread and exit.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: a free one.")
@click.option("--no-open", is_flag=True, help="Do not open the browser.")
@json_option
def command(headless: bool, port: int, no_open: bool) -> None:
    """Watch two scripted agents hand work to each other. Needs no network, keychain or model.

    It runs in a throwaway home, and leaves only the agents' files, in a scratch folder.
    """
    import trio

    from buzznode.cli.browser import show_link
    from buzznode.cli.demo.stage import CHANNEL, staged
    from buzznode.cli.local_node import run_until_signalled
    from buzznode.cli.messages import wake_text
    from buzznode.web.api import perform
    from buzznode.web.story import default_story

    story = default_story(pauses=not headless)
    folder = Path(tempfile.mkdtemp(prefix="buzznode-demo-"))

    async def play(home: Home) -> None:
        async with staged(home, story, folder, port) as call:
            if not headless:
                say(f"ready http://127.0.0.1:{call.node.port}")
                link = await perform(call, "session.link", {"path": f"/latest/{CHANNEL}"})
                show_link(link, launch=not no_open, home=home)
            say("The agents are real processes with scripted answers: no model is involved.\n", err=True)
            for request in story.requests:
                sent = await perform(
                    call, "message.send", {"channel": CHANNEL, "text": request, "wait": True}
                )
                if stuck := [wake for wake in sent["wakes"] if wake["state"] != "answered"]:
                    raise BuzzError(f"the demo did not finish. {wake_text(stuck[0])}")
            say("".join(f"\nThe agents left {file}" for file in sorted(folder.iterdir())), err=not headless)
            if not headless:
                await trio.sleep_forever()

    with tempfile.TemporaryDirectory(prefix="buzznode-home-") as path:
        home = Home(Path(path))
        run_until_signalled(home, lambda: play(home))
