import json
import re
from hashlib import sha256

import pytest

from buzznode.errors import BuzzError
from tests.support.attention import ABSENT

EVENT = {"type": "event", "since": "now", "channels": "all"}
TIMER = {"type": "timer", "prompt": "Tick", "interval_secs": 60}
CRON = {"type": "timer", "prompt": "Tick", "cron": "0 9 * * 1-5", "timezone": "UTC"}
COMMAND = {"type": "source", "provider": "attention/command", "config": {"command": ["true"]}}
KEY = "a" * 64


def asking(name="q", **question):
    return EVENT | {"classifier": {"questions": {name: {"question": "Is it?"} | question}}}


BAD_WATCHES = [
    (EVENT | {"id": "two words"}, "`id`"),
    (EVENT | {"id": "w\n"}, "`id`"),
    ({"type": "event", "channels": "all"}, "since"),
    (EVENT | {"since": 0}, "since"),
    (EVENT | {"channels": []}, "channels"),
    (EVENT | {"channels": ["nowhere"]}, "`channels`: no channel"),
    (EVENT | {"channels": ["general", "#general"]}, "`channels` names the same"),
    (EVENT | {"kinds": [70_000]}, "kinds"),
    (EVENT | {"kinds": [1]}, "`kinds` names nothing"),
    (EVENT | {"authors": [KEY], "exclude_authors": [KEY]}, "not both"),
    (EVENT | {"authors": ["Nobody"]}, "`authors`"),
    (EVENT | {"tags": {"h": ["x"]}}, "`tags`"),
    (EVENT | {"tags": {"t": [""]}}, "tags"),
    (EVENT | {"tags": {"t": ["é" * 513]}}, "tags.t"),
    (EVENT | {"tags": {"t": ["a\0"]}}, "`tags` holds a NUL"),
    (EVENT | {"name": "a\nb"}, "`name`"),
    (EVENT | {"root": KEY}, "`root` needs `channel`"),
    (EVENT | {"prompt": "Tick"}, "unknown field `prompt`"),
    (EVENT | {"colour": "red"}, "colour"),
    (asking("True"), "classifier.questions"),
    (asking(question=" "), "classifier.questions.q.question"),
    (asking(threshold=1), "threshold"),
    (TIMER | {"interval_secs": 59}, "interval_secs"),
    (TIMER | {"prompt": " "}, "`prompt`"),
    (TIMER | {"max_occurrences": 0}, "max_occurrences"),
    (TIMER | {"max_occurrences": None}, "max_occurrences"),
    (TIMER | {"expires_at": 5}, "`expires_at`"),
    (TIMER | CRON, "either `interval_secs`"),
    (CRON | {"timezone": None}, "`timezone`"),
    (CRON | {"timezone": "Mars/Olympus"}, "`timezone`"),
    (CRON | {"timezone": "Europe"}, "`timezone`"),
    (CRON | {"cron": "* * * * * *"}, "five fields"),
    (CRON | {"cron": "0 25 * * *"}, "`cron`: Bad hour"),
    (CRON | {"cron": "0 0 30 2 *"}, "`cron`"),
    (COMMAND | {"provider": "no/such"}, "`provider`"),
    (COMMAND | {"config": {"command": "ls -l"}}, r"`config`.*command"),
    (COMMAND | {"config": {"command": ["ls -l"]}}, "list of arguments"),
    (COMMAND | {"config": {"command": ["echo " + "long " * 60]}}, "list of arguments"),
    (COMMAND | {"config": {"command": ["ls"], "cwd": "here"}}, "`cwd`"),
    (COMMAND | {"config": {"command": ["ls"], "cwd": "/" + "x" * 300}}, "`cwd`"),
    (COMMAND | {"config": {"command": ["x" * 70_000]}}, "at most 65535 bytes"),
]


async def test_a_bad_watch_is_refused_naming_the_field(rig):
    await rig.tool("interest_set", id="duty", instructions="Do.", expected_state=ABSENT)
    for fields, words in BAD_WATCHES:
        with pytest.raises(BuzzError, match=f"^invalid.*{words}"):
            await rig.tool("watch_add", **{"interest": "duty", "id": "w", "expected_state": ABSENT} | fields)
    assert (await rig.tool("watch_list"))["watches"] == []


