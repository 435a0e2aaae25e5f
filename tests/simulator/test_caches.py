"""Each cache behaves as its provider says that it does."""

import pytest

from tests.simulator.client import BREAKPOINT, HOUR, Client, claude, marked
from tests.support.prompts import EPHEMERAL, RULES, chat, history, message, prose, tool, tool_round
from warmprefix.simulator import Latency, Model
from warmprefix.simulator.bill import Usage
from warmprefix.simulator.breakpoints import BreakpointCache, Lookup, Points
from warmprefix.simulator.models import published_model
from warmprefix.simulator.prefixes import PrefixCache
from warmprefix.simulator.request import Block, Request

AUTOMATIC = {"cache_control": EPHEMERAL}


@pytest.fixture
def client():
    return Client()


def test_claude_caches_nothing_unmarked(client):
    client.send(claude(history(1)))
    assert client.cached(claude(history(2))) == 0
    assert client.provider.bill.units == client.provider.bill.input_tokens


@pytest.mark.parametrize(("marker", "price"), [(EPHEMERAL, 1.25), (HOUR, 2)])
def test_claude_bills_a_write_and_then_a_read(client, marker, price):
    body = claude(history(1), cache_control=marker)
    size = client.usage(body).written_tokens
    assert client.cached(body) == size > 1024
    assert client.provider.bill.units == pytest.approx(size * (price + 0.1))


def test_a_string_is_one_text_block_but_not_two(client):
    size = client.usage(claude(history(1), marked(RULES))).written_tokens
    assert client.cached(claude(history(1), RULES, **AUTOMATIC)) == size
    halves = [{"type": "text", "text": RULES[:99]}, *marked(RULES[99:])]
    assert client.cached(claude(history(1), halves)) == 0


@pytest.mark.parametrize(("marker", "lifetime"), [(EPHEMERAL, 300), (HOUR, 3600)])
def test_reads_renew_a_lifetime(client, marker, lifetime):
    body = claude(history(1), cache_control=marker)
    pauses = (0, lifetime - 1, lifetime - 1, lifetime + 1)
    assert [client.cached(body, after=s) > 0 for s in pauses] == [False, True, True, False]


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-4.6", "gpt-5.6", "gpt-4.1"])
def test_an_entry_is_readable_once_its_reply_has_begun_and_only_by_its_key(model):
    client = Client(latency=Latency(base_s=2))
    body = chat(RULES, history(1), model, **(AUTOMATIC if "/" in model else {}))
    assert [client.cached(body, after=s) > 0 for s in (0, 1, 1)] == [False, False, True]
    assert client.cached(body, key="other") == 0


@pytest.mark.parametrize(("added", "hits"), [(19, True), (20, False)])
def test_claude_looks_back_twenty_positions(client, added, hits):
    client.send(claude(history(1), **AUTOMATIC))
    assert bool(client.cached(claude(history(20)[: 1 + added], **AUTOMATIC))) == hits


def test_runs_of_calls_and_results_are_one_position_each(client):
    rounds = [tool_round(f"c{n}") for n in range(15)]
    calls = rounds[0][0] | {"tool_calls": [call["tool_calls"][0] for call, _ in rounds]}
    client.send(claude(history(1), **AUTOMATIC))
    assert client.cached(claude([*history(1), calls, *(r for _, r in rounds)], **AUTOMATIC))


@pytest.mark.parametrize(
    ("name", "minimum"),
    [
        ("claude-sonnet-4-20250514", 1024),
        ("claude-sonnet-5", 1024),
        ("anthropic/claude-opus-4.8", 1024),
        ("claude-opus-4-7", 2048),
        ("claude-3-5-haiku-20241022", 2048),
        ("claude-haiku-4-5-20251001", 4096),
        ("claude-opus-5", 512),
        ("claude-fable-5-1", 512),
    ],
)
def test_claude_minimums(client, name, minimum):
    assert published_model(name).minimum_tokens == minimum
    usage = client.usage(claude(history(1), prose("p", 1100), name, **AUTOMATIC))
    assert 1024 < usage.input_tokens < 2048
    assert bool(usage.written_tokens) == (minimum <= 1024)


def test_settings_lose_their_tiers(client):
    tools = {"tools": [tool("run", description=prose("tool", 1200))]}
    body = claude(history(1), marked(RULES), **tools, **AUTOMATIC)
    body["tools"][0] |= AUTOMATIC
    client.send(body)
    changes = ({}, {"tool_choice": {"type": "any"}}, {"speed": "fast"}, {"model": "claude-opus-5"})
    whole, with_system, tools_only, nothing = (client.cached(body | c) for c in changes)
    assert whole > with_system > tools_only > nothing == 0


