"""One visit to every feature, through each interface that offers it."""

import json
import re
import time
from typing import Any, NamedTuple

from buzznode.custody.signer import Signer
from buzznode.nostr import kinds
from tests.support.relay_client import Client

from .clients import Clients

AGENT = "Quill"  # the one whose tools are called
#: A common word, a rare pair, and what the search box holds after two keys.
SEARCHES = {"a common word": "value", "a rare pair": "metaclass namespace", "two letters": "ex"}


class Scene(NamedTuple):
    number: int  # of the visit, which keeps its names apart from the last one's
    busy: str  # a channel's id
    quiet: str
    root: str  # a thread in the busy channel
    veteran: str  # the key of an agent with a past


def messages(c: Clients, s: Scene) -> None:
    op = c.operation
    sent = op("message.send", channel=s.busy, text=f"visit{s.number}", reply_to=s.root)["event"]["id"]
    assert op("message.search", "a new word", text=f"visit{s.number}")
    for note, text in SEARCHES.items():
        op("message.search", note, text=text)
        c.page("/search/results", note, q=text)
        c.tool("read", note, q=text)
    op("message.search", "a common word in a quiet channel", text="value", channel=s.quiet)
    op("message.search", "a common word by one author", text="value", author=s.veteran)
    op("message.edit", message=sent, text="edited")
    op("message.react", message=sent, emoji="👍")
    op("message.typing", channel=s.busy)
    op("compose.review", channel=s.busy, text=f"@{AGENT} hello")
    op("compose.send", channel=s.busy, text="hello", nonce=f"{s.number:032}")
    op("message.read", "a thread", channel=s.busy, thread=s.root)
    for route in ("", "/menu", "/reactions", "/edit", "/text"):
        c.page("/messages/{message}" + route, message=sent)
    assert "edited" in c.page("/threads/{root}", root=s.root)
    op("message.delete", message=sent)
    for note, channel in (("busy", s.busy), ("quiet", s.quiet)):
        op("message.read", note, channel=channel)
        op("channel.show", note, channel=channel)
        for route in ("", "/header", "/latest", "/add", "/members", "/settings", "/canvas"):
            c.page("/chat/{channel}" + route, note, channel=channel)
        for route in ("/composer/choices", "/composer/recipients", "/latest/{channel}"):
            c.page(route, note, channel=channel)
        for tool in ("read", "channel_get", "member_list", "canvas_get", "canvas_history"):
            c.tool(tool, note, channel=channel)
        c.tool("read", f"{note}, by one author", channel=channel, author=s.veteran)
        op("unread.clear", note, channel=channel)


def channels_and_members(c: Clients, s: Scene) -> None:
    op, name = c.operation, f"made-{s.number}"
    op("channel.create", name=name)
    op("channel.delete", channel=name)
    op("channel.edit", channel=s.busy, topic=name)
    op("channel.canvas_set", channel=s.busy, text=name)
    newcomer = Signer().pubkey
    op("member.add", member=newcomer)
    op("channel.add", channel=s.busy, member=newcomer)
    op("channel.remove", channel=s.busy, member=newcomer)
    op("channel.dm_hide", channel=op("channel.dm", members=[newcomer])["id"])
    op("member.archive", member=newcomer)
    op("member.remove", member=newcomer)
    op("channel.remove", "with a past", channel=s.busy, member=s.veteran)
    op("channel.add", "with a past", channel=s.busy, member=s.veteran)
    op("member.rename", name=f"Owner {s.number}")
    op("member.status", text=name)
    op("audit.member", member=s.veteran, since=int(time.time()) - 7 * 86_400)
    op("folder.bind", channel=s.quiet, folder=str(c.node.folder))
    op("folder.unbind", channel=s.quiet)
    op("team.create", name=name, members=[s.veteran])
    op("team.delete", team=name)
    c.page("/people/{member}", member=s.veteran)
    c.page("/settings/audit", "one member", member=s.veteran)


