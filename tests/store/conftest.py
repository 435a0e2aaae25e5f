from contextlib import AsyncExitStack

import pytest

from warmprefix.settings import Settings
from warmprefix.store.redis_link import RedisLink
from warmprefix.store.redis_state import RedisState


@pytest.fixture
async def redis_state():
    """`await redis_state(url)` is one replica's state. Keywords are settings."""
    async with AsyncExitStack() as running:

        async def start(url, deadline_s=2, keep_s=3600, **given):
            settings = Settings(
                redis=url, limits={"redis_deadline_s": deadline_s, "redis_keep_s": keep_s}, **given
            )
            state = RedisState(RedisLink(settings), settings.limits)
            await state.start()
            running.push_async_callback(state.stop)
            return state

        yield start
