"""A large message is edited like any other, and never decoded by the loop that relays streams."""

import threading

import pytest

from tests.support.upstream import CHAT_REPLY, plain
from warmprefix.prompt import large

LONG = "A line of a pasted document.\n" * 40_000
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 300_000}}
SYSTEM = {"role": "system", "content": "Be brief."}
OPENINGS = {
    "image": [SYSTEM, {"role": "user", "content": [{"type": "text", "text": "What?"}, IMAGE]}],
    "question": [SYSTEM, {"role": "user", "content": LONG}],
    "system": [{"role": "system", "content": LONG}, {"role": "user", "content": "Hi"}],
}


@pytest.fixture
def decoding_threads(monkeypatch):
    threads, decode = set(), large.decode

    def watched(raw):
        if len(raw) > large.STEP_BYTES:
            threads.add(threading.current_thread())
        return decode(raw)

    monkeypatch.setattr(large, "decode", watched)
    return threads


@pytest.mark.parametrize("opening", OPENINGS)
@pytest.mark.parametrize("mode", ["observe", "repair", "reorder"])
@pytest.mark.parametrize("model", ["openai/gpt-4o", "anthropic/claude-sonnet-4.6"])
async def test_the_loop_decodes_nothing_large(start_proxy, decoding_threads, opening, mode, model):
    proxy = await start_proxy(mode=mode, profile="openrouter")
    messages = OPENINGS[opening]
    for turn in range(3):
        _, record = await proxy.ask({"model": model, "messages": messages})
        assert record.unanalysed is None
        reply = {"role": "assistant", "content": f"Reply {turn}."}
        messages = [*messages, reply, {"role": "user", "content": LONG[turn:]}]

    assert decoding_threads
    assert threading.current_thread() not in decoding_threads


@pytest.mark.parametrize("opening", OPENINGS)
async def test_nor_when_the_original_is_resent(start_proxy, upstream, decoding_threads, opening):
    proxy = await start_proxy(mode="repair", profile="openai")
    upstream.script(plain(b"{}", status=400), plain())

    _, record = await proxy.ask({"model": "gpt-4o", "messages": OPENINGS[opening]})

    assert record.status == 200
    assert record.notes[-1].startswith("resent without")
    assert threading.current_thread() not in decoding_threads


async def test_a_marked_message_keeps_its_text(start_proxy, upstream):
    proxy = await start_proxy(mode="repair", profile="openrouter")
    reply, question = {"role": "assistant", "content": "Yes."}, {"role": "user", "content": LONG}
    messages = OPENINGS["image"]
    # A conversation is marked once it has shown that it goes on.
    for tokens in (300_000, 600_000, 900_000):
        upstream.script(plain(CHAT_REPLY | {"usage": {"prompt_tokens": tokens}}))
        messages = [*messages, reply, question]
        await proxy.ask({"model": "anthropic/claude-sonnet-4.6", "messages": messages})

    sent = upstream.requests[-1].json["messages"]
    marked = {"type": "text", "text": LONG, "cache_control": {"type": "ephemeral"}}
    assert sent[-1] == {"role": "user", "content": [marked]}
    assert [question if it == sent[-1] else it for it in sent[1:]] == messages[1:]
