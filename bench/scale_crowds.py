"""The checks of `bench.scale` that keep many conversations or streams going."""

import asyncio
import math
from contextlib import ExitStack
from itertools import islice
from statistics import median

from bench.hop.client import check, drive
from bench.hop.process import MB, Failure
from bench.hop.rounds import CLIENTS
from bench.hop.tables import table, verdict
from bench.hop.upstream import HOLD_HEADER, RELEASE_PATH
from bench.hop.workloads import SHORT_SYSTEM, STREAM, agent, body, chat_turn, question
from bench.scale_bodies import NOISE

FEW = 100
TURNS_A_ROUND = 8
# A conversation that the state has no room for is not live.
ROOM = 2**31


class Crowd:
    """`count` conversations in one process. A hundred, spread evenly among them, go on."""

    def __init__(self, session, proxy, count, shared):
        self._session, self.proxy, self.count, self.shared = session, proxy, count, shared
        self._headers = {"x-session-id": "one-session"} if shared else {}
        self._active, self.cpu_s = [], []

    def _openings(self):
        active = {self.count * n // FEW for n in range(FEW)}
        for number in range(self.count):
            own = SHORT_SYSTEM.replace(b"a shop", b"shop %d" % number, 1)
            messages = [SHORT_SYSTEM if self.shared else own, question()]
            if number in active:
                self._active.append(messages)
            yield body(messages)

    def _turns(self, conversations):
        for messages in conversations * TURNS_A_ROUND:
            messages += chat_turn()
            yield body(messages)

    async def _cpu_s(self, sources):
        before = self.proxy.process.cpu_s()
        sent = await drive(self._session, self.proxy, sources, math.inf, headers=self._headers)
        return ((await self.proxy.settled_cpu_s())[0] - before) / len(sent)

    async def gather(self):
        self.opening_cpu_s = await self._cpu_s([self._openings()] * CLIENTS)
        self._opened = self.proxy.requests

    async def go_on(self):
        sources = [self._turns(self._active[n::CLIENTS]) for n in range(CLIENTS)]
        self.cpu_s.append(await self._cpu_s(sources))

    def recognised(self):
        """Forgetting a conversation would be a cheap way to keep the cost level."""
        names = (record["conversation"] for record in self.proxy.records())
        opened = set(islice(names, self._opened))
        return len(opened & set(names))


async def crowd(bench):
    """CPU a request among many live conversations."""
    rows = []
    with ExitStack() as stack:
        crowds = [
            Crowd(bench.session, await bench.start_warm(stack, max_state_bytes=ROOM), count, shared)
            for shared in (False, True)
            for count in (FEW, bench.options.conversations)
        ]
        for each in crowds:
            await each.gather()
        for each in crowds * bench.options.rounds:
            await each.go_on()
        for each in crowds:
            each.proxy.verify()
            ratio = median(a / b for a, b in zip(each.cpu_s, crowds[0].cpu_s, strict=True))
            row = [f"{each.count:,}", "one for all" if each.shared else "each its own"]
            row += [f"{s * 1e6:,.0f} µs" for s in (each.opening_cpu_s, median(each.cpu_s))]
            row += [f"{ratio:.2f}x", f"{each.recognised()} of {FEW}"]
            target = "" if each is crowds[0] else f"the same: {verdict(ratio <= NOISE)}"
            sizes = each.proxy.metric("state_bytes"), each.proxy.process.memory()
            rows.append([*row, *(f"{size / MB:.0f} MB" for size in sizes), target])
    columns = ["Conversations", "System prompt and session", "First request", "Later request"]
    columns += ["Against the first row", "Recognised", "State", "Memory", "Target"]
    return table(columns, rows)


async def _hold_open(bench, proxy, make):
    """Returns the memory with every stream open, and its peak until all have ended."""
    session, count, held = bench.session, bench.options.streams, []
    bodies = (make() for _ in range(count))

    async def client():
        for sent in bodies:
            response = await session.post(proxy.url, data=sent, headers={HOLD_HEADER: "1"})
            held.append((response, await response.content.readany(), len(sent)))

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    if (found := proxy.metric("open_requests")) != count:
        raise Failure(f"{found:.0f} streams were open, not {count}")
    memory = proxy.process.memory()
    async with session.get(f"http://127.0.0.1:{bench.upstream.port}{RELEASE_PATH}"):
        pass
    for response, start, size in held:
        check(response.status, start + await response.content.read(), size, streamed=True)
    proxy.requests += count
    proxy.verify()
    return memory, proxy.process.peak_memory()


async def streams(bench):
    """Memory with many streams open, each of its own conversation."""
    makers = {
        "1 KB": lambda: body([SHORT_SYSTEM, question()], STREAM),
        "190 KB": lambda: next(islice(agent(STREAM), 10, None)),
    }
    rows = []
    for size, make in makers.items():
        with ExitStack() as stack:
            memory, peak = await _hold_open(bench, await bench.start_warm(stack), make)
        row = [f"{bench.options.streams:,}", size, f"{memory / MB:.0f} MB", f"{peak / MB:.0f} MB"]
        rows.append([*row, f"2,000 within 400 MB: {verdict(peak <= 400 * MB)}"])
    return table(["Streams", "Each request", "All open", "Peak", "Target"], rows)
