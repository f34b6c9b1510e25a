"""One community's file is damaged: the node goes on with the others, and `db repair` brings it back."""

import shutil
from contextlib import closing
from hashlib import sha256
from types import SimpleNamespace

import apsw
import pytest

from buzznode.chat import channels
from buzznode.chat.member import Member
from buzznode.custody.signer import Signer
from buzznode.errors import BuzzError
from buzznode.nostr import kinds
from tests.faults.scene import rows, watched_node
from tests.faults.test_damage import PAGE, ruin
from tests.support.node import on_request, reply, running_node
from tests.web.test_fragments import get

HISTORY = [f"note {number} " + "hive " * 100 for number in range(12)]
WAITING = "@Echo number 2"


@pytest.fixture
async def two(tmp_path):
    """`Work` has history, a backup of all but its end, and a mention that waits. `Ada` is the default."""
    async with running_node(tmp_path, serve=False) as node:
        await node.add_agent("Echo", on_request(r"number (\d)", reply(r"answer \1")))
        work = await node.call("community.create", name="Work")
        await node.call("life.join", agent="Echo", community="Work")
        (attachment := tmp_path / "notes.txt").write_text("notes")
        for text in HISTORY:
            await node.send(text, community="Work", files=[str(attachment)] * (text == HISTORY[0]))
        regretted = await node.send("regretted", community="Work")
        await node.call("db.backup", path=(backup := str(tmp_path / "backup.zip")), passphrase="made up")
        await node.call("message.delete", message=regretted, community="Work")
        mention = await node.send(WAITING, community="Work")
        await node.call("node.status", community="Work")
        file = node.services.communities.path_of(work["id"])
    return SimpleNamespace(folder=tmp_path, file=file, backup=backup, mention=mention, id=work["id"])


def node_of(two, serve=False):
    return running_node(two.folder, serve=serve)


async def work_texts(node):
    return [text.partition("\n")[0].strip() for text in await node.texts(community="Work")]


def whole(*more):
    return [text.strip() for text in (*HISTORY, *more)]


def event_ids(file):
    return rows(file, "SELECT seq, id FROM events ORDER BY seq")


async def test_the_others_go_on_and_the_mention_is_answered_once_it_is_repaired(two):
    ruin(two.file, 0)
    damaged = two.file.read_bytes()

    async with node_of(two, serve=True) as node:
        assert await node.texts(thread=await node.ask("@Echo number 1")) == ["@Echo number 1", "answer 1"]
        for text in (
            (await node.call("node.status"))["fault"],
            (await node.call("node.status", community="Work"))["fault"],
            (await node.call("node.doctor", type="none", with_faults=True))[0]["readiness"]["found"],
            node.runner.explain(*node.wakes(two.mention)),
        ):
            assert f"Work is not open, because {two.file} is damaged" in text and "db repair" in text
        for operation, arguments in (
            ("message.send", {"channel": "general", "text": "x", "community": "Work"}),
            ("life.delete", {"agent": "Echo"}),
            ("db.backup", {"path": two.backup, "passphrase": "made up"}),
        ):
            with pytest.raises(BuzzError, match="Work is not open"):
                await node.call(operation, **arguments)
        with pytest.raises(BuzzError, match="already has a community called"):
            await node.call("community.create", name="work")
        assert two.file.read_bytes() == damaged

        (rebuilt,) = (await node.call("repair.run"))["rebuilt"]

        await node.wake_in(two.mention, "answered")
        assert (rebuilt["lost"], await work_texts(node)) == (0, whole(WAITING, "answer 2"))
        assert (await node.call("node.status"))["fault"] is None
        await node.call("audit.check", community="Work")
    assert next(two.file.parent.glob("damaged-*/*.db")).read_bytes() == damaged


@pytest.mark.slow
async def test_the_inbox_leaves_out_what_is_held_there(two):
    async with node_of(two) as node:
        node.runner.wakes.move(*node.wakes(two.mention), "held", "It came late.", "late")
    ruin(two.file, 0)

    async with node_of(two, serve=True) as node:
        assert "It came late." not in str(await get(node, "/inbox"))
        await node.call("repair.run")
        assert "It came late." in str(await get(node, "/inbox"))


