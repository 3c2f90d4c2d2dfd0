"""The population stability index, over bins that a reference sample fixes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, xlogy

from counterlend_models.arrays import FloatArray, IntArray
from counterlend_models.monitors.alerts import MIN_NAMED
from counterlend_models.risk.banding import MISSING, OTHER, by_value, range_labels

_BINS, _LEVELS = 10, 30
_LARGEST = 1e38
_START = re.compile(r"(\S+)(?: to under \S+| or more)")
_Bins = list[tuple[str, int]]


@dataclass(frozen=True, slots=True)
class Histogram:
    """A reference sample's counts, and the bins that any other sample is sorted into."""

    labels: list[str]  # the last is for missing values
    counts: IntArray
    edges: NDArray[np.float32] | None  # where each bin but the first starts; None for a category

    @classmethod
    def of(cls, values: NDArray[Any]) -> Self:
        """Deciles, or each value where there are few. Rare values are pooled and never named."""
        is_category = values.dtype == object
        if not is_category:
            values = _single(values).astype(np.float64)
        labels, place = by_value(values, _LEVELS if is_category else _BINS)
        counts = np.bincount(place, minlength=len(labels)).tolist()
        named = cls.labelled(list(zip(labels, counts, strict=True)), is_category=is_category)
        return replace(named, counts=named.count(values))

    @classmethod
    def labelled(cls, bins: Sequence[tuple[str, int]], *, is_category: bool) -> Self:
        """From the labels that `banding` writes, which is how a bundle keeps its tape's bins."""
        special = (OTHER, MISSING) if is_category else (MISSING,)
        named = [(label, count) for label, count in bins if label not in special]
        rest = [(label, dict(bins).get(label, 0)) for label in special]
        edges = None
        if not is_category:
            named, edges = _pooled(named) if _are_ranges(named) else _common(named)
        labels, counts = zip(*named, *rest, strict=True)
        return cls(list(labels), np.array(counts), edges)

    def count(self, values: NDArray[Any]) -> IntArray:
        last = len(self.labels) - 1
        if self.edges is None:
            codes: dict[str | None, int] = {name: at for at, name in enumerate(self.labels[:-2])}
            codes[None] = last
            place = np.array([codes.get(value, last - 1) for value in values.tolist()], dtype=int)
        else:
            inside = self.edges.searchsorted(_single(values), side="right")
            place = np.where(np.isfinite(values), inside, last)
        return np.bincount(place, minlength=last + 1)


def _single(values: FloatArray) -> NDArray[np.float32]:
    """Labels are written in single precision, as is what the model reads."""
    return np.where(np.isinf(values), np.nan, values).clip(-_LARGEST, _LARGEST).astype(np.float32)


def _are_ranges(bins: _Bins) -> bool:
    return any(" " in label for label, _ in bins)


def _read(label: str) -> np.float32:
    return np.float32(label.replace(",", ""))


def _pooled(ranges: _Bins) -> tuple[_Bins, NDArray[np.float32]]:
    """Join thin ranges, whose edges would be single applicants' values."""
    edges, counts, left = [], [ranges[0][1]], sum(count for _, count in ranges[1:])
    for label, count in ranges[1:]:
        if min(counts[-1], left) >= MIN_NAMED and (start := _START.fullmatch(label)):
            edges.append(float(_read(start[1])))
            counts.append(0)
        counts[-1], left = counts[-1] + count, left - count
    return list(zip(range_labels(edges), counts, strict=True)), np.array(edges, np.float32)


def _common(bins: _Bins) -> tuple[_Bins, NDArray[np.float32]]:
    """A bin for each value that enough rows share. A rarer one joins the bin that it falls in."""
    named = [label for label, count in bins if count >= MIN_NAMED]
    if not named:
        return [("any value", sum(count for _, count in bins))], np.array([], np.float32)
    # A flag that was always 0 must still be seen to move, so new values get bins of their own.
    labels = [f"under {named[0]}", *named, f"over {named[-1]}"]
    beyond = np.nextafter(_read(named[-1]), np.float32(np.inf))
    edges, counts = np.array([*map(_read, named), beyond], np.float32), [0] * len(labels)
    for label, count in bins:
        counts[edges.searchsorted(_read(label), side="right")] += count
    return list(zip(labels, counts, strict=True)), edges


def psi(*, reference: IntArray, current: IntArray) -> float:
    """Σ (q − p) ln(q / p), from counts. Half a row is added to each bin that either side uses."""
    used = reference + current > 0
    p, q = (_shares(counts[used].astype(float) + 0.5) for counts in (reference, current))
    return float((q - p) @ np.log(q / p))


def homogeneity_p_value(*, reference: IntArray, current: IntArray) -> float:
    """That both are samples of one distribution.

    Pearson's statistic overstates the evidence of a rare bin, and the likelihood ratio that of an
    empty one, so the smaller is taken.
    """
    table = np.array([reference, current])[:, reference + current > 0]
    if table.shape[1] < 2 or not table.sum(axis=1).all():
        return 1.0
    expected = np.outer(table.sum(axis=1), table.sum(axis=0) / table.sum())
    pearson = ((table - expected) ** 2 / expected).sum()
    ratio = 2 * xlogy(table, table / expected).sum()
    return float(chdtrc(table.shape[1] - 1, max(min(pearson, ratio), 0)))


def _shares(counts: FloatArray) -> FloatArray:
    shares: FloatArray = counts / counts.sum()
    return shares
