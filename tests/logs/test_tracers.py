"""The logs of LiteLLM and Langfuse, OpenTelemetry traces and HAR files."""

import asyncio
import csv
import json
from collections import Counter
from copy import deepcopy

import pytest
from aiohttp.test_utils import TestServer
from click.testing import CliRunner

from tests.audit.logs import saved
from tests.logs import tracer_lines as lines
from tests.logs.agent_lines import read
from tests.logs.tracer_lines import KEY, Exchange, span
from tests.support.prompts import EPHEMERAL, RULES, chat, history, in_dialect, tool, tool_round
from tests.support.proxy import PATHS, Proxy
from warmprefix.cli import warmprefix
from warmprefix.logs import Entry, LogFiles, OtherEndpoint
from warmprefix.simulator import SimulatedProvider, make_app

COUNTS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
CLAUDE = "claude-sonnet-4-6"
TOOLS = [tool("run", "command"), tool("look", "path")]
ONE = Exchange(chat(RULES, history(2), tools=TOOLS))
WRITERS = (
    *(lines.litellm, lines.litellm_translating, lines.spend_row, lines.genai, lines.flattened),
    *(lines.openinference, lines.langfuse, lines.har),
)


@pytest.fixture
def entries_of(tmp_path):
    def entries_of(*values):
        entries, problems, _ = read(saved(tmp_path / "log.json", values))
        assert not problems
        return entries

    return entries_of


def troubled(model):
    """The clock moves at the third turn, and the tools change places at the fifth."""
    for turn in range(1, 7):
        first, *rest = history(turn, words=200)
        system = f"You are a clerk.\nCurrent time: 2026-11-03 14:0{turn > 2:d}\n{RULES}"
        messages = [first, *(tool_round("call_1") if rest else ()), *rest]
        yield chat(system, messages, model, tools=TOOLS[:: -1 if turn > 4 else 1])


def command(*arguments):
    return CliRunner().invoke(warmprefix, [*map(str, arguments)], catch_exceptions=False)


async def served(dialect, model):
    prices = {"*": {"input": 3, "output": 15, "override": True}}
    profile, exchanges = "anthropic" if model == CLAUDE else "openai", []
    settings = {"profile": profile, "mode": "observe", "prices": prices}
    headers = {"authorization": f"Bearer {KEY}", "anthropic-version": "2023-06-01"}
    async with (
        TestServer(make_app(SimulatedProvider())) as provider,
        Proxy(upstream=[str(provider.make_url("/v1"))], **settings) as proxy,
    ):
        for number, body in enumerate(troubled(model)):
            sent = in_dialect(dialect, body)
            sent |= {"cache_control": EPHEMERAL} if model == CLAUDE else {}
            answer, record = await proxy.ask(sent, PATHS[dialect], headers)
            counts = (getattr(record, name) for name in COUNTS)
            exchanges.append(Exchange(body, number, *counts, dialect, sent, answer.body.decode()))
    return exchanges, proxy.records


@pytest.mark.parametrize(
    ("dialect", "model"), [("chat", "gpt-4.1"), ("responses", "gpt-5"), ("messages", CLAUDE)]
)
def test_each_log_gives_the_causes_and_dollars_of_serve(dialect, model, tmp_path):
    config = tmp_path / "prices.toml"
    config.write_text('[prices."*"]\ninput = 3\noutput = 15\noverride = true\n')
    exchanges, records = asyncio.run(served(dialect, model))
    causes = Counter(record.change.cause for record in records if record.change)
    assert causes == {"clock": 1, "tool_order": 1}

    repairs = []
    for write in WRITERS:
        # Exports often have the newest first.
        log = saved(tmp_path / "log", map(write, exchanges[::-1]))
        audit = json.loads(command("audit", log, "--json", "--config", config).stdout)

        found = {it["cause"]: it["requests"] for it in audit["causes"]["items"]}
        assert found == causes, write
        assert [it["line"] for it in audit["causes"]["items"] if it["cause"] == "clock"] == [2]
        cost = sum(record.cost_usd for record in records)
        lost = sum(record.lost_usd or 0 for record in records)
        assert audit["cost_usd"] == pytest.approx(cost), write
        assert audit["lost_usd"] == pytest.approx(lost, rel=0.02), write
        repairs.append(audit["estimates"]["repair"]["saved_usd"])
        assert KEY not in json.dumps(audit)
    # The client's markers are no gain of the proxy's, whether or not the log kept them.
    assert repairs == pytest.approx([repairs[-1]] * len(WRITERS), abs=0.03 * cost)


