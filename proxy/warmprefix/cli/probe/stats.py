"""The little statistics that the probes need."""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist, fmean, median, pvariance
from typing import NamedTuple

_Z = NormalDist().inv_cdf(0.975)
_FEWEST_TO_COMPARE = 3


class Spread(NamedTuple):
    median: float
    low: float
    high: float
    size: int

    def is_clearly_above(self, other: "Spread") -> bool:
        """Three values often lie above three others by chance, so the gap must be wide too."""
        widest = max(self.high - self.low, other.high - other.low)
        return min(self.size, other.size) >= _FEWEST_TO_COMPARE and self.low - other.high > widest


class Difference(NamedTuple):
    mean: float
    low: float
    high: float


def spread(values: Iterable[float | None]) -> Spread | None:
    known = [value for value in values if value is not None]
    return Spread(median(known), min(known), max(known), len(known)) if known else None


def paired_difference(clusters: Sequence[Sequence[int]]) -> Difference:
    """The mean of paired differences (each -1, 0 or 1), with a 95% interval.

    This is Bonett and Price's interval, which adds one discordant pair of each kind, so that no
    small sample looks certain. It widens where the pairs of a cluster go together.
    """
    differences = [difference for cluster in clusters for difference in cluster]
    padded, mean = [*differences, 1, -1], fmean(differences)
    variance = pvariance(padded) / len(padded)
    if len(clusters) > 1:
        squares = sum((sum(cluster) - mean * len(cluster)) ** 2 for cluster in clusters)
        clustered = squares * len(clusters) / (len(clusters) - 1) / len(differences) ** 2
        variance = max(variance, clustered)
    centre, margin = fmean(padded), _Z * math.sqrt(variance)
    return Difference(mean, max(centre - margin, -1), min(centre + margin, 1))
