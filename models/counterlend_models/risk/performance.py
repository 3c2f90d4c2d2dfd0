"""Scored loans, and each figure that a validator asks of them, with its interval."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from counterlend_models.arrays import BoolArray, FloatArray, IntArray, effective_count, rarer_count
from counterlend_models.causal.logistic import log_losses
from counterlend_models.evaluation.inference import two_sided
from counterlend_models.holdout.estimation import Figure
from counterlend_models.risk.findings import Estimate, Slice
from counterlend_models.risk.metrics import Ranking, brier

MIN_SLICE = 10
_MIN_FOR_AUC = 5
_CURVE_POINTS = 150
_BOOTSTRAP_DRAWS = 400
_BOOTSTRAP_LEVELS = 1_000


@dataclass(frozen=True)
class Scored:
    pd: FloatArray
    defaulted: BoolArray
    weights: FloatArray

    def take(self, rows: BoolArray | IntArray) -> Scored:
        return Scored(self.pd[rows], self.defaulted[rows], self.weights[rows])

    @property
    def can_rank(self) -> bool:
        return rarer_count(self.defaulted) >= _MIN_FOR_AUC

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking(score=self.pd, defaulted=self.defaulted, weights=self.weights)

    @property
    def auc(self) -> Estimate:
        """Normal on the logit scale, which keeps its coverage as the AUC nears 1."""
        value, error = self.ranking.auc, self.ranking.auc_std_error
        if not 0 < value < 1:
            return Estimate(value=value, low=value, high=value)
        ends = _normal(logit(value), error / (value * (1 - value)))
        low, high = expit([ends.low, ends.high]).tolist()
        return Estimate(value=value, low=low, high=high)

    @property
    def brier(self) -> float:
        return brier(pd=self.pd, defaulted=self.defaulted, weights=self.weights)

    @property
    def default_rate(self) -> Estimate:
        size = effective_count(self.weights)
        return _estimate(Figure.wilson(self._mean(self.defaulted).value, size))

    def figures(self) -> dict[str, Estimate]:
        auc = self.auc
        losses = log_losses(self.defaulted, logit(self.pd))
        return {
            "auc": auc,
            "gini": Estimate(**{key: 2 * value - 1 for key, value in auc}),
            "ks": _normal(self.ranking.ks, self.ranking.ks_std_error, 0, 1),
            "average_precision": self._average_precision(),
            "brier": self._mean((self.pd - self.defaulted) ** 2, 0),
            "log_loss": self._mean(losses, 0),
            "mean_pd": self._mean(self.pd, 0),
            "default_rate": self.default_rate,
            "pd_less_default_rate": self._mean(self.pd - self.defaulted),
        }

    def lead_over(self, other: Scored) -> tuple[Estimate, float]:
        """The gap in AUC on the same loans, and its two-sided p-value, by DeLong's paired test."""
        gap = self.ranking.auc - other.ranking.auc
        error = float(np.linalg.norm(self.ranking.auc_influence - other.ranking.auc_influence))
        p_value = two_sided(gap / error) if error > 1e-12 else abs(gap) < 1e-12
        return _normal(gap, error, -1, 1), float(p_value)

    def curves(self) -> tuple[list[tuple[float, float]], list[tuple[float, float]]]:
        """ROC, and precision against recall."""
        bad, good = self._by_level(self.weights).cumsum(axis=1)
        x, y = good / good[-1], bad / bad[-1]
        at = np.unique((x + y).searchsorted(np.linspace(0, 2, _CURVE_POINTS)))
        roc, precision = np.c_[x, y][at], np.c_[y, bad / (bad + good)][at]
        return [(0, 0), *roc.round(4).tolist()], precision.round(4).tolist()

    def slices(self, labels: list[str], place: IntArray, approve_below: float) -> list[Slice]:
        """`place` numbers each loan's label. Slices too small to say anything are left out."""
        parts = ((label, self.take(place == index)) for index, label in enumerate(labels))
        return [
            Slice(
                label=label,
                loans=len(part.pd),
                default_rate=part.default_rate,
                mean_pd=part._mean(part.pd).value,
                approved=part._mean(part.pd < approve_below).value,
                auc=part.ranking.auc if part.can_rank else None,
            )
            for label, part in parts
            if len(part.pd) >= MIN_SLICE
        ]

    def _mean(self, values: FloatArray | BoolArray, low: float = -math.inf) -> Estimate:
        shares = self.weights / self.weights.sum()
        mean = float(shares @ values)
        return _normal(mean, float(np.linalg.norm(shares * (values - mean))), low)

    def _by_level(self, values: FloatArray) -> FloatArray:
        """Sums over the defaults and over the good loans at each distinct PD, riskiest first."""
        level = np.unique(-self.pd, return_inverse=True)[1]
        sides = self.defaulted, ~self.defaulted
        return np.array([np.bincount(level, values * side) for side in sides])

    def _average_precision(self) -> Estimate:
        """The error is from a Poisson bootstrap, with neighbouring PDs pooled for speed."""
        sums, squares = self._by_level(self.weights), self._by_level(self.weights**2)
        starts = np.arange(0, sums.shape[1], 1 + sums.shape[1] // _BOOTSTRAP_LEVELS)
        pooled, squares = (np.add.reduceat(each, starts, axis=1) for each in (sums, squares))
        unit = np.divide(squares, pooled, out=np.ones_like(pooled), where=pooled > 0)
        rng = np.random.default_rng(0)
        draws = unit * rng.poisson(pooled / unit, (_BOOTSTRAP_DRAWS, *pooled.shape)).astype(float)
        return _normal(float(_precision(sums)), float(_precision(draws).std()), 0, 1)


def _precision(sums: FloatArray) -> FloatArray:
    bad, good = sums[..., 0, :], sums[..., 1, :]
    precision = bad.cumsum(-1) / np.maximum((bad + good).cumsum(-1), 1e-300)
    return np.asarray((bad * precision).sum(-1) / np.maximum(bad.sum(-1), 1e-300))


def _normal(value: float, error: float, low: float = -math.inf, high: float = math.inf) -> Estimate:
    return _estimate(Figure.normal(value, error**2, low, high))


def _estimate(figure: Figure) -> Estimate:
    assert figure.estimate is not None
    assert figure.interval is not None
    return Estimate(value=figure.estimate, low=figure.interval[0], high=figure.interval[1])