@pytest.mark.slow
async def test_no_other_community_stands_in_for_a_damaged_default(two):
    async with node_of(two) as node:
        await node.call("community.use", name="Work")
    two.file.unlink()

    async with running_node(two.folder, serve=False) as node:
        with pytest.raises(BuzzError, match="it is gone"):
            await node.send("for Work alone")
        assert [each["default"] for each in await node.call("community.list")] == [False]
        await node.send("hello", community="Ada")
    assert not two.file.exists()


@pytest.mark.slow
async def test_the_latest_writes_in_the_wal_are_left_and_then_kept(two):
    async with node_of(two) as node:
        await node.send("the last", community="Work")
        as_killed = {file: file.read_bytes() for file in (two.file, two.file.with_suffix(".db-wal"))}
    for file, data in as_killed.items():
        file.write_bytes(data)
    ruin_root(two.file, "introductions")
    damaged = [file.read_bytes() for file in as_killed]

    async with node_of(two) as node:
        assert node.services.communities.set_aside
    assert [file.read_bytes() for file in as_killed] == damaged
    async with node_of(two) as node:
        await node.call("repair.run")
        assert await work_texts(node) == whole(WAITING, "the last")


@pytest.mark.parametrize("size", [None, 0, 25 * PAGE])
@pytest.mark.slow
async def test_a_lost_or_cut_file_comes_back_from_the_backup_and_later_mentions_are_heard(two, size):
    before = event_ids(two.file)
    two.file.unlink() if size is None else two.file.write_bytes(two.file.read_bytes()[:size])
    shutil.rmtree(two.file.with_suffix(".media"))

    async with node_of(two) as node:
        (rebuilt,) = (await node.call("repair.run", backup=two.backup))["rebuilt"]

        assert rebuilt["lost"] == 2 and event_ids(two.file)[: len(before) - 2] == before[:-2]
        assert (await node.call("audit.check", community="Work"))["media"] == 1
        # Its deletion was among the lost, and only the cut file still has a note of that.
        assert await work_texts(node) == (whole() if size else whole("regretted"))
        assert node.wakes(two.mention)[0].state == "held"  # its message may yet come back
        later = await node.send("@Echo number 3", community="Work")
        await node.wake_in(later, "queued")


@pytest.mark.slow
@pytest.mark.parametrize("with_backup", [True, False])
async def test_whichever_page_is_ruined_a_repair_gives_a_sound_file(two, with_backup):
    home = two.folder / "home"
    sound, before = shutil.copytree(home, two.folder / "sound"), event_ids(two.file)
    for start in range(0, two.file.stat().st_size, PAGE):
        shutil.rmtree(home)
        shutil.copytree(sound, home)
        ruin(two.file, start)

        async with node_of(two) as node:
            await node.call("node.status", community="Work")
            done = await node.call("repair.run", backup=two.backup if with_backup else None, check=True)

            assert not done["faults"], start
            await node.call("audit.check", community="Work")
            assert event_ids(two.file)[len(before) - 1][0] == len(before)
            if with_backup:
                assert (await work_texts(node))[: len(HISTORY)] == whole(), start
            if not any(each["lost"] for each in done["rebuilt"]):
                assert await work_texts(node) == whole(WAITING), start


@pytest.mark.slow
async def test_a_changed_message_is_found_and_mended_only_while_nothing_is_served(two):
    two.file.write_bytes(two.file.read_bytes().replace(b"note 3 hive", b"note 3 hyve"))

    async with node_of(two, serve=True) as node:
        (fault,) = (await node.call("repair.run", check=True))["faults"]
        assert "stop the node" in fault["text"]
    async with node_of(two) as node:
        (rebuilt,) = (await node.call("repair.run", backup=two.backup, check=True))["rebuilt"]
        assert (rebuilt["from_backup"], rebuilt["lost"]) == (1, 0)
        assert (await work_texts(node))[: len(HISTORY)] == whole()


def spoil(file, condition):
    with closing(apsw.Connection(str(file))) as db:
        db.execute(f"UPDATE events SET json = x'00', state = 0 WHERE {condition}")


