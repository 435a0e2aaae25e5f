"""Real providers' exchanges, replayed through the proxy."""

import random

from tests.support.proxy import PATHS
from tests.support.recordings import load
from tests.support.upstream import plain, stream


def replay(exchange, rng):
    """The recorded reply. A stream is cut at places that ignore lines and characters."""
    body = exchange["response"].encode()
    labels = {"status": exchange["status"], "content_type": exchange["content_type"]}
    if not exchange["stream"]:
        return plain(body, **labels)
    cuts = sorted(rng.randrange(len(body)) for _ in range(3))
    pieces = (body[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
    return stream(*(step for piece in pieces for step in (piece, 0.001)), **labels)


async def test_every_exchange_passes_byte_for_byte_with_its_counts(proxy, upstream):
    exchanges = load("exchanges")
    rng = random.Random(0)
    for exchange in exchanges:
        name, request = exchange["id"], exchange["request"].encode()
        upstream.script(replay(exchange, rng))
        answer, record = await proxy.ask(request, PATHS[exchange["dialect"]])
        assert upstream.requests[-1].body == request, name
        assert answer.body == exchange["response"].encode(), name
        assert answer.status == record.status == exchange["status"], name
        assert {key: getattr(record, key) for key in exchange["expect"]} == exchange["expect"], name
        assert record.error != "stream_cut", name
        assert record.error or exchange["status"] == 200, name
    assert len(proxy.records) == len(upstream.requests) == len(exchanges) > 0
