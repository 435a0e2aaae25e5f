"""Conversations to check, and a way to check them."""

import json

from tests.cli.serving import run
from tests.support.prompts import RULES, chat, history


def conversation(turns=4, system=RULES, **fields):
    """`system` may hold {minute}, which then differs in every request."""
    return [
        chat(system.format(minute=turn), history(turn), **fields) for turn in range(1, turns + 1)
    ]


def clocked(turns=4, **fields):
    return conversation(turns, "Current time: 2026-11-03 14:{minute:02}\n\n" + RULES, **fields)


def as_lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


def check(folder, values, *arguments):
    path = folder / "requests.jsonl"
    path.write_text(values if isinstance(values, str) else as_lines(values))
    return run("check", path, *arguments)


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]
