"""What shared state costs Redis, on the recorded conversations: `python -m bench.redis_size`."""

import asyncio
import time

from tests.support.offline import Offline
from tests.support.recordings import family, interleaved, load
from tests.support.redis import Server
from warmprefix.providers.reply import Reply
from warmprefix.settings import Settings
from warmprefix.store.redis_link import RedisLink
from warmprefix.store.redis_state import RedisState


def one_shots(count: int) -> list[dict[str, object]]:
    system = {"role": "system", "content": "Sort each ticket into a queue. " * 200}
    questions = ({"role": "user", "content": f"Ticket {n} is late. " * 20} for n in range(count))
    return [{"model": "gpt-4o", "messages": [system, question]} for question in questions]


def counted(body: bytes) -> Reply:
    return Reply(complete=True, input_tokens=len(body) // 4, cached_tokens=0, output_tokens=50)


def usage(server: Server) -> list[float]:
    info = server.client.info("everything")
    cpu_s = info["used_cpu_sys"] + info["used_cpu_user"]
    reads = info["keyspace_hits"] + info["keyspace_misses"]
    return [info["used_memory"], info["total_commands_processed"], reads, cpu_s * 1e6]


async def measure(name: str, bodies: list[dict[str, object]], conversations: int) -> None:
    with Server() as server:
        settings = Settings(redis=server.url)
        state = RedisState(RedisLink(settings), settings.limits)
        await state.start()
        proxy = Offline(state)
        proxy.now = time.time()
        before = usage(server)
        for body in bodies:
            await proxy.send(body, counted, after=0.1)
            await state.flush()
        await state.stop()
        memory, commands, reads, cpu_us = (
            a - b for a, b in zip(usage(server), before, strict=True)
        )
    count = len(bodies)
    print(
        f"| {name} | {count / conversations:.0f} | {memory / conversations / 1000:.1f} KB "
        f"| {memory / count / 1000:.1f} KB | {commands / count:.0f} | {reads / count:.0f} "
        f"| {cpu_us / count:.0f} µs |"
    )


async def main() -> None:
    print("| Traffic | Requests a conversation | Memory a conversation | Memory a request ", end="")
    print("| Commands a request | Keys read | Redis CPU a request |\n|---" + "|---:" * 6 + "|")
    for name, families in (("Support chats", ("tau", "tau2")), ("Coding agents", ("miniswe",))):
        chosen = [each for each in load("trajectories") if family(each) in families]
        await measure(name, [body for _, body in interleaved(chosen)], len(chosen))
    await measure("One-shot requests (made up)", one_shots(1000), 1000)


if __name__ == "__main__":
    asyncio.run(main())
