"""Whether applicants bunch on one side of a cut-off (Cattaneo, Jansson and Ma 2018 and 2020).

The density is the slope of a local polynomial through the empirical distribution function.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import HermiteE

from counterlend_models.arrays import FloatArray
from counterlend_models.evaluation.inference import two_sided
from counterlend_models.evaluation.local_polynomial import MIN_DISTINCT, fit_weights
from counterlend_models.evaluation.results import Check

_ORDER = 2
_MIN_ROWS = 23
_MATERIAL_GAP = 0.1


@dataclass(frozen=True, slots=True)
class _Side:
    """Distinct distances from the cut-off, nearest first."""

    distance: FloatArray
    count: FloatArray
    rows: int  # on both sides

    def coefficient(self, order: int, bandwidth: float, power: int) -> tuple[float, float]:
        """Of the share of rows within a distance; and its jackknife variance."""
        inside = self.distance.searchsorted(bandwidth)
        count = self.count[:inside]
        weights = fit_weights(self.distance[:inside] / bandwidth, count, order, power)
        weights *= count / bandwidth**power / (self.rows - 1)
        # A row adds to the share at every greater distance, and to half of it at its own.
        influence = weights[::-1].cumsum()[::-1] - weights / 2
        return float(influence @ count), float(influence**2 @ count)

    def bounded(self, bandwidth: float) -> float:
        enough = max(int(self.count.cumsum().searchsorted(_MIN_ROWS)), MIN_DISTINCT - 1)
        return float(np.clip(bandwidth, *self.distance[[enough, -1]] * (1 + 1e-8)))


def density_test(below: FloatArray, above: FloatArray) -> tuple[Check, dict[str, object]]:
    """Takes each side's sorted distances from the cut-off."""
    rows, sides = len(below) + len(above), []
    for distance in below, above:
        starts = np.flatnonzero(np.diff(distance, prepend=-1.0))
        sides.append(_Side(distance[starts], np.diff(starts, append=len(distance)) * 1.0, rows))
        if len(distance) < _MIN_ROWS or len(starts) < MIN_DISTINCT:
            return Check("density", "untested", "Too few values to test for bunching."), {}
    bandwidths = _bandwidths(sides, np.r_[-below, above])
    (left, left_variance), (right, right_variance) = (
        side.coefficient(_ORDER + 1, bandwidth, 1)
        for side, bandwidth in zip(sides, bandwidths, strict=True)
    )
    statistic = (right - left) / math.sqrt(left_variance + right_variance)
    check = Check.of_test(
        "density",
        statistic,
        two_sided(statistic),
        passed="No sign that cases bunch on one side of the cut-off",
        failed=f"Cases bunch just {'above' if right > left else 'below'} the cut-off, as when "
        "a score is manipulated, so the two sides may not be alike",
        material=abs(right - left) > _MATERIAL_GAP * max(left, right),
    )
    return check, {"below": left, "above": right, "bandwidths": bandwidths}


def _bandwidths(sides: list[_Side], centred: FloatArray) -> list[float]:
    """For each side, the median of the best for itself, for the difference and for the sum."""
    for_bias = _normal_reference(centred, _ORDER + 2, _ORDER + 1)
    for_variance = _normal_reference(centred, _ORDER, 1)
    variances, biases = [], []
    for side in sides:
        pilot = side.bounded(for_variance)
        variances.append(pilot * side.coefficient(_ORDER, pilot, 1)[1])
        omitted = side.coefficient(_ORDER + 2, side.bounded(for_bias), _ORDER + 1)[0]
        biases.append(omitted * _kernel_constants(_ORDER, 1, triangular=True)[0])

    def optimal(variance: float, bias: float) -> float:
        return (
            float(variance / (2 * _ORDER * bias**2)) ** (1 / (2 * _ORDER + 1)) if bias else np.inf
        )

    shared = [optimal(sum(variances), biases[1] + sign * biases[0]) for sign in (-1, 1)]
    return [
        side.bounded(sorted([optimal(variance, bias), *shared])[1])
        for side, variance, bias in zip(sides, variances, biases, strict=True)
    ]


def _normal_reference(centred: FloatArray, order: int, power: int) -> float:
    """The best bandwidth for this coefficient, were the running variable normal."""
    spread = centred.std(ddof=1)
    z = float(np.clip(-centred.mean() / spread, -8, 8))
    density = math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    leak, variance = _kernel_constants(order, power, triangular=False)
    bias = leak * float(HermiteE.basis(order)(z)) * density / math.factorial(order + 1)
    ratio = (2 * power - 1) * variance * density / (2 * (order + 1 - power) * len(centred))
    return float(spread * (ratio / max(bias**2, 1e-300)) ** (1 / (2 * order + 1)))


def _kernel_constants(order: int, power: int, *, triangular: bool) -> tuple[float, float]:
    """The bias and variance constants of a coefficient, at a boundary."""
    polynomial = np.polynomial.Polynomial
    kernel, u = polynomial([1.0, -1.0 * triangular]), polynomial([0.0, 1.0])
    moments = np.array([(kernel * u**k).integ()(1.0) for k in range(2 * order + 2)])
    powers = np.arange(order + 1)
    row = np.linalg.solve(moments[powers[:, None] + powers], (powers == power) * 1.0)
    tail = (polynomial(row) * kernel).integ(lbnd=1)
    return float(row @ moments[powers + order + 1]), float((tail**2).integ()(1.0))
