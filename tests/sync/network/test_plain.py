"""Open channels mirrored on an ordinary relay."""

import time

import pytest

from buzznode.community.replication import replicate
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from buzznode.store.entry import Origin
from buzznode.sync import reconciliation
from tests.support.peers import chatter, history, link_of, sync, team_in, until_has, until_state
from tests.sync.network.ordinary_relay import ordinary_relay


async def mirrored(team, serve=False, **options):
    relay, ada = await team.enter(ordinary_relay(**options)), await team.node("Ada")
    bo = await team.member(ada, "Bo", serve=serve)
    await bo.call("peer.remove", peer=str((await sync(bo))["id"]))
    for node in (ada, bo):
        await node.call("peer.add", url=relay.url, plain=["general"])
    if not serve:
        await sync(ada, bo)
    return relay, ada, bo


@pytest.mark.parametrize(
    "options", [{}, {"negentropy": False, "page": 8}, {"negentropy": None}, {"auth": True, "page": 8}]
)
async def test_two_nodes_converge(tmp_path, monkeypatch, options):
    if options.get("negentropy", True) is None:
        monkeypatch.setattr(reconciliation, "SILENCE_SECONDS", 0.01)
    async with team_in(tmp_path) as team:
        _, ada, bo = await mirrored(team, **options)
        for age in range(1, 7):  # pages end within a second
            await chatter(bo, 5, seed=age, at=int(time.time()) - age)
        assert (await bo.call("peer.list"))[0]["backlog"] == 30
        slip = await ada.send("a slip")
        await sync(ada, bo, ada)
        await bo.community.publish(bo.owner.sign(kinds.REACTION, [["e", await bo.send("no h tag")]], "+"))
        await ada.call("message.delete", message=slip)
        await ada.call("channel.edit", channel="general", topic="mirrors")
        await sync(ada, bo, ada)
        assert history(ada) == history(bo) and slip not in history(bo)
        assert bo.community.state.channels[bo.general].topic == "mirrors"
        peer = await sync(bo)
        assert (peer["sent"], peer["received"], peer["backlog"], peer["detail"]) == (0, 0, 0, "#general")


async def test_it_is_live_and_learns_of_a_new_agent(tmp_path):
    async with team_in(tmp_path) as team:
        _, ada, bo = await mirrored(team, serve=True)
        await until_state(link_of(bo), "live")
        agent = ada.services.keys.signer((await ada.add_agent("Scout")).pubkey)
        message = agent.sign(kinds.MESSAGE, [["h", ada.general]], "reporting in")
        await ada.community.publish(message)
        await until_has(bo, message.id)
        await until_has(ada, await bo.send("welcome"))


async def test_only_the_named_open_channels_are_published(tmp_path):
    async with team_in(tmp_path) as team:
        relay, ada, _ = await mirrored(team)
        private = (await ada.call("channel.create", name="plans", private=True))["id"]
        unnamed = (await ada.call("channel.create", name="other"))["id"]
        with pytest.raises(BuzzError, match="plans is private"):
            await ada.call("peer.add", url=relay.url, plain=["plans"])
        kept = [await ada.send("kept back", channel) for channel in ("plans", "other")]
        await ada.send("published")
        await sync(ada)
        await ada.call("channel.edit", channel="general", visibility="private")
        kept.append(await ada.send("kept back"))
        assert "#general is private now" in (await sync(ada))["detail"]
        heard = "".join(relay.heard)
        assert "published" in heard
        assert not [each for each in ("kept back", private, unnamed, *kept) if each in heard]


async def test_refusals_are_counted_and_rate_limits_waited_out(tmp_path):
    async with team_in(tmp_path) as team:
        relay, ada, bo = await mirrored(team, max_bytes=2000)
        answers = iter(["rate-limited: slow down"])
        relay.refuses = lambda event: next(answers, None)
        await bo.send("x" * 3000)
        small = await bo.send("small")
        assert "1 refused there (invalid: event too large)" in (await sync(bo))["detail"]
        await until_has(ada, small)