def ruin_root(file, name):
    ((page,),) = rows(file, f"SELECT rootpage FROM sqlite_schema WHERE name = '{name}'")
    ruin(file, (page - 1) * PAGE)


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["seq = 1", "kind = 9 AND state = 2 OR kind = 5"])
async def test_a_backup_brings_back_no_deleted_text_or_attachment(two, lost):
    async with node_of(two) as node:
        log = node.services.communities.find("Work").log
        await node.call("message.delete", message=log.where("kind = 9")[0].event.id, community="Work")
    spoil(two.file, lost)

    async with node_of(two) as node:
        assert (await node.call("repair.run", backup=two.backup, check=True))["rebuilt"]

        assert await work_texts(node) == whole(WAITING)[1:]
        assert (await node.call("audit.check", community="Work"))["media"] == 0
    assert not [file for file in two.file.with_suffix(".media").iterdir() if file.is_file()]


@pytest.mark.slow
@pytest.mark.parametrize("table", ["media", "media_holders"])
async def test_an_attachment_outlasts_the_loss_of_its_row(two, table):
    ruin_root(two.file, table)

    async with node_of(two) as node:
        assert (await node.call("repair.run", check=True))["rebuilt"]

        media, blob = node.services.communities.find("Work").media, sha256(b"notes").hexdigest()
        assert media.get(blob) and media.holders(blob) == {node.owner.pubkey}


@pytest.mark.slow
@pytest.mark.parametrize(
    "lost",
    [
        "seq = {record}",  # an earlier order record
        "seq = {record} OR kind IN (13534, 39000, 39002)",  # and every view
        "seq > {head} AND kind IN (47001, 9002, 9031, 9001, 9005)",  # the change itself
    ],
)
@pytest.mark.parametrize("change", ["private", "off the roster", "out of a channel", "admin's deletion"])
async def test_a_repair_opens_nothing_that_was_closed(two, change, lost):
    async with node_of(two) as node:
        work, guest = node.services.communities.find("Work"), Signer()
        me, general = Member(work, node.owner), next(iter(work.state.channels))
        await me.publish(kinds.ROSTER_ADD, [["p", guest.pubkey]])
        plans = await channels.create(me, "plans", visibility="private")
        await channels.add_member(me, plans, guest.pubkey)
        await work.publish(rude := guest.sign(kinds.MESSAGE, [["h", general]], "rude"))
        await channels.create(me, "other")
        record, head = work.log.where("kind = 47001 ORDER BY seq")[-1].seq, work.log.head
        kind, tags = {
            "private": (kinds.CHANNEL_EDIT, [["h", general], ["visibility", "private"]]),
            "off the roster": (kinds.ROSTER_REMOVE, [["p", guest.pubkey]]),
            "out of a channel": (kinds.CHANNEL_REMOVE, [["h", plans.id], ["p", guest.pubkey]]),
            "admin's deletion": (kinds.MODERATE, [["h", general], ["e", rude.id]]),
        }[change]
        await me.publish(kind, tags)
        state, export = work.state, str(two.folder / "export.db")
        await node.call("db.export", path=export, member=node.owner.pubkey, community="Work")
    spoil(two.file, lost.format(record=record, head=head))

    async with node_of(two) as node:
        with pytest.raises(BuzzError, match="Work is left as it was"):
            await node.call("repair.run", check=True)
        assert two.id in node.services.communities.set_aside

        (rebuilt,) = (await node.call("repair.run", backup=export))["rebuilt"]

        assert not rebuilt["reopens"] and node.services.communities.find("Work").state == state
        assert "rude" not in await work_texts(node) or change != "admin's deletion"
        await node.call("audit.check", community="Work")


@pytest.mark.slow
async def test_the_owner_may_let_a_repair_open_what_was_closed(two):
    async with node_of(two) as node:
        await node.call("channel.edit", channel="general", visibility="private", community="Work")
    spoil(two.file, "kind = 9002")

    async with node_of(two) as node:
        (rebuilt,) = (await node.call("repair.run", check=True, allow_reopening=True))["rebuilt"]
        assert "shut out can read again" in rebuilt["text"]


