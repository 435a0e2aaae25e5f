"""The transcripts of Claude Code, Codex and pi."""

import pytest

from tests.logs.agent_lines import (
    START,
    claude_line,
    claude_reply,
    claude_user,
    codex_count,
    codex_line,
    codex_turn,
    codex_usage,
    histories,
    message_id,
    pi_header,
    pi_line,
    pi_reply,
    read,
    save,
)


@pytest.fixture
def entries_of(tmp_path):
    def entries_of(*files):
        for number, lines in enumerate(files):
            save(tmp_path / f"{number}.jsonl", lines)
        entries, problems, _ = read(tmp_path)
        assert not problems
        return entries

    return entries_of


def test_a_reply_is_put_together_from_its_lines(entries_of):
    def tool(name):
        return {"content": [{"type": "tool_use", "id": name}]}

    reason = {"cache_miss_reason": {"type": "tools_changed", "cache_missed_input_tokens": 70}}
    usage = {"output_tokens": 90, "speed": "fast", "cache_creation_input_tokens": 70}
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": 60}
    (entry,) = entries_of(
        [
            claude_user("u", None, 10),
            claude_reply("a", "u", 14, message=tool("t1") | {"diagnostics": reason}),
            claude_user("r", "a", 15),
            claude_reply("b", "r", 16, call="a", message=tool("t2"), usage=usage),
            claude_reply("c", "b", 17, message={"model": "<synthetic>"}),
        ]
    )

    reply = entry.reply
    assert (entry.time, reply.input_tokens, reply.output_tokens) == (START + 10, 2073, 90)
    assert (reply.tool_calls, reply.tier, reply.cache_write_1h_tokens) == (2, "fast", 60)
    assert reply.diagnostics == reason


def turn(name, parent, second, **more):
    user = claude_user(f"u{name}", parent, second, **more)
    return [user, claude_reply(name, f"u{name}", second + 3, **more)]


def test_a_rewind_begins_a_conversation_that_names_its_predecessor(entries_of):
    lines = [*turn("a", None, 0), *turn("b", "a", 10), *turn("c", "a", 20), *turn("d", "c", 30)]
    entries = entries_of(lines)

    assert histories(entries) == [[0, 10], [20, 30]]
    assert entries[2].follows == message_id("a")


def test_a_resumed_session_goes_on_and_a_second_fork_does_not(entries_of):
    def fork(session, second):
        return [*turn("a", None, 0, session=session), *turn(session, "a", second, session=session)]

    entries = entries_of(fork("y", 90), turn("a", None, 0), fork("x", 50))

    assert histories(entries) == [[0, 50], [90]]


def test_compaction_marks_only_the_next_request(entries_of):
    boundary = claude_line("system", "x", None, 9, subtype="compact_boundary")
    entries = entries_of([*turn("a", None, 0), boundary, *turn("b", "x", 10), *turn("c", "b", 20)])

    assert histories(entries) == [[0, 10, 20]]
    assert [it.follows_compaction for it in entries] == [False, True, False]


def test_subagents_inside_the_main_file_are_told_apart_by_their_parents(entries_of):
    side = {"isSidechain": True}
    lines = [*turn("a", None, 0), *turn("p", None, 5, **side), *turn("q", None, 6, **side)]
    lines += [*turn("r", "p", 10, **side), *turn("b", "a", 20)]

    assert histories(entries_of(lines)) == [[0, 20], [5, 10], [6]]


def test_a_codex_request_begins_before_its_tools_answer(entries_of):
    usage = codex_usage(4000) | {"cache_write_input_tokens": 7}
    settings = {"model": "gpt-5.6", "service_tier": "priority"}
    first, second = entries_of(
        [
            codex_line(0, "session_meta", id="t"),
            codex_line(0, "event_msg", type="thread_settings_applied", thread_settings=settings),
            codex_line(10, "response_item", type="message", role="user"),
            codex_line(15, "response_item", type="function_call"),
            codex_line(15, "token_usage_record", response_id="resp_1", usage=usage),
            codex_line(400, "response_item", type="function_call_output"),
            codex_count(400, 4000, 4000),
            codex_count(401, 4000, 4000),
            codex_line(409, "response_item", type="message", role="assistant"),
            codex_count(409, 5000, 9000),
        ]
    )

    assert histories([first, second]) == [[10, 400]]
    assert (first.model, first.reply.tier, first.reply.tool_calls) == ("gpt-5.6", "priority", 1)
    assert (first.reply.cache_write_tokens, second.reply.cache_write_tokens) == (7, None)


@pytest.mark.parametrize("opening", ["header and copy", "copy", "counts"])
def test_a_codex_fork_counts_only_its_own_requests(entries_of, opening):
    parent = [codex_line(0, "session_meta", id="p"), *codex_turn(1, 3000, 3000)]
    fork = [codex_line(60, "session_meta", id="f", forked_from_id="p")]
    fork += [codex_line(60, "session_meta", id="p")] * (opening == "header and copy")
    fork += [codex_count(65, 3000, 3000)] if opening == "counts" else codex_turn(60, 3000, 3000, 0)
    fork += codex_turn(70, 4000, 7000)

    expected = [[1], [70]] if opening == "counts" else [[1, 70]]
    assert histories(entries_of(parent, fork)) == expected
    assert histories(entries_of(parent + fork, [])) == expected


def test_codex_rollback_and_compaction(entries_of):
    lines = [codex_line(0, "session_meta", id="t"), *codex_turn(1, 3000, 3000)]
    lines += codex_turn(10, 4000, 7000)
    lines += [codex_line(19, "event_msg", type="thread_rolled_back", num_turns=1)]
    lines += [*codex_turn(20, 4100, 11100), codex_line(29, "compacted")]
    entries = entries_of(lines + codex_turn(30, 900, 12000))

    assert histories(entries) == [[1, 10], [20, 30]]
    assert entries[2].follows == entries[0].id
    assert [it.follows_compaction for it in entries] == [False, False, False, True]


def test_pi_branches_forks_pings_and_summaries(entries_of):
    paid = {"input": 0, "output": 1, "cacheRead": 2110, "cacheWrite": 0}
    first = pi_reply("a", None, 0, {"cacheWrite1h": 100}, content=[{"type": "toolCall"}])
    lines = [pi_header(), first, pi_line("usage", "w", "a", 5, kind="cache_warm", usage=paid)]
    lines += [pi_line("compaction", "x", "w", 8, usage=paid), pi_reply("b", "x", 10)]
    entries = entries_of(lines, [pi_header("fork"), first, pi_reply("c", "a", 20)])

    assert histories(entries) == [[0, 5, 10], [8], [20]]
    assert [it.follows_compaction for it in entries] == [False, False, False, True, False]
    assert (entries[0].reply.cache_write_1h_tokens, entries[0].reply.tool_calls) == (100, 1)
    assert {(it.model, it.profile) for it in entries} == {("claude-sonnet-4-5", "anthropic")}
