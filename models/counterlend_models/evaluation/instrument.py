"""An instrument, be it given or an officer's leniency, and inference that rests on it."""

import math
from dataclasses import dataclass

import numpy as np

from counterlend_models.arrays import FloatArray, IntArray
from counterlend_models.evaluation.inference import (
    critical_value,
    summed,
)
from counterlend_models.evaluation.results import (
    Interval,
)


@dataclass(frozen=True, slots=True)
class Instrument:
    """The instrument and the treatment, with the controls taken out."""

    z: FloatArray
    treatment: FloatArray
    officer: IntArray | None
    files: IntArray | None  # the cases that are left out of a leniency together
    clusters: IntArray | None
    freedom: float
    correction: float  # for the degrees of freedom that the controls used

    def covariance(self, first: FloatArray, second: FloatArray) -> float:
        """Of `z @ first` and `z @ second`, where each has no true relation to z."""
        total = summed(self.z * first, self.clusters) @ summed(self.z * second, self.clusters)
        if self.officer is not None and self.files is not None:
            # Each case is in the leniency of its officer's others (Chao and others 2012).
            others = _of_others(np.ones(len(self.z)), self.officer, self.files)
            own = np.bincount(self.files, self.treatment)[self.files] / others
            for sign, groups in (1, self.officer), (-1, self.files):
                total += sign * np.bincount(groups, own * first) @ np.bincount(groups, own * second)
        return self.correction * float(total)

    def t_statistic(self, column: FloatArray) -> float:
        """For the slope on z of a column that is already clear of the controls."""
        rest = column - self.z * (self.z @ column) / (self.z @ self.z)
        floor = float(1e-12 * (self.z @ self.z) * column.var()) + 1e-300
        return float(self.z @ column / math.sqrt(max(self.covariance(rest, rest), floor)))


def leniency(treatment: FloatArray, officer: IntArray, files: IntArray | None = None) -> FloatArray:
    """The mean over each case's officer's cases, but for those in its own file."""
    files = np.arange(len(officer)) if files is None else files
    return _of_others(treatment, officer, files) / _of_others(np.ones(len(files)), officer, files)


def _of_others(values: FloatArray, officer: IntArray, files: IntArray) -> FloatArray:
    return np.asarray(np.bincount(officer, values)[officer] - np.bincount(files, values)[files])


def files_of(officer: IntArray, clusters: IntArray | None) -> IntArray:
    """An officer's cases in one cluster share their luck, which must not pass for leniency.

    A cluster that holds most of an officer's cases, such as their branch, cannot be left out.
    """
    alone = np.arange(len(officer))
    if clusters is None:
        return alone
    pairs = np.unique(clusters * (officer.max() + 1) + officer, return_inverse=True)[1]
    is_most = 2 * np.bincount(pairs)[pairs] > np.bincount(officer)[officer]
    return np.where(is_most, len(officer) + alone, pairs)


def anderson_rubin(fit: Instrument, y: FloatArray, *, classical: bool) -> Interval | None:
    """The effects β at which y − βt is unrelated to z. None where they are unbounded."""
    z, t = fit.z, fit.treatment
    zy, zt, zz = z @ y, z @ t, z @ z
    rest_y, rest_t = y - z * zy / zz, t - z * zt / zz
    yy, yt, tt = (
        zz * (a @ b) * fit.correction / len(z) if classical else fit.covariance(a, b)
        for a, b in ((rest_y, rest_y), (rest_y, rest_t), (rest_t, rest_t))
    )
    limit = critical_value(fit.freedom) ** 2
    a, b, c = zt**2 - limit * tt, zy * zt - limit * yt, zy**2 - limit * yy
    if a <= 0:
        return None
    root = math.sqrt(max(float(b * b - a * c), 0))
    return float((b - root) / a), float((b + root) / a)
