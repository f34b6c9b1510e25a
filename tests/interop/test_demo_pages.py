"""`buzznode demo --pair`, as its presenter sees it in the browser."""

import subprocess
from pathlib import Path

from playwright.sync_api import expect

from tests.support.browser import Browser, message
from tests.support.management_scene import press


def test_the_story_plays_on_both_nodes_and_its_request_is_approved(node_process, chromium, tmp_path):
    command = [*node_process.command, "demo", "--pair", "--no-open", "--step"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    env, browser = node_process.env | {"TMPDIR": str(tmp_path)}, Browser(chromium)
    with subprocess.Popen(command, env=env, text=True, bufsize=1, **pipes) as demo:

        def printed(text):
            return next(line for line in demo.stdout if text in line)

        def scene(caption):
            printed(f"[Enter] {caption}")
            demo.stdin.write("\n")

        try:
            yours, theirs = (browser.open(printed("/sign-in?").split()[-1]) for _ in range(2))
            scene("Two agents")
            for page in (yours, theirs):
                expect(message(page, "both steps are done", "#pane")).to_be_visible(timeout=60_000)
            scene("A shell command")
            approval = yours.locator("#pane .approval")
            expect(approval.locator(".code").first).to_have_text("chmod +x honey.py")
            expect(message(theirs, "make honey.py executable", "#pane")).to_be_visible()
            expect(theirs.locator(".approval")).to_have_count(0)
            press(approval, "Approve")
            expect(message(theirs, "./honey.py runs it", "#pane")).to_be_visible()
            scene("An agent sets")
            scene("Skipping ahead")
            expect(message(yours, "it is time to weigh", "#pane")).to_be_visible()
            scene("With the link cut")
            expect(message(yours, "came to 15 kg")).to_be_visible()
            expect(message(theirs, "which step")).to_be_visible()
            expect(message(yours, "which step")).to_have_count(0)
            scene("The link is back")
            expect(message(theirs, "came to 15 kg")).to_have_count(1)
            expect(message(theirs, "None: both steps", "#pane")).to_be_visible()
            script = Path(printed("The agents left").split()[-1]).with_name("honey.py")
            assert script.stat().st_mode & 0o100
            browser.close()
        finally:
            demo.terminate()
