import json

from buzznode.tools.bundled import bundled_tools
from tests.support.tools import caller, person


async def test_an_agent_runs_a_channel_of_its_own(node, quill):
    key = (await quill("channel_create", name="plans", visibility="open", about="What next")).split()[1]
    assert await quill("channel_update", channel="plans", topic="<Q3>", ttl=600) == f"updated {key}"
    assert (await quill("channel_get", channel=key)).splitlines() == [
        f'{key} "plans" (stream, open, ttl 600)',
        'about: "What next"',
        'topic: "\\u003cQ3\\u003e"',
        "members: 1",
        "your role: owner",
    ]
    assert await quill("channel_archive", channel=key) == f"archived {key}"
    await quill.refused("send", "archived", channel=key, text="hello")
    assert key not in await quill("channel_list")
    assert "archived" in await quill("channel_list", all=True, q="PLAN")
    assert await quill("channel_unarchive", channel=key) == f"unarchived {key}"
    await quill("send", channel=key, text="hello")
    await quill.refused("channel_create", "already exists", name="plans", visibility="open")
    assert await quill("channel_delete", channel=key) == f"deleted {key}"
    await quill.refused("channel_get", "no channel", channel=key)


async def test_an_agent_has_only_a_members_rights_in_its_owners_channel(node, quill):
    for tool, arguments in [
        ("channel_update", {"name": "mine"}),
        ("channel_archive", {}),
        ("channel_delete", {}),
        ("member_remove", {"pubkeys": ["Ada"]}),
        ("member_add", {"pubkeys": [(await caller(node, "Anvil")).key], "role": "admin"}),
    ]:
        await quill.refused(tool, "not authorized", **arguments)
    await quill.refused("member_add", "for yourself", pubkeys=[quill.key], role="owner")
    await quill.refused("channel_update", "at least one")
    assert await quill("channel_leave") == f"left {node.general}"
    assert await quill("channel_list") == "No channel matches."
    assert "not joined" in await quill("channel_list", all=True)
    assert await quill("channel_join") == f"joined {node.general}"
    assert node.general in await quill("channel_list", types=["stream"])


async def test_members_are_added_listed_and_removed(node, quill):
    bo, stranger = await person(node, "Bo"), "ab" * 32
    here = quill.at((await quill("channel_create", name="den", visibility="private")).split()[1])
    added, refused = (await here("member_add", pubkeys=["Bo", stranger], role="guest")).splitlines()
    assert added == f"{bo.pubkey} added"
    assert "not in this community" in refused
    assert sorted(await here.pages("member_list", limit=1)) == sorted(
        [[f'{bo.pubkey} "Bo" role guest'], [f'{quill.key} "Quill (scripted)" (you) role owner']]
    )
    assert await here("member_remove", pubkeys=[bo.pubkey]) == f"{bo.pubkey} removed"
    await here.refused("member_remove", "not a member", pubkeys=[bo.pubkey])
    await bo.update_profile(about="a" * 500)
    assert await quill("users", q="bo") == f'{bo.pubkey} "Bo" about "{"a" * 120} [cut: 380 more characters]"'
    assert "(your owner)" in await quill("users", ids=[node.owner.pubkey])
    assert await quill("users", q="nobody") == "Nobody matches."


async def test_dms_are_reused_and_a_solo_chat_includes_the_owner(node, quill):
    dm = await quill("dm", to=["Ada"])
    assert dm == await quill("dm", to=[node.owner.pubkey])
    assert await quill("channel_list", types=["dm"]) == f'{dm} "Ada" (dm, private)'
    await quill.refused("dm", "not in this community", to=["ab" * 32])
    await quill.refused("dm", "1 to 8", to=[quill.key])
    await quill("channel_create", name="side", visibility="private", solo=True)
    assert (await node.call("channel.show", channel="side"))["solo"]
    await quill.refused("channel_create", "private stream", name="x", visibility="open", solo=True)


