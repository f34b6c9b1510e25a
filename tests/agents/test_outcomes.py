"""A turn that fails, says nothing or is cut short never does so silently."""

import time
from contextlib import suppress

import pytest
import trio

from buzznode.agents import outcomes
from buzznode.errors import BuzzError
from tests.support.community import enrol
from tests.support.harness import odd_agent
from tests.support.node import on_request, reply, running_node

WORK = {"write": "begun.txt", "text": "x"}
HANG = {"pause": 600}
RESUME = {"when": "<resumed>", "steps": [reply("resumed")]}


@pytest.fixture(autouse=True)
def immediate_retries(monkeypatch):
    monkeypatch.setattr(outcomes, "FIRST_RETRY_SECONDS", 0)


async def test_an_agent_that_forgets_to_post_is_reminded_once(node):
    await node.add_agent(
        "Shy", {"when": "<reminder>", "steps": [reply("here it is")]}, on_request("", {"say": "hm"})
    )

    await node.ask("@Shy hello")

    assert await node.texts() == ["@Shy hello", "here it is"]


async def test_its_words_are_posted_for_it_if_only_the_owner_would_read_them(node):
    await node.add_agent("Other", on_request("", reply()))
    await node.add_agent("Shy", on_request("", {"say": "Ask @Other about it."}))

    message = await node.ask("@Shy hello")

    assert await node.texts(thread=message) == ["@Shy hello", "Ask @Other about it."]
    assert (len(node.prompts("Shy")), node.prompts("Other")) == (2, [])


async def test_elsewhere_its_words_wait_for_the_owner_to_post_them(node):
    await enrol(node.community)
    await node.add_agent("Shy", on_request("", {"say": "Private thoughts."}))
    message = await node.ask("@Shy hello")
    (wake,) = await node.call("wake.why", event=message)
    assert (wake["state"], wake["unposted"], await node.texts()) == (
        "silent",
        "Private thoughts.",
        ["@Shy hello"],
    )

    await node.call("wake.act", action="post", wakes=[wake["id"]])

    assert await node.texts(thread=message) == ["@Shy hello", "Private thoughts."]
    with pytest.raises(BuzzError, match="answered, so you cannot post"):
        await node.call("wake.act", action="post", wakes=[wake["id"]])


async def test_an_agents_mention_may_end_in_silence(node):
    await node.add_agent("Quiet", on_request("", {"say": "Nothing to add."}))
    await node.add_agent("Teller", on_request("", reply("@Quiet for your information")))

    await node.ask("@Teller go")

    assert await node.texts() == ["@Teller go", "@Quiet for your information"]
    assert len(node.prompts("Quiet")) == 1


async def test_a_crashing_agent_is_tried_up_to_the_cap_and_reported_once(node):
    await node.add_agent("Frail", on_request("", {"exit": 3}))

    message = await node.ask("@Frail hello")

    (wake,) = node.wakes(message)
    assert (wake.state, wake.attempts, len(node.prompts("Frail"))) == ("failed", 3, 3)
    _, report = await node.texts(thread=message)
    assert wake.reason in report


async def test_retries_wait_longer_each_time(node, monkeypatch):
    monkeypatch.setattr(outcomes, "FIRST_RETRY_SECONDS", 100)
    await node.add_agent("Frail", on_request("", {"fail": "429 rate limit"}))
    message = await node.send("@Frail hello")
    waits = []

    for attempt in (1, 2):
        wake = await node.wake_in(message, "queued", "running")
        await node.until(
            lambda wake=wake, attempt=attempt: wake.state == "queued" and wake.attempts == attempt
        )
        waits.append(round(wake.not_before - time.time(), -2))
        wake.not_before = 0
        node.runner.changes.notify("wake", wake)

    assert waits == [100, 400]


async def test_a_turn_that_has_changed_something_is_not_repeated_unasked(node):
    await node.add_agent("Frail", RESUME, on_request("", WORK, {"exit": 3}))
    message = await node.ask("@Frail hello")
    assert (node.wakes(message)[0].state, len(node.prompts("Frail"))) == ("failed", 1)

    assert await node.call("wake.act", action="retry") == [node.wakes(message)[0].id]

    await node.wake_in(message, "answered")


async def test_a_missing_program_is_named_at_the_message(node):
    await node.add_agent("Ghost", type="acp", command=["no-such-agent-program"], options={})

    message = await node.ask("@Ghost hello")

    assert node.wakes(message)[0].state == "failed"
    assert "no-such-agent-program" in (await node.texts(thread=message))[1]


async def test_a_turn_that_never_ends_is_stopped_at_its_deadline(mock_clock, node):
    mock_clock.rate = 1  # the agent is a real process, whose end takes real time
    await node.add_agent("Slow", on_request("", WORK, HANG))
    message = await node.send("@Slow hello")
    wake = await node.wake_in(message, "running")
    await node.until(lambda: wake.acted)

    mock_clock.jump(3 * 3600)

    assert "past its deadline" in (await node.wake_in(message, "failed")).reason
    await node.until(lambda: not any(each.has_process for each in node.runner.lanes.conversations.values()))


