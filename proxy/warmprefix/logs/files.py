"""Reads files and folders of logs in any format as one run of requests, each counted once."""

import heapq
import math
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import fields
from itertools import chain, islice
from operator import attrgetter
from typing import NamedTuple

from warmprefix.logs.entries import Entry, Origin, Problem
from warmprefix.logs.file import LogFile
from warmprefix.logs.format import Found
from warmprefix.logs.once import Once
from warmprefix.logs.paths import Source, find_sources
from warmprefix.providers.reply import Reply

# One value, such as a HAR file, can hold many requests.
_MAX_VALUE_CHARS = 512 * 2**20
_MAX_OPEN_FILES = 64
# Ten times the longest context that a provider serves.
_MAX_TOKENS = 100_000_000
_IMPOSSIBLE_COUNTS = f"a token count is negative, or over {_MAX_TOKENS:,}"
_counts_of = attrgetter(*(it.name for it in fields(Reply) if it.name.endswith("_tokens")))


class _Paused(NamedTuple):
    """A file that has been read up to its first whole prompt."""

    time: float
    number: int
    rest: Iterator[Found]


class LogFiles:
    """Iterate for whole prompts, merged by time, and then for the entries that have a gap.

    Raises OSError at once for a named path that cannot be read. Another thread may watch
    `read_bytes`, which moves even while nothing is yielded.
    """

    def __init__(self, paths: Sequence[str], max_request_bytes: int) -> None:
        self._max_request_bytes = max_request_bytes
        found = list(find_sources(paths))
        self._unreachable = [it for it in found if isinstance(it, Problem)]
        self._sources = [it for it in found if isinstance(it, Source)]
        has_pipe = any(it.size is None and not it.is_in_folder for it in self._sources)
        self.total_bytes = None if has_pipe else sum(it.size or 0 for it in self._sources)
        self._start()

    def _start(self) -> None:
        self._once = Once()
        self._open: set[LogFile] = set()
        self._done_bytes = 0
        # How many files there were of each format.
        self.formats: Counter[str] = Counter()
        # The files in folders that are no logs.
        self.skipped: list[str] = []
        # The logs that end in the middle of a line, as one does that is being written.
        self.unfinished: list[str] = []

    @property
    def repeats(self) -> int:
        """How many requests were dropped because another copy was counted."""
        return self._once.repeats

    @property
    def read_bytes(self) -> int:
        return self._done_bytes + sum(file.read_bytes for file in tuple(self._open))

    def __iter__(self) -> Iterator[Found]:
        self._start()
        yield from self._unreachable
        paused: list[_Paused] = []
        for source in self._sources:
            yield from self._begin(source, paused)
        yield from _merged(paused)
        yield from self._once.release()

    def _begin(self, source: Source, paused: list[_Paused]) -> Iterator[Found]:
        """Reads up to the first whole prompt, which has to wait for its turn in time."""
        if source.is_in_folder and source.size is None:
            self.skipped.append(source.path)
            return
        file = self._file(source)
        reading = self._read(source, file)
        for number, found in enumerate(reading):
            if not isinstance(found, Entry) or found.gap:
                yield from self._new(file, [found])
                continue
            rest = self._new(file, chain([found], reading))
            if source.size is not None and source is not self._sources[-1]:
                reading.close()
                rest = self._resume(source, number)
            # Without a time, it stays before or after the files that have one, as it was named.
            untimed = math.inf if paused and paused[-1].time > -math.inf else -math.inf
            paused.append(_Paused(untimed if found.time is None else found.time, len(paused), rest))
            return

    def _file(self, source: Source) -> LogFile:
        max_chars = max(self._max_request_bytes, _MAX_VALUE_CHARS)
        return LogFile(
            source.path, max_chars, may_be_growing=True, is_named=not source.is_in_folder
        )

    def _resume(self, source: Source, read_before: int) -> Iterator[Found]:
        file = self._file(source)
        yield from self._new(file, islice(self._read(source, file), read_before, None))

    def _read(self, source: Source, file: LogFile) -> Generator[Found, None, None]:
        self._open.add(file)
        try:
            with closing(iter(file)) as reading:
                first = next(reading, None)
                if file.format or not file.is_opened:
                    yield from chain([first] if first else [], reading)
                elif source.is_in_folder:
                    self.skipped.append(file.name)
                elif isinstance(first, Problem):
                    yield _unknown(first, has_more=next(reading, None) is not None)
        finally:
            self._open.discard(file)
        self._done_bytes += source.size or 0
        if file.format:
            self.formats[file.format.name] += 1
        if file.is_unfinished:
            self.unfinished.append(file.name)

    def _new(self, file: LogFile, reading: Iterator[Found] | list[Found]) -> Iterator[Found]:
        twins: Counter[int] = Counter()
        for found in reading:
            if not isinstance(found, Entry):
                yield found
            elif len(found.body) > self._max_request_bytes:
                yield Problem(found.origin, "larger than limits.max_body_bytes")
            elif found.reply and not _has_possible_counts(found.reply):
                yield Problem(found.origin, _IMPOSSIBLE_COUNTS)
            elif self._once.admits(found, file.format.name if file.format else "", twins):
                yield found


def _has_possible_counts(reply: Reply) -> bool:
    is_possible = all(0 <= count <= _MAX_TOKENS for count in filter(None, _counts_of(reply)))
    return is_possible and all(map(_has_possible_counts, reply.passes))


def _unknown(first: Problem, *, has_more: bool) -> Problem:
    """One problem for the whole file."""
    if not has_more:
        return first
    return Problem(Origin(*first.origin[:2]), f"{first.reason}; the file is in no known format")


def _merged(paused: list[_Paused]) -> Iterator[Found]:
    """Opens each file only when the others have reached the time at which it begins."""
    waiting = deque(sorted(paused))
    heads: list[tuple[float, int, Found, Iterator[Found]]] = []
    while waiting or heads:
        if (
            waiting
            and len(heads) < _MAX_OPEN_FILES
            and (not heads or waiting[0][:2] < heads[0][:2])
        ):
            time, number, rest = waiting.popleft()
        else:
            time, number, found, rest = heapq.heappop(heads)
            yield found
        if (following := next(rest, None)) is not None:
            if isinstance(following, Entry) and following.time is not None:
                time = following.time
            heapq.heappush(heads, (time, number, following, rest))
