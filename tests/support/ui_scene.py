"""A node with something of everything in it, and a tour of the UI's chat pages."""

import re
from io import BytesIO

from PIL import Image, ImageDraw
from playwright.sync_api import expect

from buzznode.chat import channels, posting
from buzznode.chat.attachments import attach
from buzznode.chat.member import Member
from buzznode.web.api import Call
from buzznode.web.story import add_player, default_story
from tests.support.browser import composer, send
from tests.support.community import enrol
from tests.support.node import on_request, reply

PATCH = """\
--- a/hives/report.py
+++ b/hives/report.py
@@ -8,4 +8,4 @@ def report(harvests):
     totals = sum_by_hive(harvests)
-    for hive, kilograms in totals.items():
+    for hive, kilograms in totals.most_common():
         print(f"{hive:10} {kilograms:5.1f} kg")
     return totals
"""
NOTES = """\
### Before the release
| Check | Owner | Left |
|---|---|--:|
| Scale calibration | Mira | 2 |
| Export to CSV | Builder | 0 |

> The scales drift below 5 °C, so take readings at noon.

```python
def calibrate(reading: float, celsius: float) -> float:
    # Measured on the three oldest scales.
    return reading * (1 + 0.002 * max(0, 5 - celsius))
```"""

_MORE = "#main .message [aria-label=More]"
#: Dialogs and menus: the page that each opens from, and what is pressed there.
_OPENINGS = {
    "new-channel": ("general", "[aria-label='New channel']"),
    "new-message": ("general", "[aria-label='New message']"),
    "new-solo": ("general", "[aria-label='New Solo chat']"),
    "add-members": ("new", "[data-dialog$='/add']"),
    "member-menu": ("solo", "[aria-label^='Manage Tester']"),
    "communities": ("general", "[data-menu='/communities']"),
    "preferences": ("general", "[data-menu='/preferences']"),
    "shortcuts": ("general", "[data-menu='/preferences']", "#menu [data-dialog='/shortcuts']"),
    "reactions": ("general", "#main .message [aria-label=React]"),
    "message-menu": ("general", _MORE),
    "edit": ("general", _MORE, "#menu [data-dialog$='/edit']"),
    "delete": ("general", _MORE, "#menu [data-op='message.delete']"),
    "verify": ("audit", "[data-dialog='/dialogs/check']"),
}


async def add_person(node, name, channel="general"):
    member = Member(node.community, await enrol(node.community))
    await member.update_profile(display_name=name)
    if channel:
        await channels.join(member, member.channel(channel))
    return member


async def say(member, text, channel="general", **options):
    return (await posting.send(member, member.channel(channel), text, **options)).event.id


def chart():
    image, out = Image.new("RGB", (520, 200), "#fdf6e3"), BytesIO()
    for position, height in enumerate((60, 95, 150, 170, 120, 75)):
        left = 30 + 80 * position
        ImageDraw.Draw(image).rectangle((left, 190 - height, left + 55, 190), "#e0a021")
    image.save(out, "PNG")
    return out.getvalue()


