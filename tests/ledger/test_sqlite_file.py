"""Faults of the file, and changes to its format."""

import asyncio
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace

import pytest
from structlog.testing import capture_logs

from tests.ledger.samples import fill, held, month, record, totals, window
from tests.support.proxy import until
from warmprefix.store.ledger import LedgerError, buffered
from warmprefix.store.ledger.protocol import SumQuery
from warmprefix.store.ledger.rollups import TRAFFIC
from warmprefix.store.ledger.sqlite import files, schema


@pytest.fixture
def make_ledger(sqlite_ledgers, monkeypatch):
    monkeypatch.setattr(buffered, "_RETRY_EVERY_S", 0.02)
    monkeypatch.setattr(files, "BUSY_TIMEOUT_S", 0.02)
    return sqlite_ledgers


@pytest.fixture
async def written(open_ledger):
    """A closed file of 600 requests."""
    ledger = await open_ledger()
    await fill(ledger, month())
    await ledger.stop()


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def cut_short(path):
    path.write_bytes(path.read_bytes()[:20_000])


def another_programs(path):
    path.unlink()
    sql(path, "CREATE TABLE notes (text)")


@pytest.mark.parametrize(
    ("spoil", "state"),
    [
        (lambda path: path.write_bytes(b"not a database" * 500), "damaged"),
        (cut_short, "damaged"),
        (another_programs, "damaged"),
        (lambda path: sql(path, "PRAGMA user_version = 99"), "newer"),
    ],
)
async def test_a_bad_file_is_reported_once_and_left_alone(written, open_ledger, path, spoil, state):
    spoil(path)
    before = path.read_bytes()
    with capture_logs() as logs:
        ledger = await open_ledger(max_pending=2)
        for _ in range(3):
            await fill(ledger, [record()])
    assert [entry["state"] for entry in logs] == [state]
    assert (ledger.state, ledger.pending, ledger.dropped) == (state, 2, 1)
    with pytest.raises(LedgerError, match="move it away") as raised:
        await totals(ledger)
    assert raised.value.state == state

    moved = path.rename(path.with_name("moved"))
    await until(lambda: ledger.state == "ok")
    assert (await totals(ledger))["requests"] == 2
    assert moved.read_bytes() == before


async def test_a_damaged_record_is_an_error_and_not_an_answer(written, open_ledger, path):
    sql(path, "UPDATE blocks SET lines = substr(lines, 1, 50)")
    with pytest.raises(LedgerError, match="damaged"):
        await held(await open_ledger())


async def test_a_locked_file_can_be_read_and_loses_nothing(written, ledger, path):
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        await fill(ledger, [record()])
        assert (ledger.state, (await totals(ledger))["requests"]) == ("locked", 600)
    await until(lambda: ledger.state == "ok")
    assert (ledger.dropped, (await totals(ledger))["requests"]) == (0, 601)


async def test_a_full_disk_is_waited_out(written, open_ledger, monkeypatch):
    connect, is_full = sqlite3.connect, True

    def connect_with_a_quota(*arguments, **options):
        db = connect(*arguments, **options)
        if is_full:
            db.execute("PRAGMA max_page_count = 1")
        return db

    monkeypatch.setattr(sqlite3, "connect", connect_with_a_quota)
    ledger = await open_ledger()
    await fill(ledger, month())
    assert (ledger.state, (await totals(ledger))["requests"]) == ("full", 600)
    is_full = False
    await until(lambda: ledger.state == "ok")
    assert (await totals(ledger))["requests"] == len(await held(ledger)) == 1200


async def test_what_could_never_be_written_counts_as_dropped(open_ledger, path):
    path.parent.write_text("a file where the folder should be")
    ledger = await open_ledger()
    ledger.add(record())
    await ledger.stop()
    assert (ledger.state, ledger.pending, ledger.dropped) == ("unavailable", 0, 1)


async def test_a_file_deleted_while_in_use_is_made_again(ledger, path):
    await fill(ledger, [record()])
    path.unlink()
    await fill(ledger, [record(), record()])
    assert (ledger.state, (await totals(ledger))["requests"]) == ("ok", 2)
    assert path.stat().st_mode & 0o077 == 0


async def test_an_upgrade_by_another_process_stops_the_writing(ledger, path):
    sql(path, "PRAGMA user_version = 99")
    await fill(ledger, [record()])
    assert (ledger.state, sql(path, "SELECT count(*) FROM requests")) == ("newer", [(0,)])


async def test_a_migration_happens_wholly_or_not_at_all(written, open_ledger, path):
    version, step = len(schema.MIGRATIONS), "UPDATE requests SET tenant = tenant || '+'"
    schema.MIGRATIONS.extend([(step,), ("not a statement",)])
    try:
        failing = await open_ledger()
        await failing.stop()
        assert failing.state == "unavailable"
        assert sql(path, "PRAGMA user_version") == [(version,)]
        schema.MIGRATIONS.pop()
        for _ in range(2):
            assert (await totals(await open_ledger()))["requests"] == 600
        assert sql(path, "SELECT DISTINCT tenant FROM requests") == [("t1+",)]
        assert sql(path, "PRAGMA user_version") == [(version + 1,)]
    finally:
        del schema.MIGRATIONS[version:]


async def test_a_new_column_or_rollup_needs_no_migration(written, make_ledger, open_ledger, path):
    sql(path, "ALTER TABLE sums_traffic DROP COLUMN input_tokens")
    sql(path, "DROP TABLE sums_causes")
    reader = make_ledger()
    assert (await totals(reader))["input_tokens"] is None
    unknown = SumQuery(replace(TRAFFIC, name="causes"), window(), ("requests",))
    assert await reader.sums(unknown) == [[]]
    await fill(await open_ledger(), [record(input_tokens=5, shortfall="expired")])
    assert (await totals(reader))["input_tokens"] == 5
    assert await reader.sums(unknown) == [[{"requests": 1}]]
    await reader.stop()


async def test_an_idle_ledger_does_no_work(ledger, monkeypatch):
    writes = []
    monkeypatch.setattr(ledger._writer, "write", writes.append)
    await asyncio.sleep(0.6)
    assert writes == []


BUSY_WRITER = """
import asyncio, pathlib, sys
from tests.ledger.samples import NOW, fill, record
from warmprefix.store.ledger.sqlite import SqliteLedger

async def main():
    ledger = SqliteLedger(pathlib.Path(sys.argv[1]), clock=lambda: NOW)
    await ledger.start()
    for batches in range(1, 10_000):
        await fill(ledger, [record() for _ in range(50)])
        print(batches * 50, flush=True)

asyncio.run(main())
"""


async def test_a_killed_writer_leaves_a_whole_ledger(open_ledger, path, pytestconfig):
    writer = await asyncio.create_subprocess_exec(
        sys.executable, "-c", BUSY_WRITER, path, stdout=-1, cwd=pytestconfig.rootpath
    )
    await writer.stdout.readuntil(b"500\n")
    writer.kill()
    confirmed = int([b"500", *(await writer.communicate())[0].split()][-1])
    ledger = await open_ledger()
    assert (await totals(ledger))["requests"] == len(await held(ledger)) >= confirmed
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]
