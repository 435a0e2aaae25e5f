"""A crude tokenizer: about four bytes a token for prose, fewer for code and other scripts.

Weights add up, so a text's prefix never counts more than the text, whatever follows it.
"""

import string

WEIGHT_PER_TOKEN = 6
_LETTERS = string.ascii_letters.encode()


def weigh(data: bytes) -> int:
    """A letter weighs 1 and any other byte 3."""
    return len(data) + 2 * len(data.translate(None, _LETTERS))


def count_tokens(data: bytes) -> int:
    return weigh(data) // WEIGHT_PER_TOKEN