async def fill(node):
    """Returns the path of each page, by name."""
    mira, tomas = await add_person(node, "Mira Okafor"), await add_person(node, "Tomas Lind")
    await add_person(node, "Priya Raman", channel=None)
    story = default_story(pauses=False)
    for player in story.agents:
        await add_player(Call(node.services, None, None), player)
    await node.call("channel.edit", channel="general", topic="Hive scales and the yearly report")
    work = (await node.call("channel.create", name="release", about="Getting 1.4 out"))["id"]
    forum = (await node.call("channel.create", name="ideas", type="forum"))["id"]
    keys = (await node.call("channel.create", name="keys", private=True))["id"]
    await node.add_agent(
        "Tester",
        on_request("tests", {"write": "test_report.py", "text": "def test_order():\n    ...\n"},
                   {"run": ["python", "-m", "pytest", "-q", "tests/"]}),
        on_request("order", {"tool": "send_diff", "args": {"diff": PATCH, "description": "Best hive first"}}),
        on_request("deploy", {"fail": "the staging host refused the connection"}),
        on_request("helper", {"tool": "agent_create", "args": {"type": "codex", "name": "Linter",
                                                               "instructions": "Keep the code tidy."}}),
        on_request("hello", {"usage": {"input": 61000, "output": 900}}, reply("Hello. What shall I test?")),
        channels=["general", "release"],
    )  # fmt: skip
    morning = await say(mira, "Morning! The last scale readings are in, so we can close the season.")
    await say(mira, "Heather did better than anyone expected: https://example.org/hives/heather")
    await posting.react(tomas, tomas.event(morning), "🎉")
    await node.call("message.react", message=morning, emoji="🎉")
    await say(tomas, "Kilograms by month.", tags=[await attach(tomas, chart(), "months.png")])
    handoff = await node.ask(story.scenes[0].you)
    await say(tomas, NOTES, "release", tags=[await attach(tomas, b"hive,kg\n" * 400, "readings.csv")])
    diff = await node.ask("@Tester fix the order of the report", "release")
    await node.ask("@Tester deploy it to staging", "release")
    await node.wake_in(await say(mira, "@Tester could you check the export too?", "release"), "held")
    await node.send("@Tester run the tests", "release")
    await node.until(node.runner.approvals.waiting)
    await say(mira, "**Weigh the hives daily**\n\nA weekly reading hides swarming.", "ideas")
    await node.call("channel.canvas_set", channel="release", text=NOTES)
    dm = (await node.call("channel.dm", members=["Tester"]))["id"]
    await node.ask("propose a helper", dm)
    solo = (await node.call("channel.create", name="Flaky export", solo=True, members=["Tester"]))["id"]
    await node.ask("@Tester hello", solo)
    await say(mira, "Lunch?", (await channels.open_dm(mira, [node.owner.pubkey])).id)
    chat = f"/chat/{node.general}"
    return {
        "handoff": f"{chat}?pane=/threads/{handoff}",
        "general": chat,
        "release": f"/chat/{work}",
        "diff": f"/chat/{work}?pane=/threads/{diff}",
        "thread": f"{chat}/threads/{handoff}?pane=/turns/{node.wakes(handoff)[0].turn}",
        "dm": f"/chat/{dm}",
        "new": f"/chat/{keys}?pane=/chat/{keys}/canvas",
        "audit": "/settings/audit",
        "transcript": f"/chat/{work}?pane=/turns/{node.wakes(diff)[0].turn}",
        "canvas-editor": f"/chat/{work}?pane=/chat/{work}/canvas?edit=true",
        "forum": f"/chat/{forum}?pane=/chat/{forum}/settings",
        "canvas": f"/chat/{work}?pane=/chat/{work}/canvas",
        "solo": f"/chat/{solo}?pane=/chat/{solo}/members",
        "inbox": "/inbox",
        "search": "/search?q=hive",
        "members": f"/members?pane=/people/{mira.pubkey}",
        "channels": f"/channels?pane=/people/{node.owner.pubkey}",
    }


def tour(page, url, paths):
    """Show each page, then each thing that opens above one, and yield its name."""
    for name, path in paths.items():
        page.goto(url + path)
        page.locator("#sidebar .item").first.wait_for(state="attached")
        page.locator("#main h1").wait_for(state="attached")
        if name == "search":
            page.locator(".hit").first.wait_for()
        yield name
    page.goto(url + paths["solo"].partition("?")[0])
    page.locator("button.chip").click()
    page.get_by_text("no choice of model").wait_for()
    yield "controls"
    page.goto(url + paths["general"])
    page.locator(".composer textarea").fill("@Builder and @")
    page.get_by_role("option").first.wait_for()
    yield "chooser"
    page.locator(".composer textarea").fill("")
    page.keyboard.press("Control+k")
    page.get_by_role("combobox").wait_for()
    yield "palette"
    page.keyboard.press("Escape")
    for name, (path, *presses) in _OPENINGS.items():
        page.goto(url + paths[path])
        page.locator("#sidebar .item").first.wait_for(state="attached")
        for selector in presses:
            if ".message" in selector:
                page.locator("#main .message").last.hover()
            page.locator(selector).last.dispatch_event("click")  # the sidebar is hidden in a narrow window
        page.locator("dialog[open]" if presses[1:] else "dialog[open], #menu:popover-open").wait_for()
        yield name
    page.goto(url + paths["general"])
    send(page, "@Priya Raman have a look.")
    page.get_by_role("button", name="Invite").wait_for()
    yield "outsider"
    page.keyboard.press("Escape")
    expect(composer(page)).to_have_value(re.compile("Priya"))
    composer(page).fill("")
