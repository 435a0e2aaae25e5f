"""Decoding and encoding in steps, against doing it at once. The steps are a few bytes here."""

from unittest.mock import patch

import msgspec

from tests.fuzz import inputs
from warmprefix.prompt import large, spelling

_AWKWARD = ("\\", '"', "\n", "é", "\U0001f600", "漢", "u", "ud83d", "\x7f", " ", "abcdefg", '\\"')


def _outcome(decode, raw):
    try:
        return msgspec.json.encode(decode(raw))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return "refused"


def steps_change_nothing(rng):
    def text():
        return "".join(rng.choices(rng.sample(_AWKWARD, rng.randint(1, 5)), k=rng.randrange(90)))

    document = {"content": [{"text": text()}, text()], "rest": inputs.value(rng), "a": text()}
    rarer = ({text(): text()}, [*range(60)], [[[[[[[[[[text()]]]]]]]]]], None, None, None)
    document["z"] = rng.choice(rarer)
    raw, lines = inputs.spelled(rng, document), text().encode()
    with patch.multiple(large, STEP_BYTES=rng.randint(1, 40), _PIECE_BYTES=rng.randint(1, 40)):
        for each in (raw, inputs.damaged(rng, raw), raw.rstrip()[:-1] + b',"a":1}'):
            assert _outcome(large.decode, each) == _outcome(spelling.decode, each)
        value = spelling.decode(raw)
        assert large.encode_sorted(value) == msgspec.json.encode(value, order="sorted")
        assert [*map(bytes, large.first_lines(lines, 5))] == lines.split(b"\n", 5)
