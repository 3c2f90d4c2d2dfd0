"""Bounds on ratios and differences of rates, which hold for rare events and far into the tails.

Every `risk` is the chance that one bound is wrong.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, ndtri

from counterlend_models.arrays import BoolArray, FloatArray, IntArray
from counterlend_models.holdout.estimation import Figure

RISK_95 = 0.025
# With fewer groups than this on each side of the reference, pooling them gains nothing.
_MIN_POOLED = 4


@dataclass(frozen=True, slots=True)
class Counts:
    """Independent trials, with one entry for each group."""

    events: IntArray
    size: IntArray

    @classmethod
    def of(cls, codes: IntArray, happened: BoolArray, groups: int) -> Counts:
        return cls(*(np.bincount(each, minlength=groups) for each in (codes[happened], codes)))

    def __getitem__(self, index: IntArray | BoolArray | slice | tuple[slice, None]) -> Counts:
        return Counts(self.events[index], self.size[index])

    @property
    def rate(self) -> FloatArray:
        return self.events / np.maximum(self.size, 1)

    @property
    def others(self) -> Counts:
        return Counts(self.events.sum() - self.events, self.size.sum() - self.size)

    @property
    def failures(self) -> Counts:
        return Counts(self.size - self.events, self.size)

    def lower(self, risk: float) -> FloatArray:
        """Clopper and Pearson's (1934) exact bound."""
        bound = betaincinv(np.maximum(self.events, 1), self.size - self.events + 1, risk)
        return np.where(self.events > 0, bound, 0.0)

    def upper(self, risk: float) -> FloatArray:
        return 1 - self.failures.lower(risk)

    def figure(self, index: int) -> Figure:
        return Figure.wilson(self.events[index] / self.size[index], self.size[index])


def difference_reach(first: Counts, second: Counts, risk: float) -> FloatArray:
    """How far below and above `first` − `second` its bounds lie (Newcombe 1998), as two rows."""
    return np.array(
        [
            np.hypot(first.rate - first.lower(risk), second.upper(risk) - second.rate),
            np.hypot(first.upper(risk) - first.rate, second.rate - second.lower(risk)),
        ]
    )


def ratio_lower(top: Counts, bottom: Counts, risk: float) -> FloatArray:
    """Donner and Zou's (2012) bound, in a form that is finite when either rate is 0."""
    product = top.rate * bottom.rate
    a = top.rate**2 - (top.rate - top.lower(risk)) ** 2
    b = bottom.rate**2 - (bottom.upper(risk) - bottom.rate) ** 2
    return _over(a, product + np.sqrt(np.maximum(product**2 - a * b, 0)), or_else=0)


def ratio_upper(top: Counts, bottom: Counts, risk: float) -> FloatArray:
    return _over(1, ratio_lower(bottom, top, risk), or_else=np.inf)


def ratios_to_rank(counts: Counts, rank: int, risk: float) -> tuple[FloatArray, FloatArray]:
    """Bounds on each group's rate over the `rank`th lowest true rate, whichever group has it.

    That ratio is the `rank`th largest of the group's ratios to every group. So the `rank`th
    largest of their bounds is a bound on it, once the risk is shared among the pairs that could
    spoil it. For the highest rate this is Hsu's (1984) comparison with the best.
    """
    groups = len(counts.size)
    from_top = groups - rank + 1
    pooled = min(rank, from_top) >= _MIN_POOLED
    risk /= 1 + pooled
    pairs = counts[:, None], counts
    lower = ratio_lower(*pairs, risk / min(from_top, groups - 1))
    upper = ratio_upper(*pairs, risk / min(rank, groups - 1))
    for bounds in lower, upper:
        np.fill_diagonal(bounds, 1)
    lower, upper = np.sort(lower)[:, -rank], np.sort(upper)[:, -rank]
    if pooled:
        ceiling = _pooled_ceiling(counts, from_top, risk)
        floor = 1 - _pooled_ceiling(counts.failures, rank, risk)
        lower = np.maximum(lower, counts.lower(risk) / ceiling)
        upper = np.minimum(upper, _over(counts.upper(risk), floor, or_else=np.inf))
    return lower, upper


def _pooled_ceiling(counts: Counts, many: int, risk: float) -> float:
    """The highest rate that `many` groups could all reach.

    It inverts Stouffer's test of a partial conjunction (Benjamini and Heller 2008), on the arcsine
    scale. Many alike groups then fix their median far better than any one of them is known.
    """
    angle = np.arcsin(np.sqrt(np.minimum((counts.events + 0.5) / counts.size, 1)))

    def support(at: float) -> float:
        scores = np.sort(2 * np.sqrt(counts.size) * (angle - at))[-many:]
        return float(scores.sum() / np.sqrt(many) - ndtri(risk))

    return 1.0 if support(np.pi / 2) >= 0 else float(np.sin(brentq(support, 0, np.pi / 2)) ** 2)


def bounded(estimate: float, lower: float, upper: float) -> Figure:
    return Figure(float(estimate), (float(min(lower, estimate)), float(max(upper, estimate))))


def _over(top: FloatArray | float, bottom: FloatArray | float, *, or_else: float) -> FloatArray:
    positive = np.greater(bottom, 0)
    return np.where(positive, top / np.where(positive, bottom, 1), or_else)
