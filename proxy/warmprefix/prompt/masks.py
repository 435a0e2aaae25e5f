"""Blanks out times and ids, so that a change in one can be named from digests.

A match proves nothing alone: a date that never changes is stable text. Masks are only ever
compared, and never reach a prompt.
"""

import re

_MONTH = rb"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = rb"\d{1,2}(?:st|nd|rd|th)?"
_TIME = (
    rb"\d{1,2}:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?:(?: |\xe2\x80\xaf)?[ap]\.?m\b\.?)?"
    rb"(?:z\b| ?[+-]\d\d:?\d\d)?(?: (?:utc|gmt|bst|[cew]es?t|[ecmp][sd]t)\b(?:[+-]\d{1,2})?)?"
)
_CLOCK = re.compile(
    rb"(?<![a-z0-9])(?:"
    + b"|".join(
        (
            rb"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}(?:t" + _TIME + rb")?",
            rb"\d{1,2}[-/.]\d{1,2}[-/.]\d{4}|\d{1,2}/\d{1,2}/\d\d",
            rb"20\d{6}t\d{4,6}z?",
            "\\d{4}年\\d{1,2}月\\d{1,2}日".encode(),
            _TIME,
            _DAY + rb"\.?[ -](?:of )?" + _MONTH + rb"(?:,?[ -]\d{4})?",
            _MONTH + rb" {1,2}" + _DAY + rb"(?:,? \d{4})?",
            _MONTH + rb" \d{4}",
            rb"(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?",
            # Unix time, in seconds or milliseconds.
            rb"1[6-9]\d{8}(?:\d{3})?(?:\.\d{1,9})?",
        )
    )
    + rb")(?![a-z0-9])",
    re.IGNORECASE,
)
_ID = re.compile(
    rb"(?<![a-z0-9])(?:"
    rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    rb"|(?=[a-f]{0,64}\d)[0-9a-f]{6,128}"
    rb"|(?=[a-z]{0,64}\d)[a-z0-9]{12,128}"
    rb")(?![a-z0-9])",
    re.IGNORECASE,
)
_LABELLED_ID = re.compile(
    rb"((?:(?<![A-Za-z])(?i:id|uuid|nonce|trace|request|session|run)|(?<=[a-z])Id)"
    rb"""["']?(?: ?[:=] ?| #|>)["']?)[\w.-]{1,128}"""
)
_DIGIT = re.compile(rb"\d")
_LOOKS_TIMED = re.compile(rb"\d(?::\d\d|\d\d\d[-/]\d|/\d\d?/\d|, 20\d\d)")
_TIME_OF_DAY = re.compile(rb"\d:\d\d")
# Claude Code opens its system text with this line of telemetry.
BILLING_HEADER = b"x-anthropic-billing-header:"


def without_clock(text: bytes) -> bytes:
    if _DIGIT.search(text) or b"day" in text:
        return _CLOCK.sub(b"\x01", text)
    return text


def without_ids(text: bytes) -> bytes:
    if text.startswith(BILLING_HEADER):
        return BILLING_HEADER
    text = _LABELLED_ID.sub(b"\\1\x02", text)
    return _ID.sub(b"\x02", text) if _DIGIT.search(text) else text


def looks_timed(text: bytes) -> bool:
    """A quick test for text that is worth masking."""
    return _LOOKS_TIMED.search(text) is not None


def has_time_of_day(text: bytes) -> bool:
    return _TIME_OF_DAY.search(text) is not None
