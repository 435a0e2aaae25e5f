"""What each release stored, in `stored/VERSION/`, and a proxy of today on a copy of it."""

import gzip
import json
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.compatibility import redis_keys
from tests.compatibility.running import Running
from tests.support.redis import Server

STORED = Path(__file__).parent / "stored"
FILES = ("state.sqlite3", "ledger.sqlite3")
KINDS = ("sqlite", "redis")
VERSIONS = sorted(folder.name for folder in STORED.glob("*/"))


def expected(version, kind):
    return json.loads((STORED / version / f"{kind}.expected.json").read_text())


@asynccontextmanager
async def reopened(version, kind, now, **settings):
    folder = STORED / version
    with ExitStack() as stack:
        settings["data_dir"] = data = stack.enter_context(TemporaryDirectory())
        if kind == "redis":
            redis = stack.enter_context(Server())
            redis_keys.load(redis.client, (folder / "redis.txt").read_bytes())
            settings["redis"] = redis.url
        else:
            for name in FILES:
                Path(data, name).write_bytes(gzip.decompress((folder / f"{name}.gz").read_bytes()))
        async with Running(now, **settings) as proxy:
            await proxy.has_its_state()
            yield proxy
