"""Working in steps, against doing it at once. The steps are a few bytes here."""

from unittest.mock import patch

import msgspec

from tests.fuzz import inputs, splices
from warmprefix.prompt import copying, large, spelling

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
    step = rng.randint(1, 40)
    with (
        patch.multiple(large, STEP_BYTES=step, _PIECE_BYTES=rng.randint(1, 40)),
        patch.object(copying, "STEP_BYTES", step),
    ):
        for each in (raw, inputs.damaged(rng, raw), raw.rstrip()[:-1] + b',"a":1}'):
            assert _outcome(large.decode, each) == _outcome(spelling.decode, each)
        value = spelling.decode(raw)
        assert large.encode_sorted(value) == msgspec.json.encode(value, order="sorted")
        assert [*map(bytes, large.first_lines(lines, 5))] == lines.split(b"\n", 5)


def copies_in_steps_change_nothing(rng):
    texts = [rng.randbytes(rng.choice((0, 1, 7, 90))) for _ in range(rng.randrange(6))]
    pieces = [rng.choice((bytes, memoryview, msgspec.Raw))(text) for text in texts]
    separator, whole = rng.choice((b"", b",", b" ,\n")), b"".join(texts)
    start, end = sorted(rng.randint(0, len(whole)) for _ in range(2))
    with patch.object(copying, "STEP_BYTES", rng.randint(1, 40)):
        assert copying.joined(pieces, separator) == separator.join(texts)
        assert [*map(copying.as_bytes, pieces)] == texts
        assert copying.sliced(whole, start, end) == whole[start:end]
        splices.splicer_changes_only_its_target(rng)
        splices.splicer_sets_items(rng)