def agents(c: Clients, s: Scene) -> None:
    op, name = c.operation, f"Made{s.number}"
    op("agent.add", settings={"name": name, "type": "acp", "command": ["false"]})
    op("agent.edit", agent=name, settings={"instructions": "Be brief."})
    op("catalog.share", agent=name)
    op("catalog.unshare", agent=name)
    op("life.delete", agent=name)
    op("memory.write", agent=s.veteran, slug="core", text=name)
    op("memory.read", agent=s.veteran, slug="core")
    for operation in ("agent.show", "agent.turns", "memory.list", "attention.history", "plugin.tabs"):
        op(operation, agent=s.veteran)
    op("share.export", agent=s.veteran)
    for route in ("", "/settings", "/permissions", "/activity", "/memory"):
        c.page("/agents/{agent}" + route, agent=s.veteran)
    for route in ("picture", "retype", "delete-agent", "export-agent"):
        c.page(f"/dialogs/{route}/{{agent}}", agent=s.veteran)
    c.page("/composer/agent", channel=s.busy, agent=s.veteran)
    mention = op("message.send", "and its answer", channel=s.busy, text=f"@{AGENT} ping", wait=True)
    op("wake.why", event=mention["event"]["id"])
    turn = op("agent.turns", agent=AGENT)[0]["id"]
    op("agent.transcript", turn=turn)
    c.page("/turns/{turn}", turn=turn)


def lists(c: Clients, s: Scene) -> None:
    listed = (
        "agent approval attention catalog channel community device draft member pack peer plugin team wake"
    )
    for module in listed.split():
        c.operation(f"{module}.list")
    for operation in ("node.status", "approval.rules", "attention.offers", "peer.incoming", "session.link"):
        c.operation(operation)
    routes = """/ /sidebar /palette /communities /preferences /shortcuts /channels /members /inbox /search
        /usage /agents /agents/catalog /agents/teams /agents/packs /sync /settings/audit /settings/plugins
        /settings/communities /settings/keys /dialogs/new-channel /dialogs/new-message /dialogs/new-solo
        /dialogs/add-member /dialogs/export-history /dialogs/invite /dialogs/add-peer /dialogs/team"""
    for route in routes.split():
        c.page(route)
    c.page("/usage", "90 days", days=90)


def tools(c: Clients, s: Scene) -> None:
    tool, name = c.tool, f"tool-{s.number}"
    sent = tool("send", channel=s.busy, text=name).split()[1]
    tool("edit", id=sent, text="edited")
    tool("react", id=sent, emoji="👀")
    assert "edited" in tool("read", "one message", id=sent)
    tool("read", "a thread", channel=s.busy, thread=s.root)
    tool("delete", id=sent)
    tool("send_diff", channel=s.busy, diff="--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n")
    tool("mem_set", slug=name, text="a fact")
    assert "a fact" in tool("mem_get", slug=name)
    tool("mem_get", "a search", q="fact")
    tool("notes_set", name=name, title=name, text="a note")
    tool("notes_get", name=name)
    tool("notes_rm", name=name)
    tool("channel_create", name=name, visibility="open")
    tool("member_add", channel=name, pubkeys=[s.veteran])
    tool("channel_update", channel=name, topic="a topic")
    tool("channel_archive", channel=name)
    tool("users", q="Agent")
    tool("dm", to=[c.owner.pubkey])
    for plain in ("channel_list", "buzz_help", "interest_list", "watch_list", "attention_sources"):
        tool(plain)
    absent = "object-v1:absent"
    tool("interest_set", id=name, instructions="Watch.", expected_state=absent)
    watch = {"type": "event", "since": "now", "channels": [s.quiet], "kinds": [kinds.REACTION]}
    tool("watch_add", interest=name, id=name, expected_state=absent, **watch)
    (state,) = set(re.findall(r'"expected_state":(".*?")', tool("watch_show", id=name)))
    tool("watch_disable", id=name, expected_state=json.loads(state))


