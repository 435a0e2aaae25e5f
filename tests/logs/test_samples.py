"""The published samples of each format, against the totals that were worked out for them."""

import json

import pytest

from tests.logs.agent_lines import read
from tests.support.recordings import DATA

COUNTS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
# What every entry of a format has, besides a time and a model.
ALWAYS_KNOWN = {
    **dict.fromkeys(("claude-code", "codex", "pi"), ("session",)),
    **dict.fromkeys(("litellm", "litellm-spend", "otlp", "langfuse", "har"), ("id", "elapsed_ms")),
}


@pytest.fixture
def samples():
    if not (DATA / "logs").exists():
        pytest.skip("the recordings are not in ../shared/data")
    return DATA / "logs"


def total(entries, name):
    counts = [count for it in entries if (count := getattr(it.reply, name)) is not None]
    return sum(counts) if counts else None


@pytest.mark.parametrize("name", ALWAYS_KNOWN)
def test_each_sample_has_its_expected_totals(samples, name):
    everything = json.loads((samples / "expected.json").read_text())
    expected = {path: it for path, it in everything.items() if it["format"] == name}
    assert expected
    for path, totals in expected.items():
        entries, problems, files = read(samples / path)

        assert (problems, files.formats) == ([], {name: 1})
        assert totals == {count: total(entries, count) for count in COUNTS} | {
            "format": name,
            "requests": len(entries),
            "has_prompts": any(it.gap != "absent" for it in entries),
        }
        for field in ("time", "model", *ALWAYS_KNOWN[name]):
            assert all(getattr(it, field) for it in entries), field


def test_a_folder_counts_a_subagents_call_once_and_keeps_it_apart(samples):
    entries, _, files = read(samples / "claude-code")

    assert (len(entries), total(entries, "input_tokens"), files.repeats) == (46, 1_072_371, 1)
    apps = [*{it.conversation: it.app for it in entries}.values()]
    assert (apps.count("claude-code"), apps.count("claude-code subagent")) == (4, 7)
