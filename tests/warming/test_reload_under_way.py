"""A reload that ends an application's pings also covers its requests that are under way."""

import asyncio

from tests.support.proxy import until
from tests.warming.stage import PAUSE_S, Chat
from warmprefix.settings.policy import App


async def test_a_prompt_whose_reply_outlasts_the_reload_is_not_pinged(stage):
    provider, answers = await stage.provider(), asyncio.Event()
    proxy = await stage.proxy(provider)
    await stage.teach(proxy)

    async def wait(_):
        await answers.wait()

    provider.instead, seen = wait, len(provider.seen)
    asking = asyncio.gather(*(Chat(stage, app="desk").ask(proxy) for _ in range(2)))
    await until(lambda: len(provider.seen) == seen + 2)
    proxy.swap(proxy.settings.but(apps={"desk": App(pings=False)}))
    answers.set()
    await asking

    assert proxy.warmer.shelf.used_bytes == 0
    await stage.wait(PAUSE_S)
    assert not stage.pings
