"""`warmprefix check`, run as its users run it."""

import os
import pty
import re
import subprocess
import time

import pytest

from tests.check.samples import as_lines, check, clocked, conversation, records
from tests.cli.serving import WARMPREFIX, environment, run
from tests.support.prompts import RULES, chat, history
from warmprefix.advice import CAUSE_ADVICE
from warmprefix.record import Record

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": environment()}


def reuse(result):
    """Under observe, repair and reorder."""
    return [
        float(it)
        for it in re.search(r"^reuse +(\S+)% +(\S+)% +(\S+)%", result.stdout, re.M).groups()
    ]


def prose_of(result):
    return " ".join(result.stdout.split())


def test_a_change_comes_with_its_place_diff_and_advice(tmp_path):
    result = check(tmp_path, clocked(6))

    assert (result.returncode, result.stderr) == (0, "")
    assert "requests.jsonl line 2: clock at messages[0], line 1" in result.stdout
    assert "- Current time: 2026-11-03 14:01\n    + Current time: 2026-11-03 14:02" in result.stdout
    assert CAUSE_ADVICE["clock"] in prose_of(result)


def test_the_modes_stand_side_by_side(tmp_path):
    observe, repair, reorder = reuse(check(tmp_path, clocked(12)))

    assert observe == repair == 0
    assert reorder > 60


def test_causes_are_ranked_by_tokens_and_the_listing_is_bounded(tmp_path):
    edited = [chat("Be brief.", history(turns, "short")) for turns in (4, 5)]
    edited[1]["messages"][4]["content"] = "Something else."
    result = check(tmp_path, edited + clocked(6), "--limit", 1)

    assert re.findall(r"^(\w+) +(\d) +[\d,]+ +\D+$", result.stdout, re.M) == [
        ("clock", "5"),
        ("history_edited", "1"),
    ]
    assert result.stdout.count(": clock at") == 1
    assert "4 more not listed" in result.stdout


def test_short_prompts_and_unmarked_claude_are_explained(tmp_path):
    short = check(tmp_path, conversation(system="Be brief."))
    claude = check(tmp_path, conversation(model="anthropic/claude-sonnet-4.5"))

    assert reuse(short) == [0, 0, 0]
    assert "4 requests fell below the provider's minimum of 1,024 tokens" in prose_of(short)
    assert reuse(claude)[0] == 0
    assert "no cache marker covers the shared prefix: 3 under observe" in prose_of(claude)


def test_the_files_clock_expires_the_cache(tmp_path):
    hourly = [{"time": 1.8e9 + 3600 * n, "body": it} for n, it in enumerate(conversation())]
    result = check(tmp_path, hourly)

    assert reuse(result) == [0, 0, 0]
    assert "expired: 3 under observe" in prose_of(result)


def test_json_is_one_record_a_request_with_nothing_invented(tmp_path):
    found = records(check(tmp_path, conversation(), "--json", "--mode", "reorder"))

    assert [list(record) for record in found] == [["event", *Record.__struct_fields__]] * 4
    assert {record["mode"] for record in found} == {"reorder"}
    assert found[-1]["predicted_cached_tokens"] > 1024
    for name in ("status", "input_tokens", "cached_tokens", "tool_calls", "elapsed_ms"):
        assert found[-1][name] is None


@pytest.mark.parametrize(("mode", "cached"), [("observe", 0), ("repair", None)])
def test_usage_anchors_every_mode_but_a_cached_count_only_its_own(tmp_path, mode, cached):
    usage = {"prompt_tokens": 2560, "prompt_tokens_details": {"cached_tokens": 0}}
    wrapped = [{"body": body, "usage": usage} for body in conversation(2)]
    last = records(check(tmp_path, wrapped, "--json", "--mode", mode))[-1]

    assert (last["shared_tokens"], last["cached_tokens"]) == (2560, cached)


