"""A client of the simulator's core, on a clock of its own."""

import json

from tests.support.offline import dialect_of
from tests.support.prompts import EPHEMERAL, RULES, chat, in_dialect
from warmprefix.simulator import SimulatedProvider

CLAUDE = "claude-sonnet-4-6"
HOUR = EPHEMERAL | {"ttl": "1h"}
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}


def marked(text, marker=EPHEMERAL):
    return [{"type": "text", "text": text, "cache_control": marker}]


def claude(messages, system=RULES, model=CLAUDE, **fields):
    return in_dialect("messages", chat(system, messages, model, **fields))


class Client:
    def __init__(self, **options):
        self.provider = SimulatedProvider(**options)
        self.now = 0.0

    def send(self, body, after=5, key="one"):
        self.now += after
        headers = {"Authorization": f"Bearer {key}"}
        return self.provider.handle(dialect_of(body), json.dumps(body).encode(), headers, self.now)

    def usage(self, body, **options):
        answer = self.send(body, **options)
        assert answer.status == 200, answer.body
        return answer.usage

    def cached(self, body, **options):
        return self.usage(body, **options).cached_tokens
