"""A member of the community gets nothing from a private channel that they are not in, by any route."""

import random
import time

import pytest

from buzznode.custody.signer import Signer
from buzznode.nostr import kinds
from buzznode.nostr.event import encode
from buzznode.nostr.threads import reply_tags
from tests.support.community import create_channel, enrol, picture, publish
from tests.support.relay_client import ids, running_relay

KINDS = [5, 7, 9, 9000, 9002, 9007, 20002, 30023, 39000, 39001, 39002, 40003, 40099, 40100, 45001]


async def converse(site, author, channel, word, mentioned):
    """Every sort of channel content, each naming `mentioned` where it can."""

    async def post(kind, *tags, content=word):
        return await publish(site.community, author, kind, [*tags, ["t", "shared"]], content)

    h, p = ["h", channel], ["p", mentioned]
    root = await post(9, h, p, content=f"shared {word} {time.time()}")
    undone = await post(7, ["e", root.id], content="-")
    await post(5, ["e", undone.id])
    await post(9, h, p, *reply_tags(root.id), content=f"shared {word}")
    await post(7, ["e", root.id], p)
    await post(kinds.EDIT, h, ["e", root.id])
    await post(kinds.CHANNEL_EDIT, h, ["topic", word + root.id])
    await post(kinds.NOTE, h, ["d", word + root.id])
    for kind in (kinds.FORUM_POST, kinds.CANVAS, kinds.TYPING, kinds.REMINDER):
        await post(kind, h, p, content=word + root.id)


def random_filter(rng, events, channels, people):
    some = rng.sample(events, 4)
    options = {
        "kinds": rng.sample(KINDS, rng.randint(1, len(KINDS))),
        "ids": ids(some),
        "authors": people,
        "#h": rng.sample(channels, rng.randint(1, 2)),
        "#e": [rng.choice([value for event in events for value in event.values("e")])],
        "#d": channels,
        "#p": people[:1],
        "#t": ["shared"],
        "search": rng.choice(["shared", "secret"]),
        "limit": rng.randint(1, 9),
    }
    return {
        name: value for name, value in options.items() if rng.random() < (0.7 if name == "kinds" else 0.2)
    }


def random_extras(rng):
    return rng.choice(
        [
            {},
            {"page": 2},
            {"depth_limit": 9},
            {"search_mode": "prefix", "search_sort": "newest"},
            {"feed_types": ["mentions", "needs_action", "activity"]},
            {"top_level": True, "include_aux": True, "include_summaries": True},
        ]
    )


@pytest.mark.parametrize("who", ["never a member", "removed", "shut out", "a member's agent"])
async def test_no_filter_count_search_lookup_or_subscription_reveals_a_private_channel(tmp_path, who):
    rng = random.Random(who)
    async with running_relay(tmp_path) as site:
        community, insider = site.community, await enrol(site.community)
        outsider = Signer() if who == "a member's agent" else await enrol(community)
        public = await create_channel(community, insider, "public")
        visibility = "open" if who == "shut out" else "private"
        private = await create_channel(community, insider, "plans", visibility=visibility)
        out, inside = await site.join(outsider, insider.attest(outsider.pubkey)), await site.join(insider)
        h, p, live = ["h", private], ["p", outsider.pubkey], []
        if who == "removed":
            await publish(community, insider, kinds.CHANNEL_ADD, [h, p])
        if who in ("removed", "shut out"):  # they read it, and subscribe, while they still may
            for name, wanted in {
                "any": {},
                "one": {"#h": [private]},
                "two": {"#h": [public, private]},
            }.items():
                assert await out.subscribe(name, wanted | {"kinds": KINDS})
                live.append(name)
            ousting = (
                (kinds.CHANNEL_REMOVE, [h, p])
                if who == "removed"
                else (kinds.CHANNEL_EDIT, [h, ["visibility", "private"]])
            )
            await publish(community, insider, *ousting)

        async def both_converse():
            await converse(site, insider, public, "open", outsider.pubkey)
            await converse(site, insider, private, "secret", outsider.pubkey)

        def stored(channel):
            return [entry.event for entry in community.log.where("1") if entry.channel == channel]

        await both_converse()
        events, people = stored(public) + stored(private), [outsider.pubkey, insider.pubkey]
        secrets = set(ids(stored(private)))
        got, insider_got = [], []
        for n in range(60):
            wanted = random_filter(rng, events, [public, private], people)
            found = await out.subscribe(str(n), wanted)
            count, http_count = (
                await out.count(wanted),
                (await site.call(outsider, "/count", [wanted])).json(),
            )
            if isinstance(found, list):
                got += found
                live.append(str(n))
                everything = await out.fetch({name: wanted[name] for name in wanted.keys() - {"limit"}})
                assert count == http_count["count"] == len(everything), wanted
                got += everything
            else:
                assert count == found
                assert http_count.get("count", 0) == 0
            lookup = wanted | random_extras(rng)
            for reader, haul in ((outsider, got), (insider, insider_got)):
                if (response := await site.call(reader, "/query", [lookup])).status_code == 200:
                    haul += response.json()
        got += await site.query(outsider, {"kinds": KINDS, "#h": [private], "top_level": True})
        await inside.subscribe("control", {"#h": [private], "limit": 0})
        await both_converse()
        delivered = [event for name in live for event in await out.delivered(name)]

        assert len(secrets.intersection(ids(insider_got))) > 5, "the filters must be able to find them"
        assert len(await inside.delivered("control")) > 10
        assert len(got) > 20 and len(delivered) > 20
        assert set(ids(stored(private))).isdisjoint(ids(got + delivered))
        assert all(
            ["h", private] not in event["tags"] for event in got if event["kind"] == kinds.WINDOW_BOUNDS
        )
        assert b"secret" not in encode(got + delivered)


async def test_no_media_url_reveals_a_private_channels_file(tmp_path):
    async with running_relay(tmp_path) as site:
        community, insider, outsider = (
            site.community,
            await enrol(site.community),
            await enrol(site.community),
        )
        public = await create_channel(community, site.owner, "public")
        private = await create_channel(community, site.owner, "private", insider, visibility="private")
        blob = await site.upload(site.owner, picture("PNG"))
        await publish(community, site.owner, 9, [["h", private]], blob["url"])
        await publish(community, outsider, 9, [["h", public]], f"a guess: {blob['url']}")
        for name in (blob["sha256"], *(blob[field].rpartition("/")[2] for field in ("url", "thumb"))):
            assert (await site.download(insider, name)).status_code == 200
            assert (await site.download(outsider, name)).status_code == 404
            assert (await site.download(Signer(), name)).status_code == 403
            assert (await site.http.get(f"/media/{name}")).status_code == 401
