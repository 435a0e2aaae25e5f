"""Codex's rollouts: a thread's items and events in order, with the counts after each reply."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from warmprefix.dialects.values import code, count, dig, label
from warmprefix.logs.entries import Origin, Problem
from warmprefix.logs.format import Format, Found, Values
from warmprefix.logs.transcripts import (
    UNREADABLE_COUNTS,
    folder,
    profile_of,
    request_entry,
    time_of,
)
from warmprefix.providers.reply import Reply

_NAME = "codex"
_TYPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_TOOL_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call")
# A fork copies its parent's lines in one go, with no pause as long as this.
_COPY_PAUSE_S = 1.0
# Such an id begins with the time at which it was made.
_TIMED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}(?=-7)")


class _Settings(Struct, gc=False):
    model: str | None = None
    service_tier: str | None = None


class _Payload(_Settings, gc=False):
    type: str | None = None
    role: str | None = None
    id: str | None = None
    forked_from_id: str | None = None
    source: Any = None
    model_provider: str | None = None
    turn_id: str | None = None
    num_turns: int | None = None
    thread_settings: _Settings | None = None
    info: Any = None
    response_id: str | None = None
    usage: Any = None


class _Line(Struct, gc=False):
    timestamp: Any = None
    type: str | None = None
    payload: _Payload | None = None


class _Thread:
    def __init__(self, meta: _Payload, stamp: Any) -> None:
        self._meta = meta
        # While set, the lines are the copy of that thread with which a fork opens.
        self._copy_of = meta.forked_from_id
        self._copy_has_timed_turns = False
        self._stamp = stamp
        self._settings = _Settings()
        self._total: Any = None
        # When the model last had all of its input, and when the reply under way was asked for.
        self._ready: Any = stamp
        self._start: Any = None
        self._tool_calls = 0
        self._is_compacted = False
        self._latest: str | None = None
        # Newer versions give each reply's counts twice, in lines of two kinds.
        self._counted: tuple[str, int | None, int | None] | None = None
        self._before_turns: list[str | None] = []

    def owns(self, meta: _Payload, stamp: Any) -> bool:
        """Whether a further header is of this file, and not of another that was joined to it."""
        pause = self._pause(stamp)
        if meta.id == self._meta.id:
            return pause >= 0
        if abs(pause) > _COPY_PAUSE_S or not (self._copy_of or self._latest is None):
            return False
        self._copy_of = self._copy_of or meta.id
        return True

    def take(self, origin: Origin, line: _Line, payload: _Payload) -> Found | None:
        if self._copy_of and self._ends_copy(line.timestamp, payload.turn_id):
            self._copy_of = None
        self._stamp = line.timestamp
        match payload.type if line.type == "event_msg" else line.type:
            case "response_item":
                self._take_item(payload)
            case "token_count":
                return self._take_totals(origin, payload.info)
            case "token_usage_record":
                return self._take_call(origin, "record", payload.usage, label(payload.response_id))
            case "turn_context":
                self._settings.model = payload.model or self._settings.model
                self._settings.service_tier = payload.service_tier or self._settings.service_tier
            case "thread_settings_applied" if payload.thread_settings:
                self._settings = payload.thread_settings
            case "compacted" | "context_compacted":
                self._is_compacted, self._ready, self._start = True, self._stamp, None
            case "task_started" | "turn_started" | "turn_aborted":
                self._ready, self._start, self._tool_calls = self._stamp, None, 0
                self._before_turns += [self._latest] * (payload.type != "turn_aborted")
            case "thread_rolled_back" if (turns := payload.num_turns or 0) > 0:
                self._latest = next(iter(self._before_turns[-turns:]), None)
                del self._before_turns[-turns:]
        return None

    def _pause(self, stamp: Any) -> float:
        return (time_of(stamp) or 0) - (time_of(self._stamp) or 0)

    def _ends_copy(self, stamp: Any, turn_id: str | None) -> bool:
        turn, fork = _TIMED_ID.match(turn_id or ""), _TIMED_ID.match(self._meta.id or "")
        if turn and fork:
            self._copy_has_timed_turns = True
            return turn[0] >= fork[0]
        return not self._copy_has_timed_turns and self._pause(stamp) > _COPY_PAUSE_S

    def _take_item(self, item: _Payload) -> None:
        kind = item.type or ""
        if kind == "reasoning" or kind.endswith("_call") or item.role == "assistant":
            self._start = self._start or self._ready
            self._tool_calls += kind in _TOOL_CALLS
        else:
            self._ready = self._stamp

    def _take_totals(self, origin: Origin, info: Any) -> Found | None:
        total, before = dig(info, "total_token_usage"), self._total
        if not isinstance(total, dict) or total == before:
            return None
        self._total = total
        # A fork that does not copy its parent's lines still repeats the parent's last counts.
        if before is None and self._meta.forked_from_id and self._start is None:
            return None
        usage = info.get("last_token_usage") or {
            name: (count(value) or 0) - (count(dig(before, name)) or 0)
            for name, value in total.items()
        }
        return self._take_call(origin, "totals", usage, None)

    def _take_call(
        self, origin: Origin, kind: str, usage: Any, response_id: str | None
    ) -> Found | None:
        reply = Reply(
            input_tokens=count(dig(usage, "input_tokens")),
            cached_tokens=count(dig(usage, "cached_input_tokens")),
            cache_write_tokens=count(dig(usage, "cache_write_input_tokens")),
            output_tokens=count(dig(usage, "output_tokens")),
            reasoning_tokens=count(dig(usage, "reasoning_output_tokens")),
            response_id=response_id,
            model=label(self._settings.model),
            tier=code(self._settings.service_tier),
            tool_calls=self._tool_calls,
        )
        if reply.input_tokens is None:
            return Problem(origin, UNREADABLE_COUNTS) if usage else None
        counts = (reply.input_tokens, reply.output_tokens)
        is_repeat = self._counted and self._counted[0] != kind and self._counted[1:] == counts
        self._counted = None if is_repeat else (kind, *counts)
        if is_repeat or reply.input_tokens == 0:
            self._ready = self._stamp
            return None
        thread = label(self._copy_of or self._meta.id)
        name = response_id or f"{thread or _NAME}:{count(dig(self._total, 'input_tokens'))}"
        source = self._meta.source
        entry = request_entry(
            origin,
            name,
            reply,
            "responses",
            time=time_of(self._start or self._ready or self._stamp),
            profile=profile_of(self._meta.model_provider or "openai"),
            app=f"{_NAME} subagent" if dig(source, "subagent") is not None else _NAME,
            session=label(dig(source, "subagent", "thread_spawn", "parent_thread_id")) or thread,
            follows=self._latest,
            follows_compaction=self._is_compacted,
        )
        self._latest, self._is_compacted, self._tool_calls = name, False, 0
        self._ready, self._start = self._stamp, None
        return None if self._copy_of else entry


def _recognises(value: dict[str, Any]) -> bool:
    return value.get("type") in _TYPES and isinstance(value.get("payload"), dict)


def _read(lines: Values) -> Iterator[Found]:
    thread = None
    for origin, line in lines:
        if line.payload is None:
            continue
        is_header = line.type == "session_meta"
        if thread is None or (is_header and not thread.owns(line.payload, line.timestamp)):
            thread = _Thread(line.payload if is_header else _Payload(), line.timestamp)
        if found := thread.take(origin, line, line.payload):
            yield found


def _places() -> list[Path]:
    home = folder("CODEX_HOME", "~/.codex")
    return [home / "sessions", home / "archived_sessions"]


CODEX = Format(_NAME, _recognises, _read, _Line, _places)
