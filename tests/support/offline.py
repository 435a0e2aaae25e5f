"""The real pipeline on a clock of the test's own, without sockets."""

import json
from dataclasses import dataclass

from warmprefix.pipeline import Call, Pipeline
from warmprefix.providers.reply import Reply
from warmprefix.record import Record
from warmprefix.settings import Settings
from warmprefix.store.memory import MemoryState


def dialect_of(body):
    if "input" in body:
        return "responses"
    return "messages" if "system" in body else "chat"


@dataclass
class Sent:
    record: Record
    raw: bytes
    headers: dict
    refusal: str | None

    @property
    def body(self):
        return json.loads(self.raw)


class Offline:
    """Keywords are settings."""

    def __init__(self, state=None, **settings):
        defaults = {"upstream": ["http://127.0.0.1:9/v1"], "secret": "test", "profile": "openai"}
        self.settings = Settings(**defaults | settings)
        self.now = 1_800_000_000.0
        self.state = state or MemoryState(clock=lambda: self.now)
        self.pipeline = Pipeline(self.settings, self.state)

    async def start(self, body, *, dialect=None, headers=None, key="sk-test", after=5.0):
        """Plan and send a request that has no reply yet."""
        self.now += after
        self.raw = body if isinstance(body, bytes) else json.dumps(body).encode()
        plan = await self.pipeline.prepare(
            Call(
                id=f"request at {self.now}",
                dialect=dialect or dialect_of(json.loads(self.raw)),
                body=self.raw,
                headers=headers or {},
                upstream=self.settings.routes[""],
                tenant=self.pipeline.tenant_of(key),
                mode=self.settings.mode,
                now=self.now,
            )
        )
        assert plan.record.unanalysed != "internal_error"
        if plan.refusal is None:
            plan.sent()
        return plan

    def finish(self, plan, reply=None, status=200):
        # As the gateway does, so that every test shows that settling needs no text.
        plan.drop_text(keeps_original=False)
        plan.record.status = 400 if plan.refusal else status
        plan.settle(reply or Reply(complete=True), self.now)

    async def send(self, body, reply=None, status=200, **options):
        """`reply` is a Reply, or a function from the bytes sent to one."""
        plan = await self.start(body, **options)
        raw = plan.body or self.raw
        self.finish(plan, reply(raw) if callable(reply) else reply, status)
        return Sent(plan.record, raw, plan.headers, plan.refusal)
