"""Logs that are odd in one way each, and what the commands say of them."""

import json

import pytest

from tests.audit.logs import START, audited, losses, saved, turn
from tests.check.samples import check, clocked
from tests.cli.serving import run
from warmprefix.logs.recorded import unix_time


def request(number, cached=0, model="gpt-4o"):
    usage = {"prompt_tokens": 9, "completion_tokens": 5}
    return {
        "time": START + number,
        "body": {"model": model, "messages": [{"role": "user", "content": f"Question {number}"}]},
        "usage": usage | {"prompt_tokens_details": {"cached_tokens": cached}},
    }


def test_a_session_with_the_long_lifetime_goes_on_with_a_model_that_has_none(tmp_path):
    lines = turn("s", 0, 0, 0, 20_000, long=True) + turn("s", 1, 10, 0, 20_500, model="glm-4.6")

    assert list(losses(audited(saved(tmp_path / "s.jsonl", lines)))) == ["model_changed"]


@pytest.mark.parametrize("absurd", [-5000, 10**15])
def test_impossible_counts_are_set_aside_with_a_reason(tmp_path, absurd):
    sound = turn("s", 0, 0, 0, 20_000)
    saved(tmp_path / "s.jsonl", sound + turn("s", 1, 10, absurd, 25_500))
    odd = [request(n) for n in range(3)]
    odd[0]["usage"]["prompt_tokens"] = odd[1]["usage"]["completion_tokens"] = absurd
    odd[2]["usage"]["prompt_tokens_details"]["cached_tokens"] = absurd
    saved(tmp_path / "requests.jsonl", odd)
    result = run("audit", tmp_path, "--json")
    audit = json.loads(result.stdout)

    assert (audit["requests"], audit["input_tokens"], audit["logs"]["bad_lines"]) == (1, 20_000, 4)
    assert audit["cost_usd"] == pytest.approx(20_000 * 3.75 / 1e6)
    assert "s.jsonl line 4: a token count is negative, or over 100,000,000" in result.stderr


def test_only_a_number_can_be_in_a_finer_unit_than_seconds():
    assert unix_time(START * 1000) == START
    with pytest.raises(ValueError, match="out of range"):
        unix_time("9999-12-31T23:59:59Z")


@pytest.mark.parametrize(
    ("line", "is_clear"),
    [(json.dumps(request(1)), True), (json.dumps(request(1, model="own")), False), ("{no", False)],
    ids=["sound", "unpriced", "unread"],
)
def test_the_all_clear_needs_every_request_read_and_priced(tmp_path, line, is_clear):
    path = tmp_path / "requests.jsonl"
    path.write_text(f"{json.dumps(request(0))}\n{line}\n{json.dumps(request(2))}\n")
    said = run("audit", path).stdout

    assert ("little for the proxy to win" in said) == is_clear
    assert ("cannot show every miss" in said) != is_clear


def test_check_does_not_suggest_the_mode_that_is_in_force(tmp_path):
    said = " ".join(check(tmp_path, clocked(), "--mode", "reorder").stdout.split())

    assert "reorder can heal only its repeats" in said and "prevents this" not in said


def test_a_gemini_request_may_have_one_turn_in_place_of_a_list(tmp_path):
    url = "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash:generateContent"
    body = {"contents": {"role": "user", "parts": {"text": "Hello"}}}
    logs = audited(saved(tmp_path / "requests.jsonl", [{"url": url, "body": body}]))["logs"]

    assert (logs["with_prompt"], logs["bad_lines"]) == (1, 0)