async def test_an_answer_carries_the_object_and_a_token_that_a_firing_changes(rig):
    now = int(rig.clock())
    added = await rig.watch("standup", "timer", interval_secs=3600, max_occurrences="unbounded")
    expected = {"id": "standup", "type": "timer", "interest_id": "duty", "prompt": "Tick standup"}
    expected |= {"enabled": True, "interval_secs": 3600, "armed_at": now, "max_occurrences": None}
    expected |= {"expires_at": None, "status": "armed", "used": 0, "next_due": now + 3600}
    digest = sha256(json.dumps(expected, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
    token = f"object-v1:{digest}"
    assert added == {
        "classifier": "unavailable",
        "result": "found",
        "expected_state": token,
        "object": expected,
    }

    await rig.advance(3600)
    with pytest.raises(BuzzError, match=r"^conflict: .*\(classifier: unavailable\)$"):
        await rig.tool("watch_remove", id="standup", expected_state=token)
    assert (await rig.change("watch_remove", "standup"))["expected_state"] == ABSENT


async def test_refusals(rig):
    state = (await rig.watch("w", "event"))["expected_state"]
    interest = (await rig.tool("interest_show", id="duty"))["expected_state"]
    for name, arguments, start in [
        ("watch_add", {"interest": "duty", "id": "w", "expected_state": state} | TIMER, "conflict"),
        ("watch_add", {"interest": "none", "id": "x", "expected_state": ABSENT} | TIMER, "not-found"),
        ("watch_show", {"id": "w", "interest": "other"}, "wrong-scope"),
        ("watch_disable", {"id": "gone", "expected_state": ABSENT}, "not-found"),
        ("watch_rearm", {"id": "w", "expected_state": state}, "invalid-operation"),
        ("watch_update", {"id": "w", "expected_state": state, "name": "x", "clear": ["name"]}, "invalid"),
        ("interest_set", {"id": "duty", "instructions": "Again.", "expected_state": ABSENT}, "conflict"),
        ("interest_set", {"id": "big", "instructions": "é" * 8193, "expected_state": ABSENT}, "invalid"),
        ("interest_remove", {"id": "duty", "expected_state": interest}, "invalid-operation"),
    ]:
        with pytest.raises(BuzzError, match=f"^{start}: "):
            await rig.tool(name, **arguments)


async def test_updating_clearing_and_listing(rig):
    await rig.watch("b", "event", name="Support", channel="general", classifier=asking()["classifier"])
    await rig.watch("a", "timer", interest="other", interval_secs=60)
    assert (await rig.tool("watch_list", search="Supp"))["watches"] == [
        {
            "id": "b",
            "interest_id": "duty",
            "name": "Support",
            "type": "event",
            "status": "enabled",
            "classified": True,
        }
    ]
    for narrowed in ({"interest": "other"}, {"type": "timer"}, {"status": "armed"}):
        assert [watch["id"] for watch in (await rig.tool("watch_list", **narrowed))["watches"]] == ["a"]

    changed = (await rig.change("watch_update", "b", is_reply=False, clear=["name", "channel"]))["object"]
    assert (changed["is_reply"], changed.keys() & {"name", "channel"}) == (False, set())
    changed = (await rig.change("watch_update", "a", cron="0 0 1 1 *", timezone="UTC"))["object"]
    assert ("interval_secs" in changed, changed["next_due"] % 86_400) == (False, 0)


async def test_limits_and_that_each_agent_has_its_own(rig):
    with pytest.raises(BuzzError, match="at most 1 MiB"):
        for number in range(100):
            await rig.tool("interest_set", id=f"i{number}", instructions="x" * 16_384, expected_state=ABSENT)
    other = await rig.add_agent("Twin")
    await rig.call("attention.switch", agent="Twin", on=True)
    with pytest.raises(BuzzError, match="100 Interests"):
        for number in range(101):
            await rig.tool(
                "interest_set", agent=other, id=f"i{number}", instructions="x", expected_state=ABSENT
            )
    assert len((await rig.tool("interest_list", agent=other))["interests"]) == 100


async def test_every_turn_ends_with_the_note_and_the_tools_stay_listed(rig):
    async def note():
        await rig.ask("@Scout hello")
        return re.search(r"<attention>\n(.*)\n</attention>$", rig.turns[-1].prompt)[1]

    assert "no Interests" in await note()
    await rig.watch("w", "timer", interval_secs=60)
    assert '["duty"]' in await note()
    listed = [tool.listing for tool in rig.services.toolbox.all()]
    await rig.call("attention.switch", agent="Scout", on=False)
    assert "Attention is off" in await note()
    assert [tool.listing for tool in rig.services.toolbox.all()] == listed
    with pytest.raises(BuzzError, match=r"^invalid-operation: Attention is off"):
        await rig.tool("watch_list")
    assert "watch_add" in await rig.tool_text("buzz_help", topic="attention")


async def test_the_owners_tab_shows_watches_and_its_buttons_work(rig):
    await rig.watch("w", "event", channel="general")
    await rig.send("news")
    await rig.advance(2)

    async def sections():
        return next(t for t in await rig.call("plugin.tabs", agent="Scout") if t["title"] == "Attention")[
            "sections"
        ]

    async def press(label):
        holders = [holder for section in await sections() for holder in (section, *section["items"])]
        button = next(
            button for holder in holders for button in holder["buttons"] if button["label"] == label
        )
        await rig.call(button["operation"], **button["arguments"])

    _, interest, history = await sections()
    assert interest["items"][0]["facts"]["Delivers to"] == "#general"
    assert [(item["status"], item["facts"]["For"]) for item in history["items"]] == [("silent", "1 event")]
    for label in ("Pause", "Resume", "Remove", "Delete", "Turn off"):
        await press(label)
    assert [section["title"] for section in await sections()] == [
        "Attention is off",
        "No Interests yet",
        "Latest wakes",
    ]


async def test_the_owner_is_told_the_problem_without_the_agents_code(rig):
    await rig.watch("t", "timer", interval_secs=60)
    for operation, arguments, problem in [
        ("pause", {"watch": "gone"}, "there is no watch"),
        ("remove_interest", {"interest": "gone"}, "there is no Interest"),
        ("remove_interest", {"interest": "duty"}, "first remove its watches"),
    ]:
        with pytest.raises(BuzzError, match=f"^{problem}"):
            await rig.call(f"attention.{operation}", agent="Scout", **arguments)