@pytest.mark.slow
async def test_events_beyond_the_damage_are_kept_though_the_index_is_ruined_too(two):
    async with node_of(two) as node:
        await node.send("the last", community="Work")
    with closing(apsw.Connection(str(two.folder / "home" / "node.db"))) as db:
        db.execute("DELETE FROM positions")  # they are saved only now and then
    data = two.file.read_bytes()
    ruin_root(two.file, "by_id")
    ruin(two.file, data.rindex(b"note 5 hive hive") // PAGE * PAGE)

    async with node_of(two) as node:
        await node.call("repair.run", check=True)
        assert (await work_texts(node))[-2:] == [WAITING, "the last"]


@pytest.mark.slow
async def test_a_newer_file_is_set_aside_and_never_rebuilt(two):
    def set_format(number):
        with closing(apsw.Connection(str(two.file))) as db:
            db.pragma("user_version", number)

    set_format(2)
    newer = two.file.read_bytes()

    async with node_of(two) as node:
        done = await node.call("repair.run", check=True)
        assert "upgrade buzznode" in done["faults"][0]["text"] and two.file.read_bytes() == newer
        set_format(1)
        assert await node.call("repair.run") == {"rebuilt": [], "settings": [], "faults": []}


@pytest.mark.slow
async def test_what_is_lost_comes_back_from_a_peer_whose_link_was_kept(tmp_path):
    async with running_node(tmp_path / "ada") as ada:
        await ada.call("channel.create", name="plans")
        await ada.send("first", "plans")
        async with running_node(tmp_path / "bo", name="Bo", serve=False) as bo:
            link = (await ada.call("peer.invite", member=bo.owner.pubkey))["link"]
            await bo.call("peer.add", url=link)
            await bo.call("sync.once", community="Ada")
            await bo.send("second", "plans", community="Ada")
            await bo.call("sync.once", community="Ada")
            await bo.send("never sent", "plans", community="Ada")
            file = bo.services.communities.path_of(ada.community.id)
        with closing(apsw.Connection(str(file))) as db:  # the first order record, on which all the rest stand
            db.execute(
                "UPDATE events SET json = x'00' WHERE seq = (SELECT min(seq) FROM events WHERE kind = 47001)"
            )

        async with running_node(tmp_path / "bo", serve=False) as bo:
            (rebuilt,) = (await bo.call("repair.run"))["rebuilt"]
            assert rebuilt["lost"] == 1 and rebuilt["unseen"]
            assert (await bo.call("sync.once", community="Ada"))[0]["in_step"]

            expected = ["first", "second", "never sent"]
            assert await bo.texts("plans", community="Ada") == await ada.texts("plans") == expected
            await bo.call("audit.check", community="Ada")


@pytest.mark.slow
def test_the_commands_lead_from_the_fault_to_its_end(tmp_path):
    with watched_node(tmp_path) as node:
        node.run("init", "--name", "Ada")
        node.run("send", "general", "kept")
        node.run("db", "backup", "backup.zip")
        next(node.home.glob("communities/*.db")).write_bytes(b"not a database" * 1000)
        node.start()

        for command in ("status", "doctor"):
            assert "`buzznode db repair` rebuilds it" in node.run(command).stdout
        assert "is neither a buzznode export" in node.run("db", "repair", "stderr", status=1).stderr
        assert "Rebuilt Ada" in node.run("db", "repair", "backup.zip").stdout

        assert node.texts() == ["kept"]
        assert node.run("db", "repair").stdout == "Nothing needed repair.\n"


@pytest.mark.slow
async def test_a_lost_mention_that_comes_back_without_its_answer_runs_no_second_turn(two):
    async with node_of(two, serve=True) as node:
        await node.wake_in(two.mention, "answered")
        mention = node.services.communities.find("Work").log.get(two.mention)
    (copy := two.folder / "mention.jsonl").write_bytes(mention.json)
    spoil(two.file, f"kind = 9 AND seq >= {mention.seq}")
    async with node_of(two) as node:
        assert (await node.call("repair.run", check=True))["rebuilt"][0]["lost"] == 2

    async with node_of(two, serve=True) as node:
        assert (await node.call("db.import", path=str(copy), community="Work"))["new"] == 1
        assert await node.call("wake.settle", community="Work") == []
        assert (len(node.wakes(two.mention)), await work_texts(node)) == (1, whole(WAITING))
