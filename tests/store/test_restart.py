"""What a restart keeps, and what a bad data folder cannot break."""

import sqlite3

import aiohttp
import pytest

from tests.support.prompts import RULES, chat, history
from warmprefix.cli.service import Service
from warmprefix.settings import Settings
from warmprefix.store.saved import SavedState


async def run_once(upstream, folder, turns):
    records = []
    settings = Settings(upstream=upstream.url, data_dir=str(folder), port=0, admin_port=0)
    async with Service(settings, emit=records.append) as service, aiohttp.ClientSession() as client:
        url = f"http://127.0.0.1:{service.port}/v1/chat/completions"
        body = chat(f"Now: 14:0{turns}\n{RULES}", history(turns))
        async with client.post(url, json=body, headers={"authorization": "Bearer k"}) as reply:
            assert reply.status == 200
            await reply.read()
    return records[0]


async def test_a_restart_keeps_the_tenant_the_session_and_the_predecessor(upstream, tmp_path):
    first, second = [await run_once(upstream, tmp_path / "data", turns) for turns in (1, 2)]
    assert (second.tenant, second.session) == (first.tenant, first.session)
    assert (second.predecessor, second.change.cause) == (first.id, "clock")
    assert (tmp_path / "data" / "secret").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("name", ["state.sqlite3", "secret"])
async def test_a_damaged_file_is_left_as_it_is(upstream, tmp_path, name):
    (tmp_path / name).write_bytes(junk := b"\xff\xfe not what it should be" * 100)
    assert (await run_once(upstream, tmp_path, 1)).status == 200
    assert (tmp_path / name).read_bytes() == junk


async def test_a_folder_that_cannot_be_made_fails_no_request(upstream, tmp_path):
    (tmp_path / "file").touch()
    assert (await run_once(upstream, tmp_path / "file" / "data", 1)).status == 200


async def test_the_newest_value_wins_and_the_file_stays_bounded(tmp_path):
    path = tmp_path / "state.sqlite3"
    for number in range(30):
        state = SavedState(path, max_bytes=10_000)
        await state.start()
        state.put(b"latest", b"%d" % number, 60)
        state.put(b"%d" % number, b"x" * 1000, 60)
        await state.stop()
    state = SavedState(path, max_bytes=10_000)
    await state.start()
    assert await state.get([b"latest", b"0"]) == [b"29", None]
    await state.stop()
    db = sqlite3.connect(path)
    assert db.execute("SELECT sum(length(entries)) FROM batches").fetchone()[0] < 12_000
    db.close()
