"""Claude Code and Codex fix a small project together, as their owner sees it in the browser.

The programs, their edits and the test runs are real, and the model is the mock. The picture that this leaves
in .cache/interop/handoff.png is the one to copy to docs/.
"""

import subprocess

from playwright.sync_api import expect

from tests.support.browser import Browser, message, send
from tests.support.node import NodeProcess
from tests.support.real_agents import INSTALLED, RealAgents, shell_step

REPORT = '''\
def ranking(harvests):
    """Each hive's total in kilograms, the best first."""
    totals = {}
    for hive, kilograms in harvests:
        totals[hive] = kilograms
    return sorted(totals.items(), key=lambda pair: -pair[1])
'''
TEST = """\
import unittest

from report import ranking


class Ranking(unittest.TestCase):
    def test_harvests_add_up(self):
        harvests = [("Heather", 9), ("Clover", 12), ("Heather", 6)]
        self.assertEqual(ranking(harvests)[0], ("Heather", 15))
"""
FIX = """\
apply_patch <<'EOF'
*** Begin Patch
*** Update File: report.py
@@
-        totals[hive] = kilograms
+        totals[hive] = totals.get(hive, 0) + kilograms
*** End Patch
EOF"""
RUN_TESTS = "python3 -m unittest"
REQUEST = "@Claude the report ranks Heather below Clover, though it gave more honey. Can you get that fixed?"
DIAGNOSIS = (
    "`ranking()` keeps only a hive's **last** harvest, so Heather's 9 + 6 kg count as 6. "
    "I added `test_report.py`, which fails on that.\n\n@Codex please make it pass."
)
FIXED = (
    "The harvests are summed now, and the test passes:\n"
    "```python\ntotals[hive] = totals.get(hive, 0) + kilograms\n```\n@Claude back to you for review."
)
VERDICT = "I read the change and ran the tests again. Heather leads with 15 kg, ahead of Clover's 12."


def script(project):
    def post(text):
        return [{"tool": "send", "args": {"text": text}}, {"say": "Posted in the thread."}]

    read = {"tool": "Read", "args": {"file_path": str(project / "report.py")}}
    write = {"tool": "Write", "args": {"file_path": str(project / "test_report.py"), "content": TEST}}
    check = shell_step("claude", RUN_TESTS)
    fix = [shell_step("codex", command) for command in ("cat report.py", FIX, RUN_TESTS)]
    return [
        {"when": "Can you get that fixed", "steps": [read, write, check, *post(DIAGNOSIS)]},
        {"when": "please make it pass", "steps": [*fix, *post(FIXED)]},
        {"when": "back to you for review", "steps": [read, check, *post(VERDICT)]},
    ]


def test_claude_and_codex_fix_a_project_in_the_browser(tmp_path, model, chromium):
    project = tmp_path / "hives"
    project.mkdir()
    (project / "report.py").write_text(REPORT)
    model.rules += script(project)
    agents = RealAgents(tmp_path / "user", model.url, ["claude", "codex"])
    with NodeProcess(tmp_path, agents.env | {"SHELL": "/bin/sh"}) as node:
        node.run("init", "--name", "Ada")
        node.start().run("channel", "create", "hives")
        node.run("channel", "bind", "hives", project)
        for kind in ("claude", "codex"):
            node.run("agent", "add", kind.title(), "--type", kind, "--channel", "hives")
        browser = Browser(chromium, device_scale_factor=1.5)
        page = browser.sign_in(node, "/")
        page.get_by_role("link", name="hives").click()
        expect(page.locator("h1")).to_have_text("hives")
        send(page, REQUEST)
        page.get_by_label("Open as a page").click()
        expect(page.locator("h1")).to_have_text("Thread")
        while node.settle():
            expect(page.locator(".approval")).to_be_visible()
            (request,) = node.call("approval.list")
            page.locator(f"[data-key=approval-{request['id']}]").get_by_text("Approve").click()
            expect(page.locator(f"[data-key=approval-{request['id']}]")).to_have_count(0)
        expect(message(page, "Heather leads")).to_be_visible()

        page.get_by_role("link", name="Claude answered").first.click()
        expect(page.locator("#pane .step", has_text=RUN_TESTS)).to_contain_text("FAILED (failures=1)")
        page.get_by_role("link", name="Codex answered").click()
        expect(page.locator("#pane .diff .added")).to_contain_text("totals.get(hive, 0)")
        run = page.locator("#pane .step", has=page.locator("summary", has_text=RUN_TESTS))
        run.locator("summary").click()
        expect(run).to_contain_text("OK")
        page.set_viewport_size({"width": 1440, "height": 770})
        page.mouse.move(0, 0)
        page.screenshot(path=INSTALLED / "handoff.png", caret="hide")
        assert tmp_path.name not in page.locator("body").inner_text()
        browser.close()
    subprocess.run(RUN_TESTS.split(), cwd=project, check=True, capture_output=True)
