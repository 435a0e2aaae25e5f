"""The whole service on loopback, with a data folder of its own."""

import asyncio
from contextlib import AsyncExitStack

import aiohttp
import pytest
from click.testing import CliRunner

from tests.ledger.samples import NOW, fill
from warmprefix.cli import warmprefix
from warmprefix.cli.service import Service
from warmprefix.settings import Settings


class Admin:
    def __init__(self, service, client, records):
        self.service, self.client, self.records = service, client, records
        self.url = f"http://127.0.0.1:{service.admin_port}"

    async def fill(self, *records):
        await fill(self.service.ledger, records)

    async def get(self, endpoint, status=200, **parameters):
        async with self.client.get(f"{self.url}/api/{endpoint}", params=parameters) as response:
            assert response.status == status, await response.text()
            return await response.json()

    async def status(self, path, **headers):
        async with self.client.get(self.url + path, headers=headers) as response:
            return response.status


@pytest.fixture
async def start_admin(upstream, tmp_path):
    async with AsyncExitStack() as running:
        client = await running.enter_async_context(aiohttp.ClientSession())

        async def start(clock=lambda: NOW, **settings):
            places = {"upstream": upstream.url, "port": 0, "admin_port": 0}
            settings, records = Settings(data_dir=str(tmp_path), **places | settings), []
            service = Service(settings, emit=records.append, clock=clock)
            return Admin(await running.enter_async_context(service), client, records)

        yield start


@pytest.fixture
async def admin(start_admin):
    return await start_admin()


@pytest.fixture
def report(tmp_path):
    async def run(*flags, status=0):
        arguments = ["report", "--data-dir", str(tmp_path), *flags]
        result = await asyncio.to_thread(CliRunner().invoke, warmprefix, arguments)
        assert result.exit_code == status, result.output
        return result.stderr if status else result.stdout

    return run
