"""Fit a calibration to raw scores of rows that the model never saw."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression
from sklearn.linear_model import LogisticRegression

from counterlend_models.arrays import BoolArray, FloatArray, expit, logit
from counterlend_models.causal.logistic import log_losses
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.risk.calibration import Calibration, Isotonic, Platt

_MAX_STEPS = 200
_MIN_STEP_ROWS = 30


@dataclass(frozen=True, slots=True)
class HeldOut:
    """Raw scores of training rows, each from a fit that left it out."""

    margins: FloatArray
    defaulted: BoolArray
    weights: FloatArray

    def losses(self) -> FloatArray:
        """Each row's weighted log loss once calibrated, by which any two models compare."""
        slope, intercept = self._line()
        log_odds = slope * self.margins + intercept
        if slope <= 0:
            log_odds[:] = logit(np.average(self.defaulted, weights=self.weights, keepdims=True))
        each = log_losses(self.defaulted, log_odds)
        return np.asarray(each * self.weights / self.weights.mean())

    def calibration(self, method: str) -> Calibration:
        line = self.platt()
        return line if method == "platt" else self._isotonic()

    def platt(self) -> Platt:
        slope, intercept = self._line()
        if slope <= 0:
            raise NotIdentifiedError(
                "The features do not predict default on rows left out of the fit."
            )
        return Platt(slope=slope, intercept=intercept)

    def pd(self, calibration: Calibration) -> FloatArray:
        return expit(calibration.log_odds(self.margins))

    def _line(self) -> tuple[float, float]:
        # Standardised, so that the slight penalty, which keeps the slope finite when the scores
        # separate the outcomes, does not depend on their scale.
        centre, spread = self.margins.mean(), self.margins.std()
        if spread < 1e-9:
            return 0.0, 0.0
        line = LogisticRegression(C=100, tol=1e-8, solver="newton-cholesky").fit(
            (self.margins[:, None] - centre) / spread, self.defaulted, self.weights
        )
        slope = float(line.coef_[0, 0] / spread)
        return slope, float(line.intercept_[0] - slope * centre)

    def _isotonic(self) -> Isotonic:
        """Pool adjacent violators, and join the pools' centres, so that ranks are kept.

        Each pool gets half a default and half a good loan (Jeffreys' prior): without them the
        outermost have a PD of exactly 0 or 1.
        """
        steps = int(np.clip(len(self.margins) // _MIN_STEP_ROWS, 2, _MAX_STEPS))
        edges = np.quantile(self.margins, np.arange(1, steps) / steps)
        step = np.unique(edges.searchsorted(self.margins, side="right"), return_inverse=True)[1]
        weights = self.weights / self.weights.mean()
        sums = np.array([np.bincount(step, weights * x) for x in (1, self.defaulted, self.margins)])
        for prior in (0.0, 0.5):
            rates = isotonic_regression((sums[1] + prior) / (sums[0] + 2 * prior), weights=sums[0])
            sums = np.add.reduceat(sums, rates.blocks[:-1], axis=1)
        centres, log_odds = sums[2] / sums[0], logit(rates.x[rates.blocks[:-1]])
        return Isotonic(knots=list(zip(centres.tolist(), log_odds.tolist(), strict=True)))
