"""Holds a six-turn conversation with a real engine, through the real command."""

import json
import time
from dataclasses import dataclass

from tests.cli.serving import serving
from tests.support.layouts import QUESTIONS

REPLY_TOKENS = 16


@dataclass
class Turn:
    reply: str
    first_token_ms: float
    # The engine's own counts, read by the client from llama.cpp's `timings`.
    prompt_tokens: int
    cached_tokens: int
    record: dict | None = None


def converse(llama, layout, *flags):
    llama.forget()
    history, turns = [], []
    with serving("--upstream", llama.base_url, "--profile", "llamacpp", *flags) as proxy:
        for number, question in enumerate(QUESTIONS):
            history.append({"role": "user", "content": question})
            turns.append(_ask(proxy, layout(number, history)))
            history.append({"role": "assistant", "content": turns[-1].reply})
    for turn, record in zip(turns, proxy.records, strict=True):
        turn.record = record
    return turns


def _ask(proxy, messages):
    body = {
        "model": "smollm2",
        "messages": messages,
        "temperature": 0,
        "max_tokens": REPLY_TOKENS,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    started = time.perf_counter()
    reply, first_token_ms, timings = "", None, None
    with proxy.chat(body) as stream:
        for line in stream:
            if not line.startswith(b"data: {"):
                continue
            chunk = json.loads(line.removeprefix(b"data: "))
            timings = chunk.get("timings", timings)
            reply += "".join(choice["delta"].get("content") or "" for choice in chunk["choices"])
            if reply and first_token_ms is None:
                first_token_ms = (time.perf_counter() - started) * 1000
    cached = timings["cache_n"]
    return Turn(reply, first_token_ms, cached + timings["prompt_n"], cached)
