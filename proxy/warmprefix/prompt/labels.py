"""Which headings and tags may be stored as labels. A comment or private note can look alike."""

import re

_MAX_WORDS = 5
_MAX_TITLE_BYTES = 60
# Scripts that have no spaces reach this in ten characters.
_MAX_WORD_BYTES = 30
_NUMBERING = re.compile(r"\A(?:[Ss]tep )?\d{1,2}(?:\.[1-9]\d?(?:\.[1-9])?)?[.)]?(?: |\Z)")
_BETWEEN_WORDS = re.compile(r"[\s_/&*()-]+|(?<=[a-z]{2})(?=[A-Z][a-z]{2})")
_FENCE = re.compile(rb"(```+|~~~+)(.*)")
_BACKTICK, _TILDE = b"`~"


def _is_plain_word(word: str) -> bool:
    letters = word.replace("'", "")
    has_one_case = letters[1:] == letters[1:].lower() or letters == letters.upper()
    return letters.isalpha() and has_one_case and len(word.encode()) <= _MAX_WORD_BYTES


def is_plain_title(title: str) -> bool:
    """A few words of letters alone, so neither a sentence nor a key, number or address."""
    words = [*filter(None, _BETWEEN_WORDS.split(_NUMBERING.sub("", title).rstrip("# ")))]
    is_short = len(words) <= _MAX_WORDS and len(title.encode()) <= _MAX_TITLE_BYTES
    # A title of several words opens with a capital, and a comment seldom does.
    is_comment = title[:1].islower() and " " in title.strip()
    return is_short and not is_comment and all(map(_is_plain_word, words))


def quoted_lines(lines: list[bytes]) -> set[int]:
    """The lines that may be inside a fence, however it is nested and whether or not it closes."""
    quoted: set[int] = set()
    fences: list[bytes] = []
    for number, line in enumerate(lines):
        if fences:
            quoted.add(number)
        if not (found := (_BACKTICK in line or _TILDE in line) and _FENCE.search(line)):
            continue
        # A sentence may mention a fence, or hold a whole one.
        lead, info = line[: found.start()].strip(), found[2].rstrip()
        if found[1] in info or (lead and not lead.endswith(b":") and b" " in info):
            continue
        if fences and not info and found[1].startswith(fences[-1]):
            fences.pop()
        else:
            fences.append(found[1])
    return quoted
