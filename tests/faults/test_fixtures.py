"""Every release opens whole what each earlier format's release wrote."""

import json
from pathlib import Path
from zipfile import ZipFile

import apsw
import pytest

from buzznode.store.formats import NODE, RELAY
from tests.faults.make_fixtures import contents
from tests.faults.scene import rows

_SHAPE = """SELECT s.type, s.name, c.name FROM sqlite_schema s LEFT JOIN pragma_table_xinfo(s.name) c
            WHERE s.name NOT LIKE 'sqlite_stat%' ORDER BY 1, 2, c.cid"""


@pytest.fixture(params=range(1, max(NODE.version, RELAY.version) + 1))
def fixtures(request):
    return Path(__file__).with_name(f"format-{request.param}")


def expected(fixtures):
    return json.loads((fixtures / "contents.json").read_text())


def test_a_home_opens_whole_and_has_the_schema_of_a_new_one(node_process, fixtures):
    with ZipFile(fixtures / "home.zip") as archive:
        archive.extractall(node_process.home)

    assert contents(node_process.start()) == expected(fixtures)

    for pattern, file_format in (("node.db", NODE), ("communities/*.db", RELAY)):
        file_format.create(new := apsw.Connection(":memory:"))
        (file,) = node_process.home.glob(pattern)
        found = apsw.Connection(str(file), flags=apsw.SQLITE_OPEN_READONLY).execute(_SHAPE).fetchall()
        assert found == new.execute(_SHAPE).fetchall(), "the schema has changed with no migration"


def test_a_backup_is_restored_whole(node_process, fixtures):
    node_process.run("db", "restore", fixtures / "backup.zip")

    assert contents(node_process.start()) == expected(fixtures)


def test_an_export_is_taken_whole(node_process, fixtures):
    report = node_process.start().call("db.import", path=str(fixtures / "export.db"))
    node_process.call("community.use", name=report["community"])

    assert (report["refused"], report["waiting"], node_process.call("audit.check")["media"]) == (0, 0, 1)
    file = node_process.home / "communities" / f"{node_process.call('node.status')['community_id']}.db"
    exported = rows(fixtures / "export.db", "SELECT json ->> 'id' FROM events")
    assert set(exported) <= set(rows(file, "SELECT lower(hex(id)) FROM events"))
