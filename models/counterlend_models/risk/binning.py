"""Cut one feature into a few bins whose default rates really differ."""

import itertools

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from counterlend_models.arrays import BoolArray, FloatArray
from counterlend_models.encoding import RARE
from counterlend_models.risk.scorecard import Bins

_MAX_BINS = 10
_CANDIDATES = 64
_MIN_ROWS = 30
_MIN_SHARE = 0.005
# A cut must lower the deviance by this much.
_MIN_GAIN = 5.0
# Chance throws up many thin bins, so one with under this share of the rows needs more evidence.
_THIN_SHARE = 0.03
_THIN_GAIN = 20.0


def bin_numbers(
    values: NDArray[np.float32], defaulted: BoolArray, weights: FloatArray, *, sign: int
) -> Bins:
    """The rates follow `sign` or, where it is 0, turn at most once."""
    fine = _ranges(_candidate_edges(np.sort(values[~np.isnan(values)])))
    totals = _totals(fine, values, defaulted, weights)
    cuts = _cuts(totals, sign=sign, min_gain=_MIN_GAIN, rows=len(values))
    return _ranges([fine.edges[cut - 1] for cut in cuts])


def bin_levels(
    codes: NDArray[np.float32], defaulted: BoolArray, weights: FloatArray, *, levels: int
) -> Bins:
    """Levels with similar rates share a bin. A rare level with no loans has its own."""
    fine = _ranges(list(range(1, levels)))
    totals = _totals(fine, codes, defaulted, weights)
    overall = np.average(defaulted, weights=weights)
    order = np.argsort((totals[2] + 10 * overall) / (totals[1] + 10), kind="stable")
    # Levels sorted by their rates show a gain by chance alone, which grows with their number.
    cuts = _cuts(totals[:, order], sign=1, min_gain=_MIN_GAIN + levels / 2, rows=len(codes))
    bins = np.searchsorted(cuts, np.argsort(order), side="right")
    if not totals[0, RARE]:
        bins[RARE] = len(cuts) + 1
    return Bins(edges=fine.edges, bin_of_range=bins.tolist())


def _ranges(edges: list[float] | list[int]) -> Bins:
    return Bins(edges=edges, bin_of_range=list(range(len(edges) + 1)))


def _candidate_edges(ordered: NDArray[np.float32]) -> list[float]:
    """Round numbers near the quantiles. One that parts tied values has both its sides tried."""
    if not len(ordered):
        return []
    distinct = np.unique(ordered)
    shares = np.r_[_MIN_SHARE, np.arange(1, _CANDIDATES) / _CANDIDATES, 1 - _MIN_SHARE]
    marks = ordered[(shares * len(ordered)).astype(int)]
    tied = marks[ordered.searchsorted(marks, "right") - ordered.searchsorted(marks) >= _MIN_ROWS]
    starts = np.r_[distinct.searchsorted(marks), distinct.searchsorted(tied, "right")]
    slack = len(ordered) / _CANDIDATES / 4
    edges = set()
    for value in distinct[starts[(starts > 0) & (starts < len(distinct))]]:
        place = ordered.searchsorted(value)
        for digits in range(2, 10):
            edge = float(f"{value:.{digits}g}")
            if abs(ordered.searchsorted(np.float32(edge)) - place) <= slack:
                edges.add(float(np.float32(edge)))
                break
    return sorted(edges)


def _totals(
    bins: Bins, values: NDArray[np.float32], defaulted: BoolArray, weights: FloatArray
) -> FloatArray:
    """Rows, weight and defaulted weight in each range."""
    place, size = bins.ranges(values), len(bins.bin_of_range)
    parts = np.ones(len(values)), weights, weights * defaulted
    return np.array([np.bincount(place, part, size + 1)[:size] for part in parts])


def _cuts(totals: FloatArray, *, sign: int, min_gain: float, rows: int) -> list[int]:
    """Add the cut that most raises the likelihood and keeps the shape, while any is worth it."""
    before = np.c_[np.zeros(3), totals.cumsum(axis=1)]
    least = max(_MIN_ROWS, _MIN_SHARE * rows)
    bounds = [0, totals.shape[1]]
    while len(bounds) <= _MAX_BINS:
        gains: list[tuple[float, int]] = []
        for start, end in itertools.pairwise(bounds):
            at = np.arange(start + 1, end)
            left, right = before[:, at] - before[:, [start]], before[:, [end]] - before[:, at]
            gain = 2 * (_likelihood(left) + _likelihood(right) - _likelihood(left + right))
            smaller = np.minimum(left[0], right[0])
            needed = np.where(smaller < _THIN_SHARE * rows, max(_THIN_GAIN, min_gain), min_gain)
            allowed = (smaller >= least) & (gain >= needed)
            gains += zip(gain[allowed].tolist(), at[allowed].tolist(), strict=True)
        options = (sorted([*bounds, cut]) for _, cut in sorted(gains, reverse=True))
        chosen = next((cuts for cuts in options if _in_shape(np.diff(before[:, cuts]), sign)), None)
        if chosen is None:
            break
        bounds = chosen
    return bounds[1:-1]


def _likelihood(totals: FloatArray) -> FloatArray:
    weight, bad = totals[1:]
    good = np.maximum(weight - bad, 0)
    return np.asarray(xlogy(bad, bad) + xlogy(good, good) - xlogy(weight, weight))


def _in_shape(totals: FloatArray, sign: int) -> bool:
    steps = np.sign(np.diff(totals[2] / totals[1]))
    return bool((steps == sign).all() if sign else np.count_nonzero(np.diff(steps)) <= 1)
