import pytest

from buzznode.agents.expression import compile_filter
from buzznode.errors import BuzzError
from tests.support.community import enrol, publish
from tests.support.node import on_request, reply

EVENT = {"content": 'déploy "now"', "author": "ab", "channel_id": "c", "kind": 9, "timestamp": 100}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (r'str_contains(content, "\"now\"") && author != "cd"', True),
        ('str_starts_with(content, "now") || str_ends_with(author + channel_id, "bc")', True),
        ("str_len(content) == 13", True),
        ("1 + 2 * 3 == 7 && (1 + 2) * 3 == 9 && 10 - 4 - 3 == 3", True),
        ("-2 ^ 2 == -4 && timestamp % 30 == 10", True),
        ("!(kind == 9) || 1.5 > 2", False),
        ("true || false && false", True),
    ],
)
def test_filters(text, value):
    assert compile_filter(text)(EVENT) is value


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("kind = 9", "expected the end, found `=`"),
        ("kind", "must be true or false"),
        ('kind == "9"', "must be a number"),
        ('content * 9 == ""', "must be text"),
        ("str_len(content", "expected `\\)`, found the end"),
        ("__import__", "expected a value"),
        ('"open', "expected a value"),
        ("kind ==", "found the end"),
        ("(" * 3000, "at most"),
    ],
)
def test_a_bad_filter_is_refused_when_it_is_saved(text, problem):
    with pytest.raises(BuzzError, match=problem):
        compile_filter(text)


RULES = """
[[rules]]
name = "mentions"
require_mention = true

[[rules]]
name = "broken"
filter = 'str_contains(content, "boom") && 1 / (kind - 9) > 0'

[[rules]]
name = "deploys"
channels = ["general"]
filter = 'str_contains(content, "deploy")'
"""


async def test_rules_wake_an_agent_without_a_mention(node):
    await node.call("channel.create", name="other")
    await node.add_agent("Ops", on_request("", reply("on it")), channels=["general", "other"])
    await node.call("agent.edit", agent="Ops", settings={"rules": RULES})
    stranger = await publish(node.community, await enrol(node.community), 9, [["h", node.general]], "deploy")

    sent = [await node.ask(text) for text in ("please deploy", "lunch?", "@Ops lunch?", "boom deploy")]
    sent += [await node.ask("deploy", "other"), stranger.id]

    assert [[w.label for w in node.wakes(message)] for message in sent] == [
        ["rule deploys"],
        [],
        ["mention"],
        [],
        [],
        [],
    ]


@pytest.mark.parametrize(
    ("rules", "problem"),
    [
        ('[[rules]]\nname = "a"\nfilter = "kind ="', "filter of rule 'a'"),
        ('[[rules]]\nname = "a"\n[[rules]]\nname = "a"', "a name of its own"),
        ('[[rules]]\nname = "a"\nfliter = "true"', "fliter"),
        ("[[rules]\n", "line 1"),
    ],
)
async def test_bad_rules_are_refused_and_change_nothing(node, rules, problem):
    await node.add_agent("Ops")
    with pytest.raises(BuzzError, match=problem):
        await node.call("agent.edit", agent="Ops", settings={"rules": rules, "about": "changed"})
    assert (await node.call("agent.show", agent="Ops"))["about"] == ""
