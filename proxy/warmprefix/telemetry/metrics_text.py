"""Writes sums in Prometheus's text format. Imported at the first scrape, not at the start."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, islice

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.samples import Sample

from warmprefix.telemetry.metrics_names import MEANINGS, Meaning
from warmprefix.telemetry.metrics_tally import BUCKETS_S, Key

PREFIX = "warmprefix_"
# About half a millisecond's work, which is as long as a stream waits for a scrape.
SAMPLES_PER_PIECE = 50

# Label values, and the sums or histograms under them.
Group = tuple[tuple[str, ...], Mapping[Key, float | list[float]]]

_BOUNDS = (*(str(float(bound)) for bound in BUCKETS_S), "+Inf")
_process = ProcessCollector(registry=None)


class _Collector:
    def __init__(self, family: Metric) -> None:
        self._family = family

    def collect(self) -> Iterable[Metric]:
        return (self._family,)


def pieces(groups: list[Group], live: list[tuple[str, Meaning, float]]) -> Iterator[bytes]:
    """The exposition, in pieces that each take little time. Some are empty."""
    rows = defaultdict(list)
    for labels, sums in groups:
        shared = dict(zip(("upstream", "model", "app"), labels, strict=False))
        for key, value in sums.items():
            name, *own = (key,) if isinstance(key, str) else key
            rows[name].append((shared | dict(zip(MEANINGS[name].labels, own, strict=True)), value))
        yield b""
    for name, meaning in MEANINGS.items():
        yield from _family(name, meaning, rows[name])
    for name, meaning, value in live:
        yield from _family(name, meaning, [({}, value)])
    yield generate_latest(_process)


def _family(
    name: str, meaning: Meaning, rows: list[tuple[dict[str, str], float | list[float]]]
) -> Iterator[bytes]:
    name = PREFIX + name
    stem = name.removesuffix("_total") if meaning.kind == "counter" else name
    family = Metric(stem, meaning.help, meaning.kind)
    samples = (sample for labels, value in rows for sample in _samples(name, labels, value))
    head, sent = generate_latest(_Collector(family)), 0
    while batch := list(islice(samples, SAMPLES_PER_PIECE)):
        family.samples = batch
        # Only a family's first piece keeps the HELP and TYPE lines.
        yield generate_latest(_Collector(family))[sent:]
        sent = len(head)


def _samples(name: str, labels: dict[str, str], value: float | list[float]) -> Iterator[Sample]:
    if not isinstance(value, list):
        yield Sample(name, labels, value)
        return
    *counts, milliseconds = value
    for bound, count in zip(_BOUNDS, accumulate(counts), strict=True):
        yield Sample(f"{name}_bucket", labels | {"le": bound}, count)
    yield Sample(f"{name}_count", labels, sum(counts))
    yield Sample(f"{name}_sum", labels, milliseconds / 1000)
