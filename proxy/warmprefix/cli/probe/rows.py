"""One row for each request, and how rows and summaries are shown."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import click

from warmprefix.cli.check.terminal import Terminal
from warmprefix.cli.probe.stats import Difference, Spread
from warmprefix.settings.errors import escaped

UNAVAILABLE = "unavailable"
_COLUMNS = "{:>5} {:>5} {:<9} {:<18} {:>6} {:>6} {:>6} {:>9} {:>5} {:<6} {:>5} {:>8} {:>7} {}"
_HEADER = "# round layout case input output cached predicted usage finish calls first_ms all_ms"


@dataclass(kw_only=True)
class Row:
    """A count that was not reported is None."""

    probe: str
    request: int
    round: int
    layout: str
    case: str
    session: str
    usage_available: bool
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    predicted_cached_tokens: int | None
    finish_reason: str | None
    tool_calls: int
    first_delta_ms: float | None
    elapsed_ms: float
    served_by: str | None
    # What one probe alone has to say. In JSON these stand beside the other fields.
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def cached_share(self) -> float | None:
        if self.cached_tokens is None or not self.input_tokens:
            return None
        return self.cached_tokens / self.input_tokens


class Output:
    """Rows go to standard output, and so does the summary unless the rows are JSON."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._terminal = Terminal()
        self._noted: set[str] = set()
        self._has_header = False

    @property
    def is_closed(self) -> bool:
        return self._terminal.is_closed

    def say(self, line: str = "") -> None:
        click.echo(escaped(line), err=True)

    def note(self, line: str) -> None:
        """Each note is given once."""
        if line not in self._noted:
            self._noted.add(line)
            self._terminal.warn(line)

    def summary(self, lines: Sequence[str]) -> None:
        for line in ("", *lines):
            (self.say if self._as_json else self._terminal.print)(line)

    def row(self, row: Row, total: int) -> None:
        place = f"{row.request}/{total}"
        if self._as_json:
            fields = asdict(row)
            details = fields.pop("details")
            self._terminal.print(json.dumps(fields | details))
        else:
            if not self._has_header:
                self._has_header = True
                self._terminal.print(_COLUMNS.format(*_HEADER.split(), "").rstrip(), bold=True)
            self._terminal.print(_COLUMNS.format(place, *_cells(row)).rstrip())
        if self._as_json or (sys.stderr.isatty() and not sys.stdout.isatty()):
            self.say(f"{place} {row.layout} {row.case}")


def _cells(row: Row) -> list[str]:
    counts = (row.input_tokens, row.output_tokens, row.cached_tokens, row.predicted_cached_tokens)
    return [
        str(row.round),
        row.layout,
        row.case,
        *map(_number, counts),
        "yes" if row.usage_available else "no",
        row.finish_reason or UNAVAILABLE,
        str(row.tool_calls),
        _number(row.first_delta_ms),
        _number(row.elapsed_ms),
        row.details.get("result", ""),
    ]


def _number(value: float | None) -> str:
    return UNAVAILABLE if value is None else f"{value:,.0f}"


def ranged(spread: Spread | None, form: str = ",.0f") -> str:
    if spread is None:
        return UNAVAILABLE
    return f"{spread.median:{form}} ({spread.low:{form}} to {spread.high:{form}})"


def in_points(difference: Difference) -> str:
    mean, low, high = (f"{round(100 * share):+}" for share in difference)
    return f"{mean} points (95% interval {low} to {high})"


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
