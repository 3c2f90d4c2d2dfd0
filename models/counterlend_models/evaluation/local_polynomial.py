"""Kernel-weighted polynomials on one side of a cut-off, and the bandwidths that suit them.

From Calonico, Cattaneo and Titiunik (2014), with the pilot steps of Calonico, Cattaneo, Farrell and
Titiunik (2019). Every estimate is a weighted sum of outcomes, so tied rows are added up once.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from counterlend_models.arrays import FloatArray

NEIGHBOURS = 3
MIN_DISTINCT = 10
_TRIANGULAR_RULE_OF_THUMB = 2.576
_MOSTLY_DISTINCT = 0.8


@dataclass(frozen=True, slots=True)
class Side:
    """One entry for each distinct distance from the cut-off, nearest first."""

    distance: FloatArray
    count: FloatArray
    total: FloatArray  # of the outcomes
    noise: FloatArray  # the sum of their variances

    @classmethod
    def of(
        cls, distance: FloatArray, outcome: FloatArray, weight: FloatArray | None = None
    ) -> Self:
        """`distance` is sorted. A row's variance comes from its nearest neighbours.

        A row counts `weight` times.
        """
        starts = np.flatnonzero(np.diff(distance, prepend=-1.0))
        count = np.diff(starts, append=len(distance))
        at, total = distance[starts], np.add.reduceat(outcome, starts)
        size, pooled = _neighbourhoods(at, count * 1.0, total)
        size, pooled = np.repeat(size, count), np.repeat(pooled, count)
        squares = (size * outcome - pooled) ** 2 / (size * (size - 1))
        if weight is not None:
            terms = weight, weight * outcome, weight**2 * squares
            return cls(at, *(np.add.reduceat(term, starts) for term in terms))
        return cls(at, count * 1.0, total, np.add.reduceat(squares, starts))

    def within(self, bandwidth: float) -> int:
        return int(self.distance.searchsorted(bandwidth))

    def weights(self, order: int, bandwidth: float, power: int) -> FloatArray:
        """What each outcome contributes to the coefficient of `distance ** power`."""
        inside = self.within(bandwidth)
        scaled = self.distance[:inside] / bandwidth
        return fit_weights(scaled, self.count[:inside], order, power) / bandwidth**power

    def value(self, weights: FloatArray) -> float:
        return float(weights @ self.total[: len(weights)])

    def variance(self, weights: FloatArray) -> float:
        return float(weights**2 @ self.noise[: len(weights)])

    def leak(self, weights: FloatArray, power: int) -> float:
        """The bias for each unit of an omitted term of this power."""
        inside = len(weights)
        return float((weights * self.count[:inside]) @ self.distance[:inside] ** power)

    def corrected(self, bandwidth: float, pilot: float) -> FloatArray:
        """The local linear intercept's weights, less those of its estimated bias."""
        linear, curvature = self.weights(1, bandwidth, 0), self.weights(2, pilot, 2)
        weights = np.zeros(max(len(linear), len(curvature)))
        weights[: len(linear)] = linear
        weights[: len(curvature)] -= self.leak(linear, 2) * curvature
        return weights


def fit_weights(scaled: FloatArray, count: FloatArray, order: int, power: int) -> FloatArray:
    """One row of a least-squares fit's hat, under the triangular kernel on [0, 1)."""
    kernel = 1 - scaled
    term, moments = kernel * count, np.empty(2 * order + 1)
    for index in range(len(moments)):
        moments[index] = term.sum()
        term *= scaled
    powers = np.arange(order + 1)
    row = np.linalg.solve(moments[powers[:, None] + powers], (powers == power) * 1.0)
    weights: FloatArray = np.polyval(row[::-1], scaled) * kernel
    return weights


def _neighbourhoods(
    at: FloatArray, count: FloatArray, total: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Grow each value's neighbourhood towards the nearer value until it has enough other rows."""
    size, pooled = count.copy(), total.copy()
    edged, count, total = np.r_[-np.inf, at, np.inf], np.pad(count, 1), np.pad(total, 1)
    below, above = np.arange(len(at)), np.arange(len(at)) + 2
    for _ in range(NEIGHBOURS):
        down, up, short = at - edged[below], edged[above] - at, size <= NEIGHBOURS
        # Equal steps that differ only by rounding are a tie, and both are taken.
        goes_down, goes_up = short & (down <= up * (1 + 1e-9)), short & (up <= down * (1 + 1e-9))
        size += goes_down * count[below] + goes_up * count[above]
        pooled += goes_down * total[below] + goes_up * total[above]
        below, above = below - goes_down, above + goes_up
    return size, pooled


def choose_bandwidths(sides: tuple[Side, Side], spread: float) -> tuple[float, float]:
    """The bandwidths with least mean squared error for the jump, and for its bias."""
    distinct = sum(len(side.distance) for side in sides)
    widest = max(side.distance[-1] for side in sides) * (1 + 1e-8)
    is_tied = any(len(side.count) <= _MOSTLY_DISTINCT * side.count.sum() for side in sides)
    enough = MIN_DISTINCT if is_tied else MIN_DISTINCT // 2
    narrowest = max(side.distance[enough - 1] for side in sides) * (1 + 1e-8)

    def bounded(bandwidth: float) -> float:
        return float(np.clip(bandwidth, narrowest, widest))

    pilot = bounded(_TRIANGULAR_RULE_OF_THUMB * spread * distinct**-0.2)

    def optimal(order: int, power: int, bias_bandwidth: float | None) -> float:
        variance = bias = doubt = 0.0
        for sign, side in zip((-((-1) ** power), 1), sides, strict=True):
            weights = side.weights(order, pilot, power)
            constant = side.leak(weights, order + 1) / pilot ** (order + 1 - power)
            reach = bias_bandwidth or side.distance[-1] * (1 + 1e-8)
            omitted = side.weights(order + 1, reach, order + 1)
            variance += (2 * power + 1) * pilot ** (2 * power + 1) * side.variance(weights)
            bias += sign * constant * side.value(omitted)
            # Without this, a bias that is estimated near zero would stretch the bandwidth.
            doubt += 3 * constant**2 * side.variance(omitted) if bias_bandwidth else 0.0
        cost = 2 * (order + 1 - power) * (bias**2 + doubt)
        return bounded((variance / cost) ** (1 / (2 * order + 3)) if cost and variance else widest)

    for_bias = optimal(2, 2, optimal(3, 3, None))
    return optimal(1, 0, for_bias), for_bias