async def test_a_restart_settles_each_turn_by_how_far_it_had_come(tmp_path):
    async with running_node(tmp_path) as node:
        await node.add_agent(
            "Echo",
            RESUME,
            on_request("thinking", {"wait_for": str(tmp_path / "go")}, reply("thought")),
            on_request("working", WORK, HANG),
            on_request("replied", reply("replied"), HANG),
        )
        messages = [
            await node.send(f"@Echo {stage}") for stage in ("thinking", "working", "working too", "replied")
        ]
        wakes = [await node.wake_in(message, "running") for message in messages]
        await node.until(lambda: wakes[1].acted and wakes[2].acted and wakes[3].posted)

    (tmp_path / "go").touch()
    async with running_node(tmp_path) as node:
        await node.wake_in(messages[0], "answered")
        assert [node.wakes(m)[0].state for m in messages] == [
            "answered",
            "interrupted",
            "interrupted",
            "answered",
        ]

        await node.call("wake.act", action="dismiss", wakes=[wakes[2].id])
        assert await node.call("wake.act", action="resume") == [wakes[1].id]
        await node.wake_in(messages[1], "answered")

        answers = [(await node.texts(thread=message))[1:] for message in messages]
        assert answers == [["thought"], ["resumed"], [], ["replied"]]
        assert await node.call("wake.list") == []


async def test_a_reply_that_may_not_have_been_the_last_leaves_the_turn_resumable(tmp_path):
    async with running_node(tmp_path) as node:
        await node.add_agent(
            "Echo",
            RESUME,
            on_request("first", {"wait_for": str(tmp_path / "go")}, reply("about the first"), HANG),
        )
        first = await node.send("@Echo first")
        await node.wake_in(first, "running")
        second = await node.send("@Echo second", reply_to=first)
        steered = await node.wake_in(second, "running")
        (tmp_path / "go").touch()
        await node.until(lambda: steered.posted)

    async with running_node(tmp_path) as node:
        found = [(await node.call("wake.why", event=message))[0] for message in (first, second)]
        assert [(wake["state"], wake["actions"]) for wake in found] == [
            ("answered", ["resume"]),
            ("interrupted", ["resume", "dismiss"]),
        ]

        assert await node.call("wake.act", action="resume") == [steered.id]

        assert await node.call("wake.settle") == []
        assert (await node.texts(thread=first))[2:] == ["about the first", "resumed"]


async def test_a_turn_that_fails_after_a_first_word_can_be_resumed(node):
    await node.add_agent(
        "Frail",
        RESUME,
        on_request("", reply("on it"), {"exit": 3}),
    )
    message = await node.ask("@Frail hello")

    await node.call("wake.act", action="resume", wakes=[node.wakes(message)[0].id])

    await node.call("wake.settle")
    assert (await node.texts())[-1] == "resumed"


async def test_pressing_post_twice_posts_once(node):
    await enrol(node.community)
    await node.add_agent("Shy", on_request("", {"say": "Private thoughts."}))
    (wake,) = node.wakes(await node.ask("@Shy hello"))

    async def post():
        with suppress(BuzzError):
            await node.call("wake.act", action="post", wakes=[wake.id])

    async with trio.open_nursery() as nursery:
        nursery.start_soon(post)
        nursery.start_soon(post)

    assert await node.texts() == ["@Shy hello", "Private thoughts."]


async def test_a_steer_counts_against_the_same_cap_as_a_crash(node, tmp_path):
    await node.add_agent(
        "Frail",
        {"when": "<new-message-arrived", "steps": []},
        on_request("slow", reply("early"), {"wait_for": str(tmp_path / "go")}),
        on_request("extra", {"exit": 3}),
    )
    wake = await node.wake_in(root := await node.send("@Frail slow"), "running")
    await node.until(lambda: wake.posted)
    await node.wake_in(extra := await node.send("@Frail extra", reply_to=root), "running")

    (tmp_path / "go").touch()

    await node.wake_in(extra, "failed")
    assert sum('Request: "@Frail extra' in prompt for prompt in node.prompts("Frail")) == 3


@pytest.mark.parametrize(
    ("permissions", "call", "attempts"),
    [
        ("ask", {"kind": "execute"}, 1),
        ("trusted", {"kind": "other"}, 1),
        ("trusted", {"kind": "read"}, 2),
        ("trusted", {"kind": "other", "name": "mcp__buzz__read"}, 2),
    ],
)
async def test_a_turn_that_may_have_acted_without_asking_is_not_repeated(
    node, monkeypatch, permissions, call, attempts
):
    monkeypatch.setattr(outcomes, "MAX_ATTEMPTS", 2)
    crash = f"def exec(code): update('tool_call', toolCallId='t', **{call}); os._exit(3)"
    await node.add_agent("Bold", type="acp", command=odd_agent(crash), permissions=permissions)

    (wake,) = node.wakes(await node.ask("@Bold hello"))

    assert (wake.state, wake.attempts) == ("failed", attempts)
