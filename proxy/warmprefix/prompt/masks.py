"""Blanks out times and ids, so that a change in one can be named from digests.

A match proves nothing alone: a date that never changes is stable text. Masks are only ever
compared, and never reach a prompt.
"""

import re

CLOCK, ID = b"\x01", b"\x02"

_MONTHS = b"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH = rb"(?:%b)[a-z]{0,6}\.?" % _MONTHS
_DAY = rb"\d{1,2}(?:st|nd|rd|th)?"
_TIME = (
    rb"\d{1,2}:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?:(?: |\xe2\x80\xaf)?[ap]\.?m\b\.?)?"
    rb"(?:z\b| ?[+-]\d\d:?\d\d)?(?: (?:utc|gmt|bst|[cew]es?t|[ecmp][sd]t)\b(?:[+-]\d{1,2})?)?"
)
_OTHER_TIME = rb"\d{1,2}(?: ?[ap]\.?m\b\.?|h\d\d|(?:\.\d\d)? uhr)"
_FROM_A_DIGIT = (
    rb"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}(?:t" + _TIME + rb")?",
    rb"\d{1,2}[-/.]\d{1,2}[-/.]\d{4}|\d{1,2}/\d{1,2}/\d\d",
    rb"20\d{6}t\d{4,6}z?",
    rb"20[2-9]\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01])(?![_-]\w)",
    _TIME,
    _OTHER_TIME,
    # A day, a month in any language, and a year.
    rb"\d{1,2}(?:\.|er)? (?:de )?[a-z\x80-\xff]{3,20}\.? (?:de )?20\d\d",
    _DAY + rb"\.?[ -](?:of )?" + _MONTH + rb"(?:,?[ -]\d{4})?",
    # Unix time, in anything from seconds to nanoseconds.
    rb"1[6-9]\d{8}(?:\d{3}){0,3}(?:\.\d{1,9})?",
)
_FROM_A_NAME = (
    _MONTH + rb" {1,2}" + _DAY + rb"(?:,? \d{4})?",
    _MONTH + rb" \d{4}",
    rb"(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?"
    rb"(?: (?:morning|afternoon|evening|night))?",
)
# Three letters that could open a month or a weekday. Other words are spared the alternatives.
_NAMES = (_MONTHS + b"|mon|tue|wed|thu|fri|sat|sun").split(b"|")
_LIKE_A_NAME = b"".join(b"[%b]" % bytes(sorted({*each})) for each in zip(*_NAMES, strict=True))
_CLOCK = re.compile(
    rb"(?<![a-z0-9])(?=\d|%b)(?:(?=\d)(?:%b)|%b)(?![a-z0-9])"
    % (_LIKE_A_NAME, b"|".join(_FROM_A_DIGIT), b"|".join(_FROM_A_NAME)),
    re.IGNORECASE,
)
_EASTERN_TIME = r"\d{1,2}(?:時|时|点|시) ?\d{1,2}(?:分|분)(?: ?\d{1,2}(?:秒|초))?"
_EASTERN_CLOCK = re.compile(
    (
        r"\d{4}(?:年|년) ?\d{1,2}(?:月|월) ?\d{1,2}(?:日|일)|"
        + _EASTERN_TIME
        + "|(?:星期|周)(?:一|二|三|四|五|六|日|天)"
        + "|(?:月|火|水|木|金|土|日)曜日|(?:월|화|수|목|금|토|일)요일"
    ).encode()
)
# Only looked for in a line that has a date.
_OTHER_WEEKDAY = re.compile(
    r"\b(?:(?:mon|diens|donners|frei|sams|sonn)tag|mittwoch"
    r"|(?:lun|mar|mercre|jeu|vendre|same)di|dimanche"
    r"|lunes|martes|miércoles|jueves|viernes|sábado|domingo"
    r"|(?:lune|marte|mercole|giove|vener)dì|sabato|domenica"
    r"|(?:segunda|terça|quarta|quinta|sexta)-feira)(?![a-z])".encode(),
    re.IGNORECASE,
)
_ID = re.compile(
    rb"(?-i:(?<![a-zA-Z0-9])(?=[a-zA-Z]{0,64}+\d|[a-fA-F]{8}-))(?:"
    rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    rb"|(?=[a-f]{0,64}\d)[0-9a-f]{6,128}"
    rb"|(?=[a-z]{0,64}\d)[a-z0-9]{12,128}"
    rb"|(?<=[a-z]_)(?=[a-z]{0,64}\d)[a-z0-9]{8,11}"
    rb")(?![a-z0-9])",
    re.IGNORECASE,
)
_LABELLED_ID = re.compile(
    rb"((?=[IiUuNnTtRrSs])(?:(?<![A-Za-z])(?i:id|uuid|nonce|trace|request|session|run)|(?<=[a-z])Id)"
    rb"""["'*]{0,2}(?: ?[:=]\*{0,2} ?| #|>)["'`]?)[\w.-]{1,128}"""
)
# The end of such a label, which is found many times faster than its start.
_AFTER_LABEL = re.compile(rb"""[:=#>](?i:(?<=(?:id|ce|st|on|un).)|(?<=["'* ].))""")
# A pattern that opens with one literal byte is found many times faster than one with a class.
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"000000000")
_ZERO = ord("0")
_LOOKS_TIMED = re.compile(rb"0(?::00|000[-/]0|/00?/0|, 0000)")
# Letters in lower case, digits as zero and all else as a space.
_AS_WORDS = re.sub(rb"[^a-z0]", b" ", _DIGITS_AS_ZERO.lower())
# The first word of every clock: a day or hour, a year, a number of eight digits or more, or a name.
_OPENS_A_CLOCK = re.compile(rb" (?:(?:00?|0000)(?!0)|0{8}|%b)" % b"|".join(_NAMES))
_TIME_OF_DAY = re.compile(
    rb"(?i)\d:\d\d|\dt\d{4}|1[6-9]\d{8}|%b|%b" % (_OTHER_TIME, _EASTERN_TIME.encode())
)
# For text in lower case, which is searched many times faster than any case is.
_QUANTITY = re.compile(rb"balance|total|amount|c(?<!\wc)ount|price|cost|tokens|budget|score|\$")
_STAMP = re.compile(
    rb"(?i)[\s*<-]{0,40}(?:the )?(?:today|current[ _](?:system )?(?:date|time)"
    rb"|(?:conversation|session) start|(?:session|request|trace|run)[ _-]?id)"
)
# Claude Code opens its system text with this line of telemetry.
BILLING_HEADER = b"x-anthropic-billing-header:"