def test_markers_are_put_back_only_as_far_as_the_counts_show(entries_of):
    def marked(**counts):
        claude = Exchange(chat(RULES, history(4, words=300), CLAUDE), input=3200, **counts)
        (entry,) = entries_of(lines.genai(claude))
        if entry.gap:
            return entry.gap
        body = json.loads(entry.body)
        return ["cache_control" in str(it) for it in (body["system"], body["messages"][-1])]

    assert marked(written=3197) == [True, True]
    assert marked(read=2000, written=0) == [True, False]
    assert marked(written=0) == [False, False]
    assert marked(written=None) == "partial"


def with_system(text):
    return ONE._replace(chat=chat(text, history(2)), input=100)


UNTOOLED = Exchange(chat(RULES, [*history(1), *tool_round("call_1")]))
BLOCKS = in_dialect("messages", ONE.chat) | {"system": [{"type": "text", "text": "Be brief."}]}
CUT = {"gen_ai.input.messages": json.dumps(lines.prompt(ONE)["gen_ai.input.messages"])[:200]}
GAPS = {
    "no prompt": ("absent", span(ONE, lines.usage(ONE))),
    "no stored request": ("absent", lines.spend_row(ONE) | {"proxy_server_request": "{}"}),
    "no input": ("absent", lines.langfuse(ONE) | {"input": None}),
    "logging off": ("redacted", lines.litellm(with_system("redacted-by-litellm"))),
    "hidden": ("redacted", span(ONE, lines.usage(ONE) | {"input.value": "__REDACTED__"})),
    "middle": ("truncated", lines.spend_row(with_system("a (litellm_truncated skipped 9 chars)"))),
    "cut JSON": ("truncated", span(ONE, lines.usage(ONE) | lines.prompt(ONE) | CUT)),
    "cut text": ("truncated", lines.flattened(with_system(RULES[:4096]))),
    "dropped": (
        "truncated",
        span(ONE, lines.usage(ONE) | lines.prompt(ONE), droppedAttributesCount=3),
    ),
    "system blocks": ("partial", lines.litellm(ONE._replace(dialect="messages", sent=BLOCKS))),
    "calls with no tools": ("partial", lines.langfuse(UNTOOLED)),
    "far below its count": ("partial", lines.genai(ONE._replace(input=9000))),
}


@pytest.mark.parametrize(("gap", "value"), GAPS.values(), ids=GAPS)
def test_a_prompt_that_is_not_whole_is_named_and_passes_no_check(gap, value, entries_of, tmp_path):
    (entry,) = entries_of(value)

    assert (entry.gap, entry.body) == (gap, b"")
    assert entry.reply.input_tokens
    assert command("check", tmp_path / "log.json").exit_code != 0


def test_truncated_prompts_of_one_conversation_are_tied_together(entries_of):
    note = "litellm_truncated skipped 9 chars"
    bodies = [chat(note, history(turns, name)) for name in "ab" for turns in (1, 2)]
    rows = (lines.spend_row(Exchange(body, number)) for number, body in enumerate(bodies))
    a, a_again, b, b_again = (it.session for it in entries_of(*rows))

    assert a == a_again != b == b_again


def test_litellms_own_hits_and_failures_cost_nothing(tmp_path):
    error = {"error_code": "429", "error_class": "RateLimitError", "error_message": RULES}
    values = [lines.litellm(ONE._replace(number=number)) for number in range(3)]
    values[1] |= {"cache_hit": True}
    values[2] |= {"status": "failure", "error_information": error}
    paid, replayed, failed = LogFiles([str(saved(tmp_path / "log", values))], 2**20)

    assert (paid.app, paid.profile, paid.reply.cost_usd) == ("billing", "openai", None)
    assert isinstance(replayed, OtherEndpoint)
    assert (failed.status, failed.error, failed.reply.input_tokens) == (429, "RateLimitError", None)


