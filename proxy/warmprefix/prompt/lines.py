"""What one line of text looks like: a label, a list item, a value or part of a sentence."""

import re

MAX_SENTENCE_LINES = 6
FENCES = (b"```", b"~~~")
HEADING = re.compile(rb" {0,3}(#{1,6})[ \t]+(\S.{0,200})")
OPENING_TAG = re.compile(rb"\s{0,40}<([A-Za-z][\w.:-]{0,60})(?:\s[^<>]{0,300})?(?<!/)>")

_WIDE_COLON = "\N{FULLWIDTH COLON}".encode()
_SENTENCE_ENDS = (b".", b"!", b"?", "\N{IDEOGRAPHIC FULL STOP}".encode())
_LABEL = re.compile(
    rb"\s{0,40}(?:[-*] )?([^\s:][^:.!?]{0,60}(?:\.\w[^:.!? ]{0,60}){0,3}):\**(?:\s|\Z)"
)
_TITLE = re.compile(
    rb"\[([^\]]{1,60})\]\s*\Z|={2,10} ?([^=]{1,60}?) ?={2,10}\s*\Z|\*\*([^*.!?]{1,60})\*\*\s*\Z"
)
_NESTED = re.compile(rb'\s|[-*+] |\d{1,3}[.)] |\||\xe2\x80\xa2|"[^"]{1,60}":')
_VALUE = re.compile(
    rb"\s{0,40}[`$]?(?:(?:\d{1,4}|\d{10,19})(?![.)] |[\da-g])|[A-Z][a-z]{2,5}day\b)"
)
_OPEN_END = re.compile(
    rb"(?:,|\b(?:an?|the|and|or|but|of|to|in|on|at|by|for|from|with|as|is|are|was|be|than|that"
    rb"|before|after|until|since|if|not))\Z"
)
_MAX_FRAGMENT_BYTES = 80
# Text is wrapped at a width in this range.
_WRAPPED_BYTES = range(60, 200)


def label_of(line: bytes) -> bytes:
    """The "Key" of a "Key: value", "[Key]", "**Key**" or "== Key ==" line, else nothing."""
    if not line.isascii():
        line = line[:400].replace(_WIDE_COLON, b": ")
    match = _LABEL.match(line) or _TITLE.match(line)
    return match[match.lastindex or 0] if match else b""


def is_label(line: bytes) -> bool:
    """A line that only names what follows it."""
    return line.rstrip(b"* \t").endswith((b":", _WIDE_COLON)) or _TITLE.match(line) is not None


def is_nested(line: bytes) -> bool:
    """An indented line, list item, table row or JSON member: it means little on its own."""
    return _NESTED.match(line) is not None


def is_value(line: bytes) -> bool:
    """A number or date with no name of its own."""
    return is_fragment(line) and _VALUE.match(line) is not None and not label_of(line)


def ends_sentence(line: bytes) -> bool:
    return line.rstrip(b"*\"') \t").endswith(_SENTENCE_ENDS)


def is_fragment(line: bytes) -> bool:
    return len(line) <= _MAX_FRAGMENT_BYTES and not ends_sentence(line)


def _is_markup(line: bytes) -> bool:
    return line.lstrip()[:1] in (b"", b"#", b"<", b"`", b"~")


def continues_a_list(line: bytes) -> bool:
    """An entry, or what may be one, as opposed to a new sentence or field."""
    if is_nested(line):
        return bool(line.strip())
    return not (_is_markup(line) or label_of(line)) and (is_fragment(line) or line[:1].islower())


def _may_run_on(line: bytes, following: bytes) -> bool:
    if _is_markup(line) or _is_markup(following) or ends_sentence(line) or is_label(line):
        return False
    if max(len(line), len(following)) >= _WRAPPED_BYTES.stop:
        return False
    return not (is_nested(following.lstrip()) or label_of(following))


def _runs_on(line: bytes, following: bytes) -> bool:
    """Whether a sentence plainly goes on from one line into the next."""
    if not _may_run_on(line, following):
        return False
    goes_on = following.lstrip()[:1].islower()
    if label_of(line) or is_nested(line):
        return len(line) >= 50 and goes_on
    return goes_on or _OPEN_END.search(line.rstrip()[-8:]) is not None


def sentence_around(lines: list[bytes], number: int) -> tuple[int, int]:
    """The lines that a line's sentence is wrapped over. The search stops just past the limit."""
    start, end = number, number + 1
    while start and end - start <= MAX_SENTENCE_LINES and _runs_on(lines[start - 1], lines[start]):
        start -= 1
    while (
        end < len(lines)
        and end - start <= MAX_SENTENCE_LINES
        and _runs_on(lines[end - 1], lines[end])
    ):
        end += 1
    return start, end


def leans_on_neighbours(lines: list[bytes], start: int, end: int) -> bool:
    """Whether these lines may lose their meaning, or take some away, if they leave alone."""
    first, last = lines[start], lines[end - 1]
    above = lines[start - 1] if start else b""
    below = lines[end] if end < len(lines) else b""
    if is_nested(first) or (below[:1] in (b" ", b"\t") and below.strip()):
        return True
    if label_of(first):
        return False
    if is_value(first):
        above = above.strip() or (lines[start - 2] if start > 1 else b"")
        if above.strip() and is_fragment(above) and not above.startswith((b"</", *FENCES)):
            return True
    if is_label(above):
        return True
    is_cut_above = len(above) in _WRAPPED_BYTES and not label_of(above)
    is_cut_below = end - start > 1 or (len(last) in _WRAPPED_BYTES and last[-1:].islower())
    return (is_cut_above and not is_nested(above) and _may_run_on(above, first)) or (
        is_cut_below and _may_run_on(last, below)
    )