async def test_a_canvas_keeps_revisions_and_refuses_a_stale_write(quill):
    assert "no canvas" in await quill("canvas_get")
    saved = [(await quill("canvas_set", content=f"v{n}")).split()[1] for n in range(22)]
    assert (await quill("canvas_get")).splitlines()[1] == '"v21"'
    assert [line.split()[0] for page in await quill.pages("canvas_history") for line in page] == saved[::-1]
    await quill.refused("canvas_set", "conflict", content="late", expected=saved[0])
    await quill.refused("canvas_restore", "conflict", id=saved[0], expected=saved[1])
    await quill.refused("canvas_set", "give the text")
    await quill.refused("canvas_set", "256 KiB", content="x" * 300_000)
    await quill.refused("canvas_get", "not a revision", id=(await quill.post(text="hello")).id)
    assert (await quill("canvas_restore", id=saved[0], expected=saved[-1])).startswith(f"restored {saved[0]}")
    assert (await quill("canvas_get")).splitlines()[1] == '"v0"'
    await quill("canvas_set", content=(long := "<line>\n" * 9000))
    assert "".join(json.loads(page[1]) for page in await quill.pages("canvas_get")) == long


async def test_notes_keep_what_an_update_leaves_out(node, quill):
    await quill.refused("notes_set", "needs a title", name="style", text="Tabs")
    await quill.refused("notes_set", "a-z", name="My Style", title="Style", text="Tabs")
    saved = await quill("notes_set", name="style", title="Style", text="Tabs", tags=["code"])
    assert saved == f"saved 30023:{quill.key}:style"
    await quill("notes_set", name="style", summary="How")
    heading, text = (await quill("notes_get", name="style")).splitlines()
    assert (heading.endswith('title "Style" summary "How" tags "code"'), text) == (True, '"Tabs"')

    anvil = await caller(node, "Anvil")
    await anvil.refused("notes_rm", "you have no note", name="style")
    await anvil("notes_set", name="style", title="Mine", text="Spaces")
    await anvil.refused("notes_get", "several members", name="style", limit=1)
    assert (await anvil("notes_get", name="style", author=quill.key)).endswith('"Tabs"')
    assert (await anvil("notes_get", name="style", latest=True)).startswith('"style" by')
    assert await anvil("notes_get", tag="code") == heading.replace(" (you)", f" owner {node.owner.pubkey}")

    assert await quill("notes_rm", name="style") == saved.replace("saved", "deleted")
    await quill.refused("notes_get", "no note", name="style", author=quill.key)
    await quill("notes_set", name="style", title="Again", text="Both")
    assert (await quill("notes_get", name="style", author=quill.key)).endswith('"Both"')


async def test_a_private_channel_stays_private_through_every_tool(node, quill, tmp_path):
    den = (await node.call("channel.create", name="den", private=True, about="classified"))["id"]
    (file := tmp_path / "classified.txt").write_text("classified")
    sent = (await node.call("message.send", channel=den, text="classified", files=[str(file)]))["event"]
    url = next(tag[1].split()[1] for tag in sent["tags"] if tag[0] == "imeta")
    revision = await node.call("channel.canvas_set", channel=den, text="classified")
    await node.send("classified", den, reply_to=sent["id"])
    await quill("send", text=f"quoting {url} grants nothing")
    before = node.community.state.channels[den]

    others = {"text": "x", "emoji": "x", "pubkeys": ["Ada"], "expected": revision, "id": revision}
    links = {"message_url": f"buzz://message?channel={den}&id={sent['id']}", "url": url}
    ways_in = [("channel", den), ("channel", "den"), *links.items()]
    ways_in += [
        (field, key)
        for field in ("id", "thread", "reply", "parent", "before_id")
        for key in (sent["id"], sent["id"][:8], revision)
    ]
    tried = set()
    for tool in bundled_tools():
        schema = tool.listing["inputSchema"]
        required = {name: (others | {"channel": "general"}).get(name) for name in schema["required"]}
        for field, value in ways_in:
            if field in schema["properties"]:
                why = "no channel is called|no message has|no such attachment"
                assert "classified" not in await quill.refused(tool.name, why, **required | {field: value})
                tried.add(tool.name)
    assert len(tried) >= 23
    assert await quill("read", q="classified") == "No message matches."
    assert den not in await quill("channel_list", all=True, types=["stream", "system"])
    assert node.community.state.channels[den] == before

    await node.call("channel.add", channel=den, member="Quill")
    assert "classified" in await quill("read", thread=sent["id"])
    await quill("media_get", url=url)
    await node.call("channel.remove", channel=den, member="Quill")
    await quill.at(den, sent["id"]).refused("read", "no channel")