def test_recorded_misses_favour_no_mode(tmp_path):
    usage = {"prompt_tokens": 2560, "cached_tokens": 0}
    result = check(tmp_path, [{"body": body, "usage": usage} for body in conversation(8)])
    observe, repair, reorder = reuse(result)

    assert observe == repair == reorder > 80
    assert "they come to 0.0%" in prose_of(result)


def test_a_url_chooses_the_profile_unless_one_is_given(tmp_path):
    wrapped = [{"url": "https://api.openai.com/v1/chat/completions", "body": conversation(1)[0]}]

    assert records(check(tmp_path, wrapped, "--json"))[0]["profile"] == "openai"
    assert records(check(tmp_path, wrapped, "--json", "--profile", "vllm"))[0]["profile"] == "vllm"


@pytest.mark.parametrize(
    ("text", "arguments", "status", "said"),
    [
        (as_lines(conversation()), ["--min-reuse", "60%"], 0, ""),
        (as_lines(conversation()), ["--min-reuse", "0.9", "--json"], 1, "below --min-reuse 90%"),
        (as_lines(conversation()), ["--min-reuse", "80"], 2, "80%"),
        ("oops\n" + as_lines(conversation()), [], 0, "line 1: not valid JSON"),
        ("oops\n" + as_lines(conversation()), ["--min-reuse", "0.6"], 2, "1 bad line"),
        ('{"messages": [1]}\n', [], 2, "line 1: its messages"),
        ("", [], 2, "no usable request"),
        ("", ["missing.jsonl"], 2, "missing.jsonl: No such file"),
    ],
    ids=range(8),
)
def test_exit_status(tmp_path, text, arguments, status, said):
    result = check(tmp_path, text, *arguments)

    assert result.returncode == status
    assert said in result.stderr
    assert "Traceback" not in result.stderr


def test_on_change_reject_is_ignored(tmp_path):
    (tmp_path / "w.toml").write_text('on_change = "reject"')
    found = records(check(tmp_path, clocked(), "--json", "--config", tmp_path / "w.toml"))

    assert [it["change"] and it["change"]["cause"] for it in found] == [None, *["clock"] * 3]
    assert {it["error"] for it in found} == {None}


def test_a_conversation_goes_on_from_a_file_to_standard_input(tmp_path):
    (tmp_path / "a").write_text(as_lines(clocked()[:2]))
    result = subprocess.run(
        [*WARMPREFIX, "check", tmp_path / "a", "-"],
        input=as_lines(clocked()[2:]),
        capture_output=True,
        text=True,
        env=environment(),
    )

    assert "stdin line 1: clock" in result.stdout


def test_client_text_cannot_drive_the_terminal(tmp_path):
    system = "## A\x1b[2J\n\x1b]0;é\x07\u202e 14:0{minute}\n\n" + RULES
    (tmp_path / "f").write_text(as_lines(conversation(system=system)))
    result = run("check", tmp_path / "f", PYTHONIOENCODING="ascii")

    assert r"+ \x1b]0;\xe9\x07\u202e 14:02" in result.stdout
    assert result.stdout.replace("\n", "").isprintable()


@pytest.mark.parametrize(("arguments", "status"), [([], 0), (["--min-reuse", "1"], 1)])
def test_a_closed_pipe_is_quiet_and_leaves_the_gate_standing(arguments, status):
    command = [*WARMPREFIX, "check", "-", "--json", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, **PIPES) as process:
        process.stdout.close()
        process.stdin.write(as_lines(conversation(3)).encode())
        process.stdin.close()
        said = process.stderr.readlines()

    assert (process.returncode, len(said)) == (status, status)


def test_a_terminal_sees_progress():
    ours, theirs = pty.openpty()
    with subprocess.Popen([*WARMPREFIX, "check", "--json"], stderr=theirs, **PIPES) as process:
        process.stdin.write(as_lines(conversation(2)).encode())
        process.stdin.flush()
        process.stdout.readline()
        time.sleep(0.6)
        process.communicate(as_lines(conversation(1)).encode())
    os.close(theirs)
    shown = os.read(ours, 4096)
    os.close(ours)

    assert re.search(rb"\r\d requests? checked", shown)
