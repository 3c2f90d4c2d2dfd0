"""The learner behind every double machine learning estimate: a ridge regression, then trees.

Trees alone shrink smooth trends towards zero, and what they leave of a confounder biases the
effect. So XGBoost starts from the regression's fit, and continues it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xgboost
from scipy.special import expit, logit

from counterlend_models.arrays import BoolArray, FloatArray, IntArray, Matrix
from counterlend_models.causal.logistic import fit_linear, fit_logistic, log_losses

SET_ASIDE = 6  # one row in this many decides when to stop
MAX_BINS = 64

# The rows that grow trees and, if there are any, those that stop them: binned, and as an index.
type Parts = Sequence[tuple[xgboost.DMatrix, BoolArray | slice]]


@dataclass(frozen=True, slots=True)
class Target:
    """A column to predict. Predictions of a binary one are log-odds, and leave out the offset."""

    values: FloatArray
    weights: FloatArray
    binary: bool
    offset: FloatArray | None = None

    def take(self, rows: IntArray | slice) -> Target:
        offset = None if self.offset is None else self.offset[rows]
        return Target(self.values[rows], self.weights[rows], self.binary, offset)

    def expected(self, predictions: FloatArray) -> FloatArray:
        return expit(predictions) if self.binary else predictions

    def unexplained(self, predictions: FloatArray) -> float:
        """The share of its variance that the predictions leave."""
        errors = self.values - self.expected(predictions)
        centred = self.values - np.average(self.values, weights=self.weights)
        return float(self.weights @ errors**2 / (self.weights @ centred**2))


@dataclass(frozen=True, slots=True)
class Growth:
    depth: int
    rate: float
    min_child_weight: float
    max_trees: int
    patience: int
    worth_more_trees: float = 0.0  # the share of the loss that `patience` more must remove


def fit_line(design: FloatArray, target: Target) -> FloatArray:
    """The regression's coefficients. The first column is the intercept."""
    values, weights, penalty = target.values, target.weights, float(design.shape[1])
    mean = weights @ values / max(weights.sum(), 1.0)
    if target.binary:
        return fit_logistic(
            design,
            values,
            weights,
            offset=0.0 if target.offset is None else target.offset,
            penalty=penalty,
            start=logit(np.clip([mean], 1e-3, 1 - 1e-3)),
        ).coefficients
    coefficients = fit_linear(design, values - mean, weights, penalty=penalty / 2)
    coefficients[0] += mean
    return coefficients


def binned(matrix: Matrix, types: list[str], like: xgboost.DMatrix | None) -> xgboost.DMatrix:
    return xgboost.QuantileDMatrix(
        matrix,
        # XGBoost rereads the types in every round, so they are left out where it can guess.
        feature_types=types if "c" in types else None,
        enable_categorical=True,
        max_bin=MAX_BINS,
        ref=like,
    )


@dataclass(frozen=True, slots=True)
class Trees:
    booster: xgboost.Booster
    unit: float  # what a number's errors were divided by

    @classmethod
    def grow(cls, parts: Parts, target: Target, line: FloatArray, growth: Growth) -> Self:
        """`line` holds the regression's fitted values."""
        if target.binary:
            unit, labels = 1.0, target.values
            margins = line if target.offset is None else line + target.offset
            loss = float(np.mean(target.weights * log_losses(labels, margins)))
        else:
            unit = float((target.values - line).std()) or 1.0
            labels, margins, loss = (target.values - line) / unit, np.zeros(len(line)), 1.0
        for data, rows in parts:
            data.set_info(
                label=labels[rows], weight=target.weights[rows], base_margin=margins[rows]
            )
        parameters: dict[str, Any] = {
            "objective": "binary:logistic" if target.binary else "reg:squarederror",
            "base_score": 0.5 * target.binary,  # a margin of 0, either way
            "max_depth": growth.depth,
            "eta": growth.rate,
            "min_child_weight": growth.min_child_weight,
            "max_bin": MAX_BINS,
            "lambda": 20.0,
        }
        aside = [(data, "aside") for data, _ in parts[1:]]
        stopping = xgboost.callback.EarlyStopping(
            rounds=growth.patience, min_delta=growth.worth_more_trees * loss
        )
        booster = xgboost.train(
            parameters,
            parts[0][0],
            growth.max_trees,
            evals=aside,
            callbacks=[stopping] if aside else [],
            verbose_eval=False,
        )
        return cls(booster, unit)

    def beyond_the_line(self, matrix: Matrix) -> FloatArray:
        # Slicing a booster would lose its categories.
        used = 0, int(self.booster.attr("best_iteration") or -1) + 1
        sums = self.booster.inplace_predict(matrix, iteration_range=used, predict_type="margin")
        return self.unit * np.asarray(sums, dtype=np.float64)
