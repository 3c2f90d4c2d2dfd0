"""Sort loans into labelled bands, for tables and charts."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from counterlend_models.arrays import DateArray, FloatArray, IntArray

# The labels, and the number of each loan's label.
type Bands = tuple[list[str], IntArray]

MISSING, OTHER, UNSEEN = "(missing)", "(other)", "(rare or unseen)"
_MIN_ROWS = 10
_MAX_PERIODS = 24


def range_labels(edges: Sequence[float]) -> list[str]:
    """For the ranges that these edges start, and the one below them all."""
    shown = [number(edge) for edge in edges]
    between = (f"{low} to under {high}" for low, high in itertools.pairwise(shown))
    return [f"under {shown[0]}", *between, f"{shown[-1]} or more"] if shown else ["any value"]


def number(value: float) -> str:
    """The shortest text that reads back as the same single-precision number."""
    return f"{float(str(np.float32(value))):,}".removesuffix(".0")


def by_value(values: NDArray[Any], most: int) -> Bands:
    return _by_level(values, most) if values.dtype == object else _by_quantile(values, most)


def by_period(dates: DateArray) -> Bands:
    """Months, or quarters, or years: the finest that gives a readable number of periods."""
    months = dates.astype("datetime64[M]").astype(np.int64) + 1970 * 12
    length = next((n for n in (1, 3) if len(np.unique(months // n)) <= _MAX_PERIODS), 12)
    periods, place = np.unique(months // length * length, return_inverse=True)
    labels = [
        {1: f"{year}-{month + 1:02}", 3: f"{year} Q{month // 3 + 1}", 12: str(year)}[length]
        for year, month in (divmod(period, 12) for period in periods.tolist())
    ]
    return labels, place


def by_score(scores: IntArray) -> Bands:
    """Bands of 20 points, each of which doubles the odds. Thin outer ones are pooled."""
    ordered = np.sort(scores)
    low, high = ordered[min(_MIN_ROWS, len(ordered)) - 1], ordered[-min(_MIN_ROWS, len(ordered))]
    edges = list(range(low // 20 * 20 + 20, high + 1, 20))
    return range_labels(edges), np.searchsorted(edges, scores, side="right")


def by_pd(pd: FloatArray, bands: int) -> Bands:
    """Equal numbers of loans, as far as ties allow."""
    edges = np.quantile(pd, np.arange(1, bands) / bands, method="higher")
    used, place = np.unique(edges.searchsorted(pd, side="right"), return_inverse=True)
    parts = (pd[place == index] for index in range(len(used)))
    return [f"{part.min():.1%} to {part.max():.1%}" for part in parts], place


def _by_level(values: NDArray[Any], most: int) -> Bands:
    """A level that few loans have is never named: it could be somebody's name."""
    counts = Counter(value for value in values.tolist() if value is not None)
    named = sorted(level for level, count in counts.most_common(most) if count >= _MIN_ROWS)
    codes: dict[str | None, int] = {level: index for index, level in enumerate(named)}
    codes[None] = len(named) + 1
    place = np.array([codes.get(value, len(named)) for value in values.tolist()])
    return [*named, OTHER, MISSING], place


def _by_quantile(values: FloatArray, most: int) -> Bands:
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    if len(distinct) <= most:
        labels, edges = [number(value) for value in distinct], distinct[1:]
    else:
        # Quantiles of the values above the lowest, which on tapes is often most of them.
        marks = np.quantile(known[known > distinct[0]], np.arange(most) / most, method="lower")
        marks = marks[int((known == distinct[0]).mean() < 1 / most) :]
        digits = 3 + max(0, int(np.log10(1 + abs(marks[-1]) / (np.ptp(marks) or np.inf))))
        edges = np.unique([float(f"{mark:.{digits}g}") for mark in marks])
        labels = range_labels(edges.tolist())
    place = np.where(np.isnan(values), len(labels), edges.searchsorted(values, side="right"))
    return [*labels, MISSING], place