def plugins(c: Clients, s: Scene) -> None:
    assert f"counted {s.number + 1}" in c.tool("tally_add", "(a plugin's)", item=str(s.number))
    c.plugin("tally", "turns", "of a week", since=time.time() - 7 * 86_400)
    assert all(c.plugin("tally", "place", channel=s.busy, root=s.root))
    c.plugin("tally", "note", agent=AGENT)
    c.plugin("tally", "wake", agent=AGENT)
    assert c.node.settle() == []
    c.plugin("usage", "report", days=30)
    c.operation("plugin.tabs", "the node's")
    c.operation("plugin.disable", plugin="usage")
    c.operation("plugin.enable", plugin="usage")


def commands(c: Clients, s: Scene) -> None:
    c.command("send", s.busy, f"by command {s.number}")
    assert f"by command {s.number}" in c.command("read", s.busy)
    c.command("search", SEARCHES["a rare pair"])
    c.command("why", s.root)
    c.command("agent show", s.veteran)
    c.command("memory list", s.veteran)
    c.command("channel show", s.busy)
    for words in ("status", "usage", "wakes", "approvals", "open --print", "--version", "--help"):
        c.command(words)
    groups = "agent attention catalog channel community device drafts member pack peer plugin team"
    for group in groups.split():
        c.command(f"{group} list")


def filters(c: Clients, s: Scene) -> dict[str, dict[str, Any]]:
    """What Nostr clients ask for."""
    chat, me = {"kinds": [kinds.MESSAGE], "limit": 50}, [c.owner.pubkey]
    return {
        "a busy channel": chat | {"#h": [s.busy]},
        "a quiet channel": chat | {"#h": [s.quiet]},
        "both channels": chat | {"#h": [s.busy, s.quiet]},
        "a year ago": chat | {"#h": [s.busy], "until": int(time.time()) - 365 * 86_400},
        "one author in a quiet channel": chat | {"#h": [s.quiet], "authors": [s.veteran]},
        "a thread": chat | {"#e": [s.root]},
        "mentions": chat | {"#p": me},
        "mentions of two": chat | {"#p": [*me, s.veteran]},
        "mentions in a quiet channel": chat | {"#p": me, "#h": [s.quiet]},
        "one author": chat | {"authors": [s.veteran]},
        "an author's reactions": {"kinds": [kinds.REACTION], "authors": [s.veteran], "limit": 50},
        "messages and reactions": {"kinds": [kinds.MESSAGE, kinds.REACTION], "limit": 50},
        "profiles": {"kinds": [kinds.PROFILE]},
        "channels": {"kinds": [kinds.CHANNEL_METADATA, kinds.CHANNEL_MEMBERS]},
        **{f"search, {note}": chat | {"search": text} for note, text in SEARCHES.items()},
    }


async def relay(c: Clients, s: Scene, socket: Client) -> None:
    for note, wanted in filters(c, s).items():
        with c.timing("WebSocket", "REQ", note):
            found = await socket.fetch(wanted)
        assert found == c.bridge("/query", note, [wanted]), note
    busy = {"kinds": [kinds.MESSAGE], "#h": [s.busy]}
    with c.timing("WebSocket", "EVENT"):
        await socket.post(kinds.MESSAGE, [["h", s.busy]], f"by socket {s.number}")
    with c.timing("WebSocket", "COUNT", "a busy channel"):
        count = await socket.count(busy)
    assert c.bridge("/count", "a busy channel", [busy]) == {"count": count}
    event = c.owner.sign(kinds.MESSAGE, [["h", s.busy]], f"by bridge {s.number}")
    assert c.bridge("/events", "", event)["accepted"]
    window = {"top_level": True, "include_aux": True, "include_summaries": True, "limit": 50}
    assert c.bridge("/query", "a window with summaries", [busy | window])
    assert c.bridge("/query", "a thread by depth", [busy | {"#e": [s.root], "depth_limit": 9}])
    feeds = {"feed_types": ["mentions", "needs_action", "activity"], "kinds": [kinds.MESSAGE]}
    assert c.bridge("/query", "the home feeds", [feeds])


PARTS = (messages, channels_and_members, agents, lists, tools, plugins, commands)
