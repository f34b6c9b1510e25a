"""Migrations, with a made-up format, since no real one has needed any yet."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from buzznode.errors import BuzzError
from buzznode.store.database import open_database
from buzznode.store.formats import Format
from tests.faults.scene import rows

SCHEMA = (
    "CREATE TABLE hives (id INTEGER PRIMARY KEY); CREATE TABLE bees (hive REFERENCES hives ON DELETE CASCADE)"
)
ADD = "ALTER TABLE hives ADD COLUMN name DEFAULT 'first'"
# It works only after the first, and with foreign keys on it would delete every bee.
REBUILD = """CREATE TABLE new (id INTEGER PRIMARY KEY, title); INSERT INTO new SELECT id, name FROM hives;
             DROP TABLE hives; ALTER TABLE new RENAME TO hives"""


def made_up(path, *steps):
    migrations = [lambda db, sql=sql: db.execute(sql) for sql in steps]
    return Format("hive", 7, [path.with_name("schema.sql")], migrations)


def dump(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone(), list(db.iterdump())


@pytest.fixture
async def path(tmp_path):
    (tmp_path / "schema.sql").write_text(SCHEMA)
    async with open_database(path := tmp_path / "hive.db", made_up(path)) as db:
        await db.execute("INSERT INTO hives VALUES (1); INSERT INTO bees VALUES (1)")
    return path


@pytest.mark.parametrize("releases", [[(ADD, REBUILD)], [(ADD,), (ADD, REBUILD), (ADD, REBUILD)]])
async def test_each_step_runs_once_in_order_after_a_backup(path, releases):
    before = dump(path)

    for steps in releases:
        async with open_database(path, made_up(path, *steps)) as db:
            assert await db.execute("PRAGMA foreign_keys") == [(1,)]

    assert rows(path, "SELECT title FROM hives JOIN bees ON hive = id") == [("first",)]
    assert dump(path)[0] == (3,)
    assert dump(path.with_name("hive.db.format-1")) == before


@pytest.mark.parametrize("bad", ["SELECT nothing_like_it", "DELETE FROM hives"])
async def test_a_failed_step_undoes_those_before_it(path, bad):
    before = dump(path)

    with pytest.raises(BuzzError, match=r"from format 1 to 3: .* It is unchanged"):
        async with open_database(path, made_up(path, ADD, bad)):
            pass

    assert dump(path) == before


async def test_nothing_is_migrated_without_a_backup(path):
    before = dump(path)
    path.with_name("hive.db.format-1").mkdir()

    with pytest.raises(BuzzError, match="It is unchanged"):
        async with open_database(path, made_up(path, ADD)):
            pass

    assert dump(path) == before


def die_after(path, sql):
    script = "import apsw, os, sys; db = apsw.Connection(sys.argv[1]); db.execute(sys.argv[2]); os._exit(0)"
    subprocess.run([sys.executable, "-c", script, path, sql], check=True)


async def test_the_backup_has_what_a_killed_node_left_in_its_wal(path):
    die_after(path, "INSERT INTO hives VALUES (2)")

    async with open_database(path, made_up(path, ADD)):
        pass

    assert rows(path.with_name("hive.db.format-1"), "SELECT id FROM hives") == [(1,), (2,)]


async def test_a_newer_file_is_refused_untouched_even_with_a_wal(path):
    die_after(path, "PRAGMA user_version = 3")
    files = {file: file.read_bytes() for file in (path, path.with_name("hive.db-wal"))}

    with pytest.raises(BuzzError, match=r"has format 3, newer than .*: upgrade buzznode"):
        async with open_database(path, made_up(path, ADD)):
            pass

    assert {file: file.read_bytes() for file in files} == files
