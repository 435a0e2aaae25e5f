"""The whole service on loopback, and its metrics as a scraper reads them."""

import json
from contextlib import asynccontextmanager

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from tests.support.proxy import CHAT, QUESTION, until
from warmprefix.cli.service import Service
from warmprefix.settings import Settings


class Scrape:
    def __init__(self, body):
        self.text = body.decode()
        families = text_string_to_metric_families(self.text)
        self._samples = [sample for family in families for sample in family.samples]

    def samples(self, name, **labels):
        named = (it for it in self._samples if it.name == f"warmprefix_{name}")
        return [it for it in named if labels.items() <= it.labels.items()]

    def total(self, name, **labels):
        samples = self.samples(name, **labels)
        return sum(it.value for it in samples) if samples else None

    def values_of(self, label):
        return {it.labels[label] for it in self.samples("requests_total")}


class Running:
    def __init__(self, service, client, records):
        self._service, self._client, self.records = service, client, records

    def open(self, body=QUESTION, path=CHAT, headers=None):
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        url = f"http://127.0.0.1:{self._service.port}{path}"
        return self._client.post(url, data=data, headers=headers)

    async def ask(self, body=QUESTION, path=CHAT, headers=None):
        before = len(self.records)
        async with self.open(body, path, headers) as response:
            await response.read()
        await until(lambda: len(self.records) > before)
        return self.records[-1]

    async def scrape(self):
        async with self._client.get(f"http://127.0.0.1:{self._service.admin_port}/metrics") as got:
            assert got.content_type == "text/plain"
            return Scrape(await got.read())


@asynccontextmanager
async def running(upstream, folder, **settings):
    records = []
    settings = Settings(
        upstream=[upstream.url], port=0, admin_port=0, data_dir=str(folder), **settings
    )
    async with Service(settings, emit=records.append) as service, aiohttp.ClientSession() as client:
        yield Running(service, client, records)