def test_claudes_compatible_endpoint_never_caches(client):
    body = chat(marked(RULES), history(1), "claude-sonnet-4-6")
    assert [client.cached(body), client.cached(body)] == [0, 0]


def test_gpt_needs_a_marker_to_share_a_system_prompt(client):
    def ask(system, name):
        return client.usage(chat(system, history(1, name), "gpt-5.6"))

    ask(RULES, "a")
    trapped = ask(RULES, "b")
    assert (trapped.cached_tokens, trapped.written_tokens) == (0, trapped.input_tokens)
    ask([{"type": "text", "text": RULES, **BREAKPOINT}], "c")
    assert ask(RULES, "d").cached_tokens > 1024


@pytest.mark.parametrize(("turns", "hits"), [(21, True), (22, False)])
def test_gpt_looks_at_twenty_earlier_ends(client, turns, hits):
    client.send(chat(RULES, history(1), "gpt-5.6"))
    assert bool(client.cached(chat(RULES, history(turns), "gpt-5.6"))) == hits


def test_gpt_misses_on_a_longer_message_or_another_cache_key(client):
    client.send(chat(RULES, [message("user", "Hello.")], "gpt-5.6"))
    assert not client.cached(chat(RULES, [message("user", "Hello. More.")], "gpt-5.6"))
    assert not client.cached(
        chat(RULES, [message("user", "Hello.")], "gpt-5.6", prompt_cache_key="k")
    )


def test_gpt_in_explicit_mode_with_no_marker_writes_nothing(client):
    body = chat(RULES, history(1), "gpt-5.6", prompt_cache_options={"mode": "explicit"})
    assert client.usage(body).written_tokens == 0


def test_a_marker_turns_off_qwens_implicit_cache(client):
    plain, explicit = (chat(s, history(1), "qwen3-max") for s in (RULES, marked(RULES)))
    assert [client.cached(b) > 0 for b in (plain, plain, explicit, explicit)] == [0, 1, 0, 1]


def test_deepseek_pays_off_a_shared_prefix_from_the_third_request(client):
    bodies = [chat(RULES, history(1, name), "deepseek-chat") for name in "bcd"]
    assert [client.cached(body) > 0 for body in bodies] == [False, False, True]


def test_deepseek_keeps_its_own_reply():
    said = prose("said", 300)
    client = Client(reply=lambda body: said)
    first = client.usage(chat(RULES, history(1), "deepseek-chat"))
    turns = [*history(1), message("assistant", said), message("user", "Go on.")]
    assert client.cached(chat(RULES, turns, "deepseek-chat")) > first.input_tokens + 200


@pytest.mark.parametrize("step", [1, 16, 128])
def test_a_block_cache_reads_up_to_the_change_in_whole_steps(step):
    client = Client(other_models=Model(minimum_tokens=256, step_tokens=step))
    half = len(RULES) // 2
    size = client.usage(chat(RULES, history(1), "local")).input_tokens
    cached = client.cached(chat(RULES[:half] + "!" + RULES[half:], history(1), "local"))
    assert cached % step == 0
    assert size / 2 - step - 40 < cached < size / 2 + 20
    assert client.cached(chat(RULES[:500] + "!" + RULES[500:], history(1), "local")) == 0
    assert client.cached(chat(RULES, history(1), "local"), after=301) == 0


def test_a_full_prefix_cache_forgets_the_oldest():
    cache, model = PrefixCache(max_bytes=30_000), Model()
    prompts = [prose(n, 1500).encode() for n in range(5)]
    for prompt in prompts:
        cache.write(cache.read(b"s", prompt, model, 0), b"", 0, 99)
    kept = [cache.read(b"s", prompt, model, 1).usage.cached_tokens > 0 for prompt in prompts]
    assert kept == [False, False, True, True, True]


def test_a_full_breakpoint_cache_forgets_the_oldest():
    cache, points = BreakpointCache(max_entries=1), Points({0}, {0: False})
    request = Request("chat", {}, "m", [Block("user", "text", RULES.encode())])
    cache.write(cache.read(b"s", request, points, Model(), 0), 0, 0)
    assert cache.read(b"s", request, points, Model(), 1).usage.cached_tokens
    cache.write(Lookup(Usage(0), {b"another": 300}), 1, 1)
    assert not cache.read(b"s", request, points, Model(), 2).usage.cached_tokens
