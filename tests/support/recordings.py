"""Real recordings, which are kept beside the project and never in it."""

import json
from functools import cache
from itertools import zip_longest
from pathlib import Path

import pytest

DATA = Path(__file__).parents[3] / "shared" / "data"


@cache
def load(name):
    path = DATA / f"{name}.jsonl"
    if not path.exists():
        pytest.skip("the recordings are not in ../shared/data")
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def family(trajectory):
    return trajectory["id"].split("-")[0]


def requests_of(trajectory, model=None):
    """The request behind each assistant message that follows a user's, with its usage."""
    messages = trajectory["messages"]
    usages = iter(trajectory.get("usage") or ())
    tools = {"tools": trajectory["tools"]} if trajectory["tools"] else {}
    for index, message in enumerate(messages):
        if message["role"] == "assistant":
            usage = next(usages, None)
            if any(earlier["role"] == "user" for earlier in messages[:index]):
                body = {"model": model or trajectory["model"], "messages": messages[:index]}
                yield body | tools, usage, message


def interleaved(trajectories, model=None):
    """One request of each conversation in turn, as (trajectory, body)."""
    runs = [[(t, body) for body, _, _ in requests_of(t, model)] for t in trajectories]
    return [pair for turn in zip_longest(*runs) for pair in turn if pair]
