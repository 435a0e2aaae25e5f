"""Whatever goes wrong gives one clear line, keeps the rows and keeps the key."""

import asyncio
import json
import signal
import socket
from subprocess import PIPE

import pytest

from tests.cli.serving import WARMPREFIX, environment
from tests.support.proxy import until
from tests.support.upstream import StandIn, chat_event, event, plain, stream

KEY = "sk-very-secret-key"
WITH_KEY = ("--api-key-env", "MY_KEY")
NO_USAGE = stream(chat_event({"content": "OK"}), chat_event({}, "stop"))


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name in ("MY_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY"):
        monkeypatch.setenv(name, KEY)


def error(status, message):
    return plain({"error": {"message": message}}, status)


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (error(401, f"Wrong key {KEY}"), "refused the key"),
        (error(404, "No such model"), "--base-url and --model"),
        (error(400, f"Bad\n\x1b[2J{KEY}"), r"400: Bad \x1b[2J[key]"),
        (plain(b"<html>\n</html>", 502), "answered 502"),
        (plain(b"<html>Welcome</html>"), "not with a completion"),
        (plain({"status": "ok"}), "not with a completion"),
        (stream(event({"error": {"message": "Overloaded"}})), "inside its reply: Overloaded"),
        (stream(chat_event({"content": "O"})), "cut its reply short"),
    ],
)
async def test_a_failure_is_one_line(probe, upstream, script, said):
    upstream.default = script
    result = await probe("reuse", upstream.url, *WITH_KEY)

    (line,) = result.complaints
    assert said in line and KEY not in result.err
    assert (result.status, result.out, len(upstream.requests)) == (2, "", 1)


async def test_a_server_that_is_not_there(probe):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        result = await probe("quality", f"http://127.0.0.1:{unheard.getsockname()[1]}/v1")

    (line,) = result.complaints
    assert result.status == 2 and "cannot reach" in line


@pytest.mark.parametrize(
    "flags",
    [
        ("--api-key-env", "NOT_SET_ANYWHERE"),
        ("--api-key-env", KEY),
        ("--base-url", f"http://me:{KEY}@127.0.0.1/v1"),
        ("--session-id", "a\r\nb"),
        ("--from", "no-such-file"),
        ("--max-requests", 9),
    ],
)
async def test_bad_usage_sends_nothing(probe, upstream, flags):
    result = await probe("quality", upstream.url, *flags)

    assert (result.status, result.err.count("\n"), upstream.requests) == (2, 1, [])
    assert KEY not in result.err


async def test_a_key_goes_only_when_named_and_follows_no_redirect(probe, upstream):
    async with StandIn() as elsewhere:
        upstream.default = plain(b"", 307, {"Location": f"{elsewhere.url}/chat/completions"})
        await probe("reuse", upstream.url)
        result = await probe("reuse", upstream.url, *WITH_KEY)

    sent = [request.headers.get("authorization") for request in upstream.requests]
    assert sent == [None, f"Bearer {KEY}"]
    assert elsewhere.requests == [] and "redirects" in result.err


async def test_no_usage_is_unavailable_and_never_zero(probe, upstream):
    upstream.default = NO_USAGE
    as_json, as_text = (
        await probe("reuse", upstream.url, "--json"),
        await probe("reuse", upstream.url),
    )
    calibration = await probe("reuse", upstream.url, "--calibrate")

    assert {(row["usage_available"], row["cached_tokens"]) for row in as_json.rows} == {
        (False, None)
    }
    assert as_text.out.splitlines()[1].count("unavailable") == 3
    assert "reuse: inconclusive" in as_text.out
    for result, status in ((as_text, 0), (calibration, 2)):
        (line,) = result.complaints
        assert "no usage" in line and result.status == status


async def test_refused_fields_are_given_up(probe, upstream):
    upstream.script(
        error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        error(400, "Unsupported value: 'temperature' does not support 0 with this model."),
    )
    result = await probe("reuse", upstream.url, "--json")

    last = upstream.requests[-1].json
    assert (len(result.rows), len(upstream.requests)) == (21, 23)
    assert last["max_completion_tokens"] == 16 and not {"temperature", "max_tokens"} & set(last)
    assert "refuses max_tokens" in result.err and "refuses temperature" in result.err


async def test_the_first_delta_is_text_or_reasoning(probe, upstream):
    opening, end = chat_event({"role": "assistant", "content": ""}), chat_event({}, "length")
    upstream.script(
        stream(opening, 0.05, chat_event({"reasoning": "So"}), end), stream(opening, end)
    )
    thought, silent, *_ = (await probe("reuse", upstream.url, "--json")).rows

    assert 45 <= thought["first_delta_ms"] <= thought["elapsed_ms"]
    assert silent["first_delta_ms"] is None


@pytest.mark.parametrize("name", ["reuse", "quality"])
async def test_a_failure_keeps_the_finished_rows(probe, upstream, name):
    upstream.script(plain(), error(429, "Slow down"))
    result = await probe(name, upstream.url, "--json")

    assert (result.status, len(result.rows)) == (2, 1)
    assert "Stopped after 1 request." in result.err and "inconclusive" in result.err


async def test_an_interrupt_keeps_the_finished_rows(upstream):
    upstream.script(plain(), plain(), stream(asyncio.Event()))
    flags = ("--base-url", upstream.url, "--model", "local", "--json")
    process = await asyncio.create_subprocess_exec(
        *WARMPREFIX,
        "probe",
        "reuse",
        *flags,
        env=environment(),
        stdout=PIPE,
        stderr=PIPE,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    rows = [json.loads(await process.stdout.readline()) for _ in range(2)]
    await until(lambda: len(upstream.requests) == 3)
    process.send_signal(signal.SIGINT)
    out, err = await process.communicate()

    assert (process.returncode, out, rows[1]["case"]) == (130, b"", "repeat")
    assert b"Stopped after 2 requests." in err and b"Traceback" not in err
