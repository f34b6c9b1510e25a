"""A node.db that is damaged, cut short or gone. test_repair.py has the communities' files."""

import shutil
from contextlib import closing

import apsw
import pytest

from buzznode.errors import BuzzError
from buzznode.plugins import loader
from tests.faults.scene import rows
from tests.support.node import running_node

PAGE = 4096


def ruin(file, start):
    with file.open("r+b") as opened:
        opened.seek(start)
        opened.write(b"\xa5" * PAGE)


@pytest.fixture
async def home(tmp_path):
    async with running_node(tmp_path, serve=False) as node:
        await node.add_agent("Echo")
        await node.send("@Echo hello")
    return tmp_path / "home"


async def use(home):
    async with running_node(home.parent, serve=False) as node:
        assert await node.texts() == ["@Echo hello"]
        await node.call("node.status")
        await node.call("message.search", text="hello")
        await node.send("more")
        await node.call("audit.check")


async def test_any_ruined_page_of_the_nodes_own_file_is_named_with_the_way_out(home, tmp_path):
    sound = shutil.copytree(home, tmp_path / "sound")
    for start in range(0, (home / "node.db").stat().st_size, PAGE):
        shutil.rmtree(home)
        shutil.copytree(sound, home)
        ruin(home / "node.db", start)

        with pytest.raises(BuzzError, match=r"node.db is damaged.*Restore it from a backup"):
            await use(home)


@pytest.mark.parametrize("size", [None, 0, 50, 5 * PAGE])
async def test_a_lost_or_cut_node_file_is_never_replaced_by_a_new_one(home, size):
    whole = (file := home / "node.db").read_bytes()
    file.unlink() if size is None else file.write_bytes(whole[:size])

    with pytest.raises(BuzzError, match=r"(?i)node.db.*restore it from a backup"):
        await use(home)

    file.write_bytes(whole)
    await use(home)


def spoil_setting(home, name, value=b'{"\xff'):
    with closing(apsw.Connection(str(home / "node.db"))) as db:
        db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, value))


SETTINGS = ["agents", "budgets_renewed", "classifier", "default_community", "first_run", "listening", "packs"]


async def test_damaged_settings_are_named_and_left_until_they_are_repaired(home):
    for number, name in enumerate(SETTINGS):
        spoil_setting(home, name, [b'{"\xff', b"[7]", b""][number % 3])
    damaged = rows(home / "node.db", "SELECT * FROM settings")

    async with running_node(home.parent, serve=False) as node:
        fault = (await node.call("node.status"))["fault"]
        assert all(f"the setting {name!r}" in fault for name in SETTINGS) and "db repair" in fault
        assert rows(home / "node.db", "SELECT * FROM settings") == damaged
        await node.call("community.use", name="Ada")  # saving one again mends it too
        assert {*(await node.call("repair.run"))["settings"]} == {*SETTINGS} - {"default_community"}
    async with running_node(home.parent, serve=False) as node:
        assert (await node.call("node.status"))["fault"] is None
    await use(home)


async def test_a_plugin_that_may_have_been_switched_off_stays_off(home, tmp_path):
    (home / "plugins").mkdir()
    (home / "plugins" / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    spoil_setting(home, loader._DISABLED)

    for repaired in ([loader._DISABLED], []):
        async with running_node(home.parent, serve=False) as node:
            assert "mine" in node.services.plugins.load()
            assert (await node.call("repair.run"))["settings"] == repaired
    assert not (tmp_path / "ran").exists()


async def test_a_damaged_identity_is_never_replaced_by_a_new_one(home):
    spoil_setting(home, "identity")

    with pytest.raises(BuzzError, match=r"the record that opens your keys cannot be read\. Restore it"):
        await use(home)

    assert rows(home / "node.db", "SELECT count(*) FROM keys") == [(3,)]


async def test_another_programs_lock_is_named(home):
    async with running_node(home.parent, serve=False) as node:
        await node.community.log.db.execute("PRAGMA busy_timeout = 0")
        with closing(apsw.Connection(str(node.community.log.db.path))) as other:
            other.set_busy_timeout(5000)
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(BuzzError, match="another program has locked"):
                await node.send("refused")
        await node.send("taken")


async def test_a_second_check_does_not_take_a_changed_search_index_for_damage(tmp_path):
    async with running_node(tmp_path, serve=False) as node:
        for _ in range(2):
            for number in range(20):  # enough for the index to merge its parts
                await node.send(f"word{number}")
                await node.community.log.index()
            assert (await node.call("audit.check"))["events"]