def without_clock(text: bytes) -> bytes:
    if not (_has_digit(text) or text.count(b"day")):
        return text
    masked = text if text.isascii() else _EASTERN_CLOCK.sub(CLOCK, text)
    if _OPENS_A_CLOCK.search(b" " + masked.translate(_AS_WORDS)):
        masked = _CLOCK.sub(CLOCK, masked)
    return text if masked == text else _OTHER_WEEKDAY.sub(CLOCK, masked)


def without_ids(text: bytes) -> bytes:
    if text.startswith(BILLING_HEADER):
        return BILLING_HEADER
    if _AFTER_LABEL.search(text):
        text = _LABELLED_ID.sub(_label_alone, text)
    return _ID.sub(_unless_quantity, text) if _has_digit(text) else text


def _has_digit(text: bytes) -> bool:
    return _ZERO in text.translate(_DIGITS_AS_ZERO)


def _label_alone(match: re.Match[bytes]) -> bytes:
    return match[1] + ID


def _unless_quantity(match: re.Match[bytes]) -> bytes:
    found, start = match[0], match.start()
    before = match.string[start - 24 if start > 24 else 0 : start]
    return found if found.isdigit() and _QUANTITY.search(before.lower()) else ID


def is_stamp(line: bytes) -> bool:
    """Whether a line opens by naming the present time, or the request in hand."""
    return _STAMP.match(line) is not None


def looks_timed(text: bytes) -> bool:
    """A quick test for text that is worth masking."""
    return _LOOKS_TIMED.search(text.translate(_DIGITS_AS_ZERO)) is not None


def has_time_of_day(text: bytes) -> bool:
    return _TIME_OF_DAY.search(text) is not None
