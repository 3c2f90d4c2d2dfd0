"""Synthetic difference-in-differences (Arkhangelsky, Athey, Hirshberg, Imbens and Wager 2021)."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import nnls

from counterlend_models.arrays import FloatArray
from counterlend_models.evaluation.panel import Fit

MIN_DONORS = 8
MAX_DONORS = 500
_PLACEBOS = 100
_JACKKNIFE_FROM = 10


@dataclass(frozen=True, slots=True)
class Synthetic:
    """Tables are periods by units, and treatment starts in period `start`."""

    treated: FloatArray
    donors: FloatArray
    unit_weights: FloatArray
    contrast: FloatArray  # over periods: the mean after, less the weighted mean before

    @classmethod
    def of(cls, treated: FloatArray, donors: FloatArray, start: int) -> Self:
        before, after = donors[:start], len(donors) - start
        noise = float(np.diff(before, axis=0).std(ddof=1)) or 1e-9
        ridge = (treated.shape[1] * after) ** 0.25 * noise
        units = _simplex_weights(before, treated[:start].mean(axis=1), ridge)
        periods = _simplex_weights(before.T, donors[start:].mean(axis=0), 1e-6 * noise)
        return cls(treated, donors, units, np.r_[-periods, np.full(after, 1 / after)])

    @property
    def paths(self) -> tuple[FloatArray, FloatArray]:
        """The treated mean, and its stand-in moved to the same level."""
        actual, made = self.treated.mean(axis=1), self.donors @ self.unit_weights
        return actual, made + np.maximum(-self.contrast, 0) @ (actual - made)

    @property
    def estimate(self) -> float:
        return float(self.contrast @ np.subtract(*self.paths))


def fit_synthetic(treated: FloatArray, donors: FloatArray, start: int) -> tuple[Synthetic, Fit]:
    """With few treated units, the error is the spread of effects on donors put in their place."""
    fitted, (count, pool) = (
        Synthetic.of(treated, donors, start),
        (treated.shape[1], donors.shape[1]),
    )
    if count >= _JACKKNIFE_FROM or pool < count + MIN_DONORS - 1:
        return fitted, Fit(fitted.estimate, _jackknife(fitted), count - 1)
    rng = np.random.default_rng(0)
    picks = (
        rng.permutation(pool)[:_PLACEBOS, None]
        if count == 1
        else [rng.choice(pool, count, replace=False) for _ in range(_PLACEBOS)]
    )
    effects = [
        Synthetic.of(donors[:, pick], np.delete(donors, pick, axis=1), start).estimate
        for pick in picks
    ]
    return fitted, Fit(fitted.estimate, float(np.std(effects, ddof=1)), min(pool, _PLACEBOS) - 1)


def _jackknife(fitted: Synthetic) -> float:
    """Leave out each unit in turn, with the weights held fixed."""
    own, others = fitted.contrast @ fitted.treated, fitted.contrast @ fitted.donors
    weights = fitted.unit_weights
    shifts = np.r_[
        (own.mean() - own) / (len(own) - 1),
        weights * (others - weights @ others) / np.maximum(1 - weights, 1e-9),
    ]
    return math.sqrt((len(shifts) - 1) * shifts.var())


def _simplex_weights(columns: FloatArray, target: FloatArray, ridge: float) -> FloatArray:
    """Weights of sum 1, none negative, that best match the target up to a constant.

    On the simplex the misfit is |Gw|², where G holds each column's gap to the target. Non-negative
    least squares of [G; 1] on [0; 1] gives a multiple of its minimum.
    """
    gaps = columns - target[:, None]
    count = gaps.shape[1]
    stacked = np.vstack([gaps - gaps.mean(axis=0), ridge * math.sqrt(len(gaps)) * np.eye(count)])
    stacked = np.vstack([stacked / np.abs(stacked).max(), np.ones(count)])
    weights: FloatArray = nnls(stacked, np.r_[np.zeros(len(stacked) - 1), 1], maxiter=50 * count)[0]
    return weights / float(weights.sum())
