"""The queries. Names in them come from the roll-ups; whatever a client sent is a parameter."""

import re
import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any, get_args

from warmprefix.record import Shortfall
from warmprefix.store.ledger.buckets import STEPS, cover
from warmprefix.store.ledger.compression import zstd
from warmprefix.store.ledger.protocol import CursorError, Page, Paging, Row, Selection, SumQuery
from warmprefix.store.ledger.rollups import CONVERSATION_SUMS, LABELS, TRAFFIC
from warmprefix.store.ledger.sqlite.schema import columns_of, table_of
from warmprefix.store.ledger.values import label

_CURSOR = re.compile(r"(\d{1,18})-(\d{1,18})-(\d{1,18})", re.ASCII)
_POSITION = "time, block, slot"


class Reader:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def oldest(self) -> int | None:
        (time_ms,) = self._db.execute("SELECT min(time) FROM requests").fetchone()
        return None if time_ms is None else int(time_ms) // 1000

    def sums(self, query: SumQuery) -> list[Row]:
        table, selection = table_of(query.rollup), query.selection
        present = columns_of(self._db, table)
        spans = cover(selection.since, selection.until, query.step)
        if not spans or not present:
            return []
        keys, names = list(query.by), [*query.by, *query.columns]
        if query.step:
            keys.insert(0, f"bucket / {query.step} * {query.step}")
            names.insert(0, "time")
        read = ", ".join(["bucket", *query.by, *present.intersection(query.columns)])
        matching, values = matching_labels(selection)
        rows = " UNION ALL ".join(
            f"SELECT {read} FROM {table}"
            f" WHERE step = {step} AND bucket >= {start} AND bucket < {end} {matching}"
            for step, start, end in spans
        )
        summed = ", ".join([*keys, *_summed(query.columns, present)])
        groups = f"GROUP BY {', '.join(keys)}" if keys else ""
        found = self._db.execute(f"SELECT {summed}, count(*) FROM ({rows}) {groups}", values)
        return [dict(zip(names, row, strict=False)) for row in found if row[-1]]

    def records(self, selection: Selection, paging: Paging, cause: str | None) -> Page[bytes]:
        column = "shortfall" if cause in get_args(Shortfall) else "cause"
        # The second test lets SQLite use the column's partial index.
        also = f"AND {column} = :cause AND {column} != ''" if cause else ""
        return self._lines(self._requests(selection, paging, also, {"cause": label(cause)}))

    def conversation(self, name: str, selection: Selection, paging: Paging) -> Page[bytes] | None:
        values = {"name": label(name)}
        exists = "SELECT 1 FROM requests WHERE conversation = :name LIMIT 1"
        if not name or not self._db.execute(exists, values).fetchone():
            return None
        also = "AND conversation = :name"
        return self._lines(self._requests(selection, paging, also, values, newest_first=False))

    def conversations(self, selection: Selection, paging: Paging) -> Page[Row]:
        matching, _ = matching_labels(selection)
        is_its_latest = (
            "AND conversation != '' AND NOT EXISTS (SELECT 1 FROM requests"
            f" WHERE conversation = it.conversation AND time < :until {matching}"
            f" AND ({_POSITION}) > (it.time, it.block, it.slot))"
        )
        page = self._requests(selection, paging, is_its_latest, {})
        summed = ", ".join(_summed(CONVERSATION_SUMS, columns_of(self._db, "requests")))
        totals = f"SELECT min(time), max(time), {summed} FROM requests WHERE conversation = ?"
        names = ("conversation", *LABELS, "first", "last", *CONVERSATION_SUMS)
        rows = (row[3:] + self._db.execute(totals, (row[3],)).fetchone() for row in page.items)
        return Page([dict(zip(names, row, strict=True)) for row in rows], page.next)

    def _requests(
        self,
        selection: Selection,
        paging: Paging,
        also: str,
        its_values: dict[str, str],
        newest_first: bool = True,
    ) -> Page[tuple[Any, ...]]:
        matching, values = matching_labels(selection)
        since, until = (1000 * moment for moment in self._active_window(selection))
        # Both ends are positions, so that a later page is sought and not scanned for.
        after, before = (since, -1, -1), (until, -1, -1)
        if paging.cursor is not None and newest_first:
            before = min(before, _position(paging.cursor))
        elif paging.cursor is not None:
            after = max(after, _position(paging.cursor))
        order = "time DESC, block DESC, slot DESC" if newest_first else _POSITION
        rows = self._db.execute(
            f"SELECT {_POSITION}, conversation, {', '.join(LABELS)} FROM requests AS it"
            f" WHERE ({_POSITION}) > {after} AND ({_POSITION}) < {before} {matching} {also}"
            f" ORDER BY {order} LIMIT :limit",
            {**values, **its_values, "until": until, "limit": paging.limit + 1},
        ).fetchall()
        if len(rows) <= paging.limit:
            return Page(rows, None)
        return Page(rows[:-1], "-".join(map(str, rows[-2][:3])))

    def _active_window(self, selection: Selection) -> tuple[int, int]:
        """Labels have no index, so the sums say which part of the window is worth searching."""
        if not selection.labels:
            return selection.since, selection.until
        step = STEPS[-1]
        active = self.sums(SumQuery(TRAFFIC, selection, ("requests",), step=step))
        if not (times := [row["time"] for row in active]):
            return 0, 0
        return max(selection.since, min(times)), min(selection.until, max(times) + step)

    def _lines(self, page: Page[tuple[Any, ...]]) -> Page[bytes]:
        wanted: dict[int, list[int]] = {}
        for _, block, slot, *_ in page.items:
            wanted.setdefault(block, []).append(slot)
        found: dict[tuple[int, ...], bytes] = {}
        query = f"SELECT id, lines FROM blocks WHERE id IN ({','.join('?' * len(wanted))})"
        for block, compressed in self._db.execute(query, list(wanted)):
            lines = zstd.decompress(compressed).split(b"\n")
            found |= {(block, slot): lines[slot] for slot in wanted[block]}
        return Page([found[row[1:3]] for row in page.items if row[1:3] in found], page.next)


def matching_labels(selection: Selection) -> tuple[str, dict[str, str]]:
    values = {name: label(selection.labels[name]) for name in LABELS if name in selection.labels}
    return " ".join(f"AND {name} = :{name}" for name in values), values


def _summed(columns: Sequence[str], present: set[str]) -> Iterable[str]:
    """A file gets a new column only when `serve` next opens it."""
    return (f"sum({name})" if name in present else "NULL" for name in columns)


def _position(cursor: str) -> tuple[int, int, int]:
    if not (found := _CURSOR.fullmatch(cursor)):
        raise CursorError
    return int(found[1]), int(found[2]), int(found[3])
