from contextlib import AsyncExitStack

import pytest

from tests.support.upstream import StandIn


@pytest.fixture
async def replicas():
    """Three stand-ins, by their URLs."""
    async with AsyncExitStack() as running:
        started = [await running.enter_async_context(StandIn()) for _ in range(3)]
        yield {replica.url: replica for replica in started}