@pytest.mark.parametrize("order", [1, -1])
def test_nested_spans_on_different_lines_are_one_call(order, entries_of):
    summed = lines.usage(ONE._replace(input=2500, read=None))
    spans = [
        span(ONE, lines.usage(ONE._replace(read=1920)), "sdk", "http"),
        span(ONE, {"http.request.method": "POST"}, "http", "chat"),
        span(ONE, lines.usage(ONE._replace(read=None)) | lines.prompt(ONE), "chat", "agent"),
        span(ONE, lines.usage(ONE._replace(input=500)), "title", "agent"),
        span(ONE, summed, "agent"),
    ]
    call, title = entries_of(*spans[::order])

    assert (call.gap, call.reply.input_tokens, call.reply.cached_tokens) == (None, 2000, 1920)
    assert (title.gap, title.reply.input_tokens) == ("absent", 500)


def test_two_unlinked_spans_of_one_reply_are_one_call(entries_of):
    both = lines.usage(ONE) | {"gen_ai.response.id": "msg_1"}
    (entry,) = entries_of(span(ONE, both, "sdk"), span(ONE, both | lines.prompt(ONE)))

    assert entry.gap is None


def test_a_count_that_leaves_out_the_cache_is_added_up(entries_of):
    (entry,) = entries_of(lines.genai(ONE._replace(input=5, read=1800, written=200)))

    assert entry.reply.input_tokens == 2005


def test_a_browsers_har_gives_only_model_calls_and_no_secret(entries_of):
    call = lines.har_entry(ONE)

    def other(**request):
        return call | {"request": call["request"] | request}

    (entry,) = entries_of(
        {
            "log": {
                "entries": [
                    other(method="OPTIONS"),
                    other(url="https://example.com/track"),
                    other(url="https://example.com/messages", postData={"text": '{"to": "Al"}'}),
                    call,
                ]
            }
        }
    )

    assert (entry.origin.item, json.loads(entry.body)) == (4, ONE.body)
    assert entry.tenant
    assert KEY not in repr(entry)


@pytest.mark.parametrize("write", [lines.langfuse, lines.spend_row])
def test_csv_reads_as_json_does(write, entries_of, tmp_path):
    rows = [write(ONE._replace(number=number)) for number in range(2)]
    with (tmp_path / "log.csv").open("w", newline="", encoding="utf-8-sig") as file:
        table = csv.writer(file)
        table.writerow(rows[0])
        for row in rows:
            cells = row.values()
            table.writerow(it if isinstance(it, str) else json.dumps(it, indent=1) for it in cells)
    entries, problems, _ = read(tmp_path / "log.csv")

    assert not problems
    assert [(it.body, it.reply) for it in entries] == [
        (it.body, it.reply) for it in entries_of(*rows)
    ]


def damaged(value, wrong):
    """Copies of it, each with another of its fields replaced."""
    for key in value if isinstance(value, dict) else range(len(value)):
        inner = damaged(value[key], wrong) if isinstance(value[key], dict | list) else ()
        for item in (wrong, *inner):
            copy = deepcopy(value)
            copy[key] = item
            yield copy


@pytest.mark.parametrize("write", WRITERS)
def test_a_field_of_the_wrong_type_stops_nothing_and_is_not_quoted(write, tmp_path):
    small = Exchange(
        chat("hush", tool_round("call_1"), CLAUDE, tools=TOOLS[:1]), input=9, written=1
    )
    wrongs = (None, -1, "hush", ["hush"], {"hush": [{}]})
    values = [copy for wrong in wrongs for copy in damaged(write(small), wrong)]
    first, last = (write(small._replace(number=number)) for number in (1, 2))
    found = [*LogFiles([str(saved(tmp_path / "log", [first, *values, 7, last]))], 2**20)]

    assert any(isinstance(it, Entry) and it.time == small.time + 20 for it in found)
    assert "hush" not in repr([it for it in found if not isinstance(it, Entry)])
