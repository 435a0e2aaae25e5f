"""Fixtures that put the real proxy in front of a stand-in upstream."""

from contextlib import AsyncExitStack

import pytest

from tests.support.proxy import Proxy
from tests.support.upstream import StandIn


@pytest.fixture
async def upstream():
    async with StandIn() as stand_in:
        yield stand_in


@pytest.fixture
async def start_proxy(upstream):
    """`await start_proxy(mode="repair", ...)`. Keywords are settings; the mode is `observe`."""
    async with AsyncExitStack() as running:

        async def start(**settings):
            return await running.enter_async_context(
                Proxy(**{"upstream": [upstream.url]} | settings)
            )

        yield start


@pytest.fixture
async def proxy(start_proxy):
    return await start_proxy()
