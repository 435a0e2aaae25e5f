"""A whole proxy that is reloaded under traffic keeps nothing of its earlier settings."""

import gc
from collections import Counter

from tests.warming.stage import CLAUDE, PAUSE_S, PRICE, Chat
from warmprefix.cache.keys import Keys
from warmprefix.pipeline.policy import Policies
from warmprefix.providers.prices import Prices
from warmprefix.providers.profiles import Profiles
from warmprefix.settings import Settings

# Every policy holds its profiles, so those stand for it.
KINDS = {Settings, Policies, Profiles, Prices, Keys}


def alive():
    gc.collect()
    return {id(it): it for it in gc.get_objects() if type(it) in KINDS}


async def test_nothing_of_earlier_settings_stays_alive(stage):
    provider = await stage.provider()
    # Behind LiteLLM a model's name is an alias, which has rules of its own.
    proxy = await stage.proxy(provider, profile="litellm")
    await stage.teach(proxy)

    async def reload_and_chat(mode):
        apps, prices = {"desk": {"mode": mode}}, {CLAUDE: PRICE}
        same = {"upstream": [provider.url], "profile": "litellm", "keep_warm": 5}
        proxy.swap(Settings(**same, apps=apps, prices=prices))
        chats = Chat(stage), Chat(stage, app="")
        for _ in range(2):
            named, _ = [await chat.ask(proxy) for chat in chats]
            await stage.wait(PAUSE_S)
        await stage.admin(proxy, "/metrics")
        await stage.admin(proxy, "/api/summary")
        assert named.mode == mode

    async def kept_after(*modes):
        for mode in modes:
            await reload_and_chat(mode)
        # A held prompt keeps the prices that it was budgeted at, until its last ping.
        await stage.wait(24 * 3600)
        return Counter(type(it).__name__ for key, it in alive().items() if key not in others)

    others = alive()
    in_force = await kept_after("repair")

    assert await kept_after("observe", "reorder", "repair") == in_force
    assert in_force["Policies"] == 1 and stage.pings
