"""Matching a name as it was typed against the names that exist."""

import difflib
import re
import unicodedata
from collections.abc import Collection

# No name of ours is longer. Longer text may be a credential in the wrong place, so it is not shown.
MAX_SHOWN_CHARS = 30
# How alike (0 to 1) two names are when one is taken for a misspelling of the other.
SIMILARITY = 0.6


def fold(name: str) -> str:
    """Drop what does not tell names apart: letter case and width, padding and separators."""
    return re.sub(r"[-_.\s]", "", unicodedata.normalize("NFKC", name)).lower()


def find(typed: str, names: Collection[str]) -> str | None:
    folded = fold(typed)
    return next((name for name in names if fold(name) == folded), None)


def nearest(typed: str, names: Collection[str], similarity: float = SIMILARITY) -> str | None:
    by_fold = {fold(name): name for name in names}
    matches = difflib.get_close_matches(fold(typed), by_fold, n=1, cutoff=similarity)
    return by_fold[matches[0]] if matches else None


def advice(typed: str, names: Collection[str]) -> str:
    match = nearest(typed, names)
    return f"did you mean {match!r}?" if match else f"choose from {', '.join(names)}"


def choose(typed: str, names: Collection[str]) -> str:
    """Return the name that was meant, or raise a ValueError that offers the nearest."""
    if (name := find(typed, names)) is not None:
        return name
    shown = f" {typed!r}" if len(typed) <= MAX_SHOWN_CHARS else ""
    raise ValueError(f"unknown name{shown}; {advice(typed, names)}")
