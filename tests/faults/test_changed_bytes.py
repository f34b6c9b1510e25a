"""What the fuzzer found by changing bytes in databases. Its inputs would not outlast the fixtures."""

from pathlib import Path
from zipfile import ZipFile

import pytest

from buzznode.errors import BuzzError
from buzznode.home import Home
from buzznode.sync.files.restoring import restore
from tests.faults.make_fixtures import PASSPHRASE
from tests.faults.scene import rows
from tests.faults.test_damage import PAGE, home, use  # noqa: F401
from tests.support.node import running_node

# ruff: noqa: F811 (a fixture)

NOT_JSON = (b'"content":"plain', b'"content":"\\lain')
LOST_COLUMN = (b"received_at INTEGER", b"deceived_at INTEGER")


def changed(data, old, new):
    assert old in data
    return data.replace(old, new)


@pytest.mark.slow
@pytest.mark.parametrize("change", [NOT_JSON, LOST_COLUMN, (b"CREATE TABLE tags", b"CREATE TABLE t\xffgs")])
async def test_status_returns_and_a_repair_mends_it(home, change):
    async with running_node(home.parent, serve=False) as node:
        await node.send("plain")  # which woke nobody, and so is read again at the next start
    (file,) = home.glob("communities/*.db")
    file.write_bytes(changed(file.read_bytes(), *change))

    async with running_node(home.parent, serve=False) as node:
        assert "`buzznode db repair` rebuilds it" in (await node.call("node.status"))["fault"]
        assert not (await node.call("repair.run", check=True, allow_reopening=True))["faults"]
        await node.call("audit.check")


@pytest.mark.slow
async def test_a_changed_name_is_named_at_the_next_write(home):
    (file,) = home.glob("communities/*.db")
    ((page, name),) = rows(
        file, "SELECT rootpage, value FROM sqlite_schema, names WHERE name = 'names' AND n = 1"
    )
    data = file.read_bytes()
    at = data.index(name.encode(), (page - 1) * PAGE)
    file.write_bytes(data[:at] + b"x" + data[at + 1 :])

    async with running_node(home.parent, serve=False) as node:
        with pytest.raises(BuzzError, match="db repair"):
            await node.send("refused")
        await node.call("repair.run", check=True, allow_reopening=True)
        await node.send("taken")
        await node.call("audit.check")


async def test_an_agents_row_that_makes_no_sense_is_named(home):
    file = home / "node.db"
    file.write_bytes(changed(file.read_bytes(), b'"attestation":[', b'"attestation":{'))

    with pytest.raises(BuzzError, match=r"node.db is damaged.*Restore it from a backup"):
        await use(home)


@pytest.mark.slow
@pytest.mark.parametrize("change", [(b'"kind":9007', b'"kind":\\007'), LOST_COLUMN])
async def test_a_backup_of_a_damaged_node_is_refused(tmp_path, change):
    sound = Path(__file__).with_name("format-1") / "backup.zip"
    with ZipFile(sound) as source, ZipFile(tmp_path / "backup.zip", "w") as copy:
        for name in source.namelist():
            is_log = name.startswith("communities/") and name.endswith(".db")
            copy.writestr(name, changed(source.read(name), *change) if is_log else source.read(name))

    with pytest.raises(BuzzError, match="use an earlier backup"):
        await restore(tmp_path / "backup.zip", Home(tmp_path / "home"), PASSPHRASE)

    assert not (tmp_path / "home" / "node.db").exists()
