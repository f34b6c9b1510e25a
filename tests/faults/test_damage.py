"""Databases that are damaged, cut short or gone."""

import shutil
from contextlib import closing

import apsw
import pytest

from buzznode.errors import BuzzError
from tests.support.node import running_node

PAGE = 4096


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


@pytest.mark.parametrize("pattern", ["node.db", "communities/*.db"])
async def test_any_ruined_page_is_named_with_the_way_out(home, tmp_path, pattern):
    (file,) = home.glob(pattern)
    sound = shutil.copytree(home, tmp_path / "sound")
    for start in range(0, file.stat().st_size, PAGE):
        shutil.rmtree(home)
        shutil.copytree(sound, home)
        with file.open("r+b") as opened:
            opened.seek(start)
            opened.write(b"\xa5" * PAGE)

        with pytest.raises(BuzzError, match=rf"(?i){file.name} is damaged.*restore it from a backup"):
            await use(home)


@pytest.mark.parametrize("pattern", ["node.db", "communities/*.db"])
@pytest.mark.parametrize("size", [None, 0, 50, 5 * PAGE])
async def test_a_lost_or_cut_file_is_never_replaced_by_a_new_one(home, pattern, size):
    (file,) = home.glob(pattern)
    whole = file.read_bytes()
    file.unlink() if size is None else file.write_bytes(whole[:size])

    with pytest.raises(BuzzError, match=rf"{file.name}.*restore it from a backup"):
        await use(home)

    file.write_bytes(whole)
    await use(home)


async def test_another_programs_lock_is_named(home):
    async with running_node(home.parent, serve=False) as node:
        await node.community.log.db.execute("PRAGMA busy_timeout = 0")
        with closing(apsw.Connection(str(node.community.log.db.path))) as other:
            other.set_busy_timeout(5000)
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(BuzzError, match="another program has locked"):
                await node.send("refused")
        await node.send("taken")
