"""`python -m tests.compatibility.make VERSION` keeps what this version stores, in `stored/`.

Run it at a release that changes a stored format. Earlier folders stay as they are: they are what
users have.
"""

import asyncio
import gzip
import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.compatibility import redis_keys
from tests.compatibility.running import Running
from tests.compatibility.stores import FILES, STORED, reopened
from tests.compatibility.traffic import CONVERSATIONS, STORED_TURNS
from tests.support.redis import Server

ANSWERS = ("requests", "summary", "conversations", "causes", "calibration", "holdout", "won-back")
# Wording, and facts about the process, are not stored.
_NOT_STORED = {"advice", "title", "warning", "base_url", "ledger", "settings"}


def known(value):
    """An answer without what it does not know, and what it did not read from the ledger."""
    if isinstance(value, dict):
        return {k: known(v) for k, v in value.items() if v is not None and k not in _NOT_STORED}
    return [known(item) for item in value] if isinstance(value, list) else value


async def fill(**store):
    """Send the traffic, and return what this version says of it."""
    async with Running(**store) as proxy:
        latest = {}
        for turn in range(1, STORED_TURNS + 1):
            for name, conversation in CONVERSATIONS.items():
                latest[name] = await proxy.say(name, conversation.body(turn))
        held_out = [name for name, record in latest.items() if record.arm == "holdout"]
        assert held_out == ["held out"], f"the draw held out {held_out}"
        await proxy.post_outcome(session="task-42", success=True)
        await proxy.post_outcome(conversation=latest["chat"].conversation, success=False)
        _, reply = await proxy.repeat()
        await proxy.repeat()
        return {
            "now": proxy.now,
            "latest": {name: record.id for name, record in latest.items()},
            "reply": reply,
            "answers": {path: known(await proxy.get(path)) for path in ANSWERS},
        }


async def prediction(version, kind, now, name):
    """What this version predicts for a conversation's next turn, once restarted."""
    async with reopened(version, kind, now) as proxy:
        record = await proxy.say(name, CONVERSATIONS[name].body(STORED_TURNS + 1))
    return record.predicted_cached_tokens


async def make(version):
    folder = STORED / version
    with TemporaryDirectory() as data, Server() as redis:
        said = {"sqlite": await fill(data_dir=data), "redis": await fill(redis=redis.url)}
        with closing(sqlite3.connect(Path(data, "state.sqlite3"))) as db:
            # Or `has_its_state` could return with only a part of it read.
            assert db.execute("SELECT count(*) FROM batches").fetchone() == (1,), "run it again"
        folder.mkdir(parents=True)
        for name in FILES:
            packed = gzip.compress(Path(data, name).read_bytes(), mtime=0)
            (folder / f"{name}.gz").write_bytes(packed)
        (folder / "redis.txt").write_bytes(redis_keys.dump(redis.client))
    for kind, facts in said.items():
        facts["predicted"] = {
            name: await prediction(version, kind, facts["now"], name) for name in CONVERSATIONS
        }
        text = json.dumps(facts, separators=(",", ":"))
        (folder / f"{kind}.expected.json").write_text(text + "\n")


if __name__ == "__main__":
    asyncio.run(make(sys.argv[1]))