@pytest.mark.parametrize("options", [{}, {"negentropy": False}])
@pytest.mark.parametrize("closer", ["the founder", "someone new"])
async def test_making_a_channel_private_stops_everyones_mirror(tmp_path, options, closer):
    async with team_in(tmp_path) as team:
        relay, ada, bo = await mirrored(team, **options)
        await ada.call("channel.add", channel="general", member=bo.owner.pubkey)
        await sync(ada, bo)
        admin = ada
        if closer == "someone new":  # whose order records Bo has yet to ask for
            admin = await team.member(ada, "Cy", serve=False)
            await ada.call("channel.add", channel="general", member=admin.owner.pubkey, role="admin")
            await sync(admin)
        await admin.call("channel.edit", channel="general", visibility="private", topic="kept back")
        await sync(admin, ada)
        kept = [await bo.send("kept back, by someone who has not heard")]
        assert "#general is private now" in (await sync(bo))["detail"]
        kept.append(await bo.send("kept back too"))
        await sync(bo)
        assert not [each for each in ("kept back", *kept) if each in "".join(relay.heard)]


async def test_a_clients_one_command_to_close_and_rename_does_not_publish_the_name(tmp_path):
    async with team_in(tmp_path) as team:
        relay, ada, bo = await mirrored(team)
        both = [["h", ada.general], ["visibility", "private"], ["name", "kept back"]]
        await ada.community.publish(ada.owner.sign(kinds.CHANNEL_EDIT, both))
        await sync(ada, bo)
        assert "kept back" not in "".join(relay.heard) and not bo.community.state.channels[bo.general].is_open


async def test_a_deletion_with_no_channel_outlasts_a_target_that_comes_another_way(tmp_path):
    async with team_in(tmp_path) as team:
        _, ada, bo = await mirrored(team)
        slip = ada.owner.sign(kinds.MESSAGE, [["h", ada.general]], "a slip")
        await ada.community.publish(slip)
        await ada.community.publish(ada.owner.sign(kinds.DELETION, [["e", slip.id]]))
        await sync(ada, bo)
        await replicate(bo.community, [slip], Origin.IMPORTED)
        assert history(bo) == history(ada) and slip.id not in history(bo)


async def test_deleting_a_channel_reaches_the_mirrors_other_nodes(tmp_path):
    async with team_in(tmp_path) as team:
        _, ada, bo = await mirrored(team)
        await ada.call("channel.delete", channel="general")
        await sync(ada, bo)
        assert not bo.community.state.channels


async def test_a_second_that_holds_more_than_a_page_is_read_by_author_or_reported(tmp_path):
    async with team_in(tmp_path) as team:
        _, ada, bo = await mirrored(team, negentropy=False, page=8)
        authors, second = [Signer() for _ in range(3)], int(time.time()) - 100
        for author in authors:
            await ada.call("member.add", member=author.pubkey)
            for number in range(7):
                await ada.community.publish(author.sign(9, [["h", ada.general]], str(number), second))
        assert (await sync(ada, bo))["detail"] == "#general" and history(bo) == history(ada)
        await chatter(ada, 9, at=second - 1)
        assert "events may be missing from 1 s" in (await sync(ada, bo))["detail"]


async def test_paged_queries_go_on_from_where_the_link_was_cut(tmp_path):
    async with team_in(tmp_path) as team:
        relay, ada, bo = await mirrored(team, negentropy=False, page=4)
        for age in range(1, 25):
            await chatter(ada, 1, size=8000, seed=age, at=int(time.time()) - 10 * age)
        await sync(ada)
        oldest = await chatter(bo, 1, at=int(time.time()) - 500)
        proxy = await team.proxy(relay.port, budget=lambda: 120_000)  # under half of one reading
        await bo.call("peer.remove", peer=relay.url)
        await bo.call("peer.add", url=proxy.url, plain=["general"])
        for _ in range(8):
            assert not (await bo.call("sync.once"))[0]["in_step"]
        assert history(ada) <= history(bo) and oldest <= relay.events.keys()
