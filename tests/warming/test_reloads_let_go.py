"""A whole proxy that is reloaded under traffic keeps nothing of its earlier settings."""

import gc
import weakref

from tests.warming.stage import CLAUDE, PAUSE_S, PRICE, Chat
from warmprefix.pipeline.policy import Policies
from warmprefix.providers.prices import Prices
from warmprefix.providers.profiles import Profiles
from warmprefix.settings import Settings

# Every policy holds its profiles, so those stand for it.
MADE_BY_A_RELOAD = {Settings, Policies, Profiles, Prices}


def alive():
    gc.collect()
    return {id(it): it for it in gc.get_objects() if type(it) in MADE_BY_A_RELOAD}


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

    others = alive()
    for mode in ("observe", "reorder", "repair"):
        await reload_and_chat(mode)
    earlier = [weakref.ref(it) for key, it in alive().items() if key not in others]
    await reload_and_chat("reorder")
    # A held prompt keeps the prices that it was budgeted at, until its last ping.
    await stage.wait(24 * 3600)
    gc.collect()

    assert earlier and stage.pings
    assert [type(it()).__name__ for it in earlier if it()] == []
