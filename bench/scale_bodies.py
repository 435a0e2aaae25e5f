"""The checks of `bench.scale` that send large bodies."""

import asyncio
import time
from base64 import b64encode
from contextlib import ExitStack, closing
from functools import partial
from http.client import HTTPConnection
from random import randbytes
from statistics import median
from typing import NamedTuple

from bench.hop import workloads
from bench.hop.client import HEADERS, check, send
from bench.hop.contestants import new_folder, start_floor
from bench.hop.process import MB, Failure
from bench.hop.tables import table, verdict
from bench.hop.workloads import (
    AGENT_SYSTEM,
    MODEL,
    STREAM,
    TOOLS,
    body,
    message,
    question,
    tool_turn,
)

# Cost that is exactly proportional to the body would otherwise miss in every other run.
NOISE = 1.2
# A process at rest holds about this much free memory, which a body uses before any shows.
_SPARE_BYTES = MB
_MARKED_MODEL = "anthropic/claude-sonnet-4.5"


def one_message(size):
    text = workloads.code(50_000)
    return [AGENT_SYSTEM, question(), *tool_turn((text * (size // 50_000))[: size * 9 // 10])]


def one_image(size):
    data = b64encode(randbytes(size * 7 // 10)).decode()
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
    return [AGENT_SYSTEM, message("user", [{"type": "text", "text": "What is this?"}, image])]


def many_messages(size):
    messages, total = [AGENT_SYSTEM, question()], len(AGENT_SYSTEM) + len(TOOLS)
    while total < size:
        messages += tool_turn()
        total += sum(map(len, messages[-2:]))
    return messages


def short_messages(count):
    turns = (workloads.chat_turn() for _ in range(count // 2 - 1))
    return [AGENT_SYSTEM, question(), *(message for turn in turns for message in turn)]


_SIZES = (200_000, 2 * MB, 20 * MB)
_SHAPES = {
    "one huge message": [partial(one_message, size) for size in _SIZES],
    "one huge image": [partial(one_image, size) for size in _SIZES],
    "many messages": [partial(many_messages, size) for size in _SIZES],
    "short messages": [partial(short_messages, count) for count in (500, 5000, 50_000)],
}


class Cost(NamedTuple):
    size: int
    messages: int
    seconds: float
    cpu_s: float
    peak: int


async def _costs(bench, make):
    """Of first sight and of the next turn, in a fresh process."""
    costs, conversations = {}, [make() for _ in range(bench.options.rounds)]
    with ExitStack() as stack:
        # With room for every conversation, or a follow-up would be a first request.
        proxy = await bench.start_warm(stack, max_memo_bytes=2**30)
        resting = proxy.process.memory()
        for sight in ("first", "follow-up"):
            bodies = [body(messages, TOOLS) for messages in conversations]
            proxy.process.reset_peak()
            before = proxy.process.cpu_s()
            seconds = median([await send(bench.session, proxy, each) for each in bodies])
            cpu_s = ((await proxy.settled_cpu_s())[0] - before) / len(bodies)
            peak = proxy.process.peak_memory() - resting
            costs[sight] = Cost(len(bodies[0]), len(conversations[0]), seconds, cpu_s, peak)
            conversations = [messages + tool_turn() for messages in conversations]
        proxy.verify()
    return costs


def _growth(cost, smaller):
    if smaller is None:
        return ["", ""]
    size, seconds = cost.size / smaller.size, cost.seconds / smaller.seconds
    peak = cost.peak / max(smaller.peak, 1)
    met = verdict(max(seconds, cost.peak / (smaller.peak + _SPARE_BYTES)) <= size * NOISE)
    return [f"{size:.1f}x, {seconds:.1f}x, {peak:.1f}x", f"no faster than the body: {met}"]


async def sizes(bench):
    """Time and peak memory as the body grows."""
    rows = []
    for shape, makers in _SHAPES.items():
        steps = [await _costs(bench, make) for make in makers]
        for sight in steps[0]:
            costs = [step[sight] for step in steps]
            for smaller, cost in zip([None, *costs], costs, strict=False):
                figures = [f"{cost.size / MB:.1f} MB", f"{cost.messages:,}"]
                figures += [f"{cost.seconds * 1000:.1f} ms", f"{cost.cpu_s * 1000:.1f} ms"]
                figures += [f"{cost.peak / MB:.1f} MB", *_growth(cost, smaller)]
                rows.append([f"{shape}, {sight}", *figures])
    columns = ["Request", "Body", "Messages", "Time", "CPU", "Peak above rest"]
    return table([*columns, "Growth of body, time, peak", "Target"], rows)


def _send_blocking(proxy, large):
    """For a thread, so that writing 20 MB does not hold up the client that watches for stalls."""
    with closing(HTTPConnection("127.0.0.1", proxy.port, timeout=120)) as connection:
        connection.request("POST", "/v1/chat/completions", large, HEADERS)
        response = connection.getresponse()
        check(response.status, response.read(), len(large), streamed=False)


async def _watch(session, proxy, done):
    """The longest silence in streams sent one after another."""
    longest = 0
    while not done.is_set():
        sent, chunks = body([question()], STREAM), []
        last = time.perf_counter()
        async with session.post(proxy.url, data=sent) as response:
            async for chunk in response.content.iter_any():
                now = time.perf_counter()
                longest, last = max(longest, now - last), now
                chunks.append(chunk)
        proxy.requests += 1
        check(response.status, b"".join(chunks), len(sent), streamed=True)
    return longest


async def _longest_stall(session, proxy, large):
    done = asyncio.Event()
    watcher = asyncio.create_task(_watch(session, proxy, done))
    try:
        await asyncio.sleep(0.05)
        await asyncio.to_thread(_send_blocking, proxy, large)
        proxy.requests += 1
        # Some of the work follows the reply.
        await asyncio.sleep(0.5)
    finally:
        done.set()
        longest = await watcher
    return longest


async def _stalls(bench, proxy, model):
    stalls = {}
    with ExitStack() as stack:
        floor = start_floor(stack, new_folder(stack), bench.upstream)
        for shape in ("one huge message", "one huge image", "many messages") * bench.options.rounds:
            messages = _SHAPES[shape][-1]()
            for sight in ("first", "follow-up"):
                large = body(messages, TOOLS, model)
                pair = [await _longest_stall(bench.session, c, large) for c in (proxy, floor)]
                stalls.setdefault(f"{shape}, {sight}", []).append(pair)
                messages += tool_turn()
        proxy.verify()
    rows = []
    for name, pairs in stalls.items():
        own, bare = zip(*pairs, strict=True)
        figures = [f"{seconds * 1000:.0f} ms" for seconds in (median(own), max(own), max(bare))]
        rows.append([name, *figures, f"under 50 ms: {verdict(max(own) < 0.05)}"])
    return table(["Request", "Median", "Worst", "The floor's worst", "Target"], rows)


async def stall(bench):
    """The longest silence in another stream while a 20 MB body is analysed."""
    with ExitStack() as stack:
        return await _stalls(bench, await bench.start_warm(stack), MODEL)


async def marked(bench):
    """The same silence, when the 20 MB body also gets cache markers."""
    with ExitStack() as stack:
        proxy = await bench.start_warm(stack, flags=["--profile", "openrouter"])
        result = await _stalls(bench, proxy, _MARKED_MODEL)
        edits = [record["edits"] for record in proxy.records() if record["model"] == _MARKED_MODEL]
        # The first gets none, since nothing has been reused yet.
        if not edits[1:] or not all("cache_markers" in each for each in edits[1:]):
            raise Failure(f"the bodies were not all marked: {edits}")
        return result
