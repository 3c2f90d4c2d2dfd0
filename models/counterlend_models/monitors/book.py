"""The decision log under the live model, and its features as columns for small regressions."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from counterlend_models.arrays import (
    Z_95,
    BoolArray,
    Columns,
    FloatArray,
    IntArray,
    level_codes,
    logit,
    rarer_count,
)
from counterlend_models.causal.logistic import Logistic, fit_logistic, normal_scores, with_intercept
from counterlend_models.holdout.estimation import Figure
from counterlend_models.holdout.labels import LoanEvents
from counterlend_models.holdout.log import DecisionLog

MOST_FEATURES = 24
_MOST_LEVELS, _MIN_LEVEL_ROWS = 6, 30
_PD_MARGIN = 1e-6


@dataclass(frozen=True, kw_only=True)
class Book:
    log: DecisionLog
    events: LoanEvents
    pd: FloatArray  # the live model's; NaN where another scored it and its inputs are gone
    # Of the most important features, in that order. Missing where they were erased.
    columns: Columns
    scored_live: BoolArray  # decided by the live model itself
    revised: BoolArray
    erased: IntArray = field(default_factory=lambda: np.empty(0, np.int64))  # row numbers
    share: float = 1.0  # of the product's applications that the log holds

    @cached_property
    def scored(self) -> BoolArray:
        return ~np.isnan(self.pd)

    @cached_property
    def rescored(self) -> DecisionLog:
        """Chances of approval still come from `log`, whose PDs set them."""
        return replace(self.log, pd=np.where(self.scored, self.pd, self.log.pd))

    def risk(self, rows: IntArray) -> FloatArray:
        """The live model's log-odds."""
        return finite_logit(self.pd[rows])

    def terms(self, rows: IntArray) -> dict[str, FloatArray]:
        """An erased loan takes the mean of each term.

        Retention erases by age, so a term for its absence would stand in for the window itself.
        """
        found, kept = dict[str, FloatArray](), ~np.isin(rows, self.erased)
        for name, values in self.columns.items():
            if kept.any() and (block := feature_terms(values[rows[kept]])).size:
                found[name] = np.tile(block.mean(axis=0), (len(rows), 1))
                found[name][kept] = block
        return found


def finite_logit(pd: FloatArray) -> FloatArray:
    return logit(pd.clip(_PD_MARGIN, 1 - _PD_MARGIN))


def feature_terms(values: NDArray[Any]) -> FloatArray:
    """Rows by terms: a number's normal score and absence, or a category's commonest levels."""
    if values.dtype == object:
        codes = level_codes(values)[0] + 1
        commonest = np.argsort(-np.bincount(codes), kind="stable")[1:_MOST_LEVELS]
        flags, terms = [codes == code for code in commonest], []
    else:
        scores = normal_scores(values)
        flags, terms = [~np.isfinite(values)], [scores] * bool(scores.any())
    terms += [flag.astype(float) for flag in flags if rarer_count(flag) >= _MIN_LEVEL_ROWS]
    return np.array(terms).reshape(len(terms), len(values)).T


@dataclass(frozen=True, slots=True)
class Addition:
    """What further terms add to a logistic regression."""

    fit: Logistic
    coefficients: FloatArray
    p_value: float  # by the likelihood ratio, which holds with few defaults where Wald's fails

    @property
    def odds_ratio(self) -> Figure:
        """Of the last term."""
        reach = Z_95 * math.sqrt(np.linalg.inv(self.fit.hessian)[-1, -1])
        shift = float(self.coefficients[-1])
        low, middle, high = (math.exp(min(shift + step, 50)) for step in (-reach, 0, reach))
        return Figure(middle, (low, high))


def add_terms(
    outcome: BoolArray, base: list[FloatArray], added: FloatArray, offset: FloatArray
) -> Addition:
    y, weights = outcome.astype(float), np.ones(len(outcome))
    design = with_intercept(*base, added)
    count = 1 if added.ndim == 1 else added.shape[1]
    without = fit_logistic(design[:, :-count], y, weights, offset=offset)
    fit = fit_logistic(design, y, weights, offset=offset, start=without.coefficients)
    p_value = float(chdtrc(count, max(2 * (without.loss - fit.loss), 0)))
    return Addition(fit, fit.coefficients[-count:], p_value)
