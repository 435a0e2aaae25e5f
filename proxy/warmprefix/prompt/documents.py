"""Finds where a text may hold retrieved documents. Only a change can show that it does."""

import re

import msgspec
from xxhash import xxh3_64_intdigest

from warmprefix.prompt.lines import is_fragment, is_label, label_of
from warmprefix.prompt.sections import Span
from warmprefix.settings.sections import compile_pattern

MAX_PLACES = 64
_MAX_INTRODUCTION_BYTES = 600
_WORDS = (
    r"conte?xt|konte?xt|do[ck]ument|passage|sources|excerpt|snippet|chunks|references|retriev"
    r"|knowledge|search[ _-]?result|query[ _-]?result|articles|quellen|fuentes|relevant[ _-]info"
    r"|上下文|参考|文档|资料|資料"
)
# Each branch opens with a letter in lower case, which makes a search many times faster.
_DOCUMENT_WORD = re.compile(rf"{_WORDS}|d(?<!\wd)ocs\b|f(?<!\wf)aqs?\b".encode())
# RE2 is ten times faster on a whole text. It gives way to other threads, so is not for each line.
_FIRST_WORD = compile_pattern(rf"{_WORDS}|docs|faq")
_POINTS_DOWN = re.compile(rb"(?i)following|below|these|here (?:are|is)|provided|:\s*\Z")
_RECORD = re.compile(
    rb"(?i)\s{0,8}(?:\[(?:doc ?)?\d{1,3}\]|(?:[#*=\[<-]{1,5} ?)?"
    rb"(?:source|document|doc|passage|chunk|excerpt|snippet|result|reference|title|file_path|url"
    rb"|file_?name|from|quelle|fuente)(?: ?#?\[?\d{1,3}\b|\**:|>| \w{1,20}=))"
)
_RULE = re.compile(rb"\s*[-=_*\"`]{3,}\s*\Z")


class Documents(msgspec.Struct, array_like=True, gc=False):
    """A place where documents may start. Only a closing tag says where they end."""

    start: int
    # Behind the closing tag, or else behind the labels.
    end: int
    key: int
    is_closed: bool = False
    # Records stand further up too, so this may be the middle of their list.
    is_resumed: bool = False
    # The first line behind the labels.
    body: int = 0
    # The lines of each record that follows: its head, and the text directly under that.
    records: list[tuple[int, int]] = []


def _names_documents(text: bytes) -> bool:
    return _DOCUMENT_WORD.search(text.lower()) is not None


def _first_naming(lines: list[bytes]) -> int:
    """No line ahead of this one names documents."""
    word = _FIRST_WORD.search(text := b"\n".join(lines).lower())
    return text.count(b"\n", 0, word.start()) if word else len(lines)


def _next_filled(lines: list[bytes], number: int) -> int:
    while number < len(lines) and (not lines[number].strip() or _RULE.match(lines[number])):
        number += 1
    return number


def _records(lines: list[bytes], tags: dict[int, Span]) -> dict[int, int]:
    """Where each record starts and ends."""
    ends: dict[int, int] = {}
    for tag in tags.values():
        sibling = tags.get(_next_filled(lines, tag.end))
        if sibling and sibling.label == tag.label and _names_documents(tag.label):
            ends |= {tag.start: tag.end, sibling.start: sibling.end}
    heads = {number for number, line in enumerate(lines) if _RECORD.match(line)}
    for number in heads:
        end = tags[number].end if number in tags else number + 1
        if number not in tags and is_fragment(lines[number]):
            # The line only names the text under it.
            end = _next_filled(lines, end)
            while end < len(lines) and lines[end].strip() and end not in heads:
                end += 1
        ends[number] = end
    return ends


def _is_bare_label(line: bytes) -> bool:
    return is_fragment(line) and is_label(line)


class _Finder:
    """Reads one block of text from the top."""

    def __init__(self, lines: list[bytes], shapes: list[bytes], spans: list[Span], seed: int):
        self.places: list[Documents] = []
        self._lines, self._shapes, self._seed = lines, shapes, seed
        self._tags = {span.start: span for span in spans if span.kind == "tag"}
        self._names = {span.start: span.label for span in spans if span.kind in ("tag", "heading")}
        self._records_end = 0
        self._first_naming = _first_naming(lines)
        records, above = _records(lines, self._tags), -1
        for number, line in enumerate(lines):
            if not line.strip():
                continue
            if number >= self._records_end:
                last = self.places[-1] if self.places else None
                if last and last.is_closed and number >= last.end:
                    last = None
                if number in records:
                    self._record(last, number, records[number], above)
                elif not (last and last.is_closed):
                    self._line(last, number)
            above = number

    def _open(self, name: bytes, start: int, body: int) -> Documents:
        key = xxh3_64_intdigest(name, self._seed)
        self.places.append(Documents(start, body, key, False, self._records_end > 0, body))
        return self.places[-1]

    def _record(self, last: Documents | None, number: int, end: int, above: int) -> None:
        has_label = above >= self._records_end and _is_bare_label(self._lines[above])
        goes_on = last and (
            last.is_closed
            or (self._records_end and not has_label)
            or (not last.records and all(map(bytes.strip, self._lines[last.body : number])))
        )
        if not (last and goes_on):
            name = b"records " + self._shapes[above] * (above >= 0)
            last = self._open(name, above if has_label else number, number)
        last.records.append((number, end))
        self._records_end = end

    def _line(self, last: Documents | None, number: int) -> None:
        line, below = self._lines[number], number + 1
        last = last if last and last.body == number else None
        is_long = len(line) > _MAX_INTRODUCTION_BYTES
        may_name = number >= self._first_naming and (is_long or _names_documents(line))
        if not (last or may_name):
            return
        name = self._names.get(number) or (line if _is_bare_label(line) else b"")
        if name and ((last and name == line) or _names_documents(name)):
            # Labels that follow each other open one place.
            place, tag = last or self._open(b"label " + name, number, below), self._tags.get(number)
            is_one_line = tag is not None and tag.end == below
            place.body = place.end = number if is_one_line else _next_filled(self._lines, below)
            if tag:
                place.key = xxh3_64_intdigest(name, place.key)
                place.end, place.is_closed = tag.end, True
        elif may_name and not is_long and _POINTS_DOWN.search(line):
            # A sentence is an instruction, and stays where it is.
            start = _next_filled(self._lines, below)
            self._open(b"sentence " + self._shapes[number], start, start)
        elif not (last or is_fragment(line)) and _names_documents(name := label_of(line)):
            self._open(b"field " + name, number, number)


def find_documents(
    lines: list[bytes], shapes: list[bytes], spans: list[Span], offset: int, seed: int
) -> list[Documents]:
    """In one block of text, which starts at the line `offset`."""
    places = _Finder(lines, shapes, spans, seed).places[:MAX_PLACES]
    for it in places:
        it.start, it.body, it.end = it.start + offset, it.body + offset, it.end + offset
        it.records = [(start + offset, end + offset) for start, end in it.records]
    return places
