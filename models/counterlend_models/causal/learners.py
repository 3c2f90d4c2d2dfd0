"""Predict from the controls, always on rows that the learner has not seen.

Each learner is a ridge regression, continued by XGBoost until rows set aside stop improving. Trees
alone shrink smooth trends towards zero, and what they leave of a confounder biases the effect.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import xgboost
from econml._ortho_learner import _crossfit
from scipy.special import expit

from counterlend_models.arrays import BoolArray, Columns, FloatArray, IntArray, Matrix
from counterlend_models.causal.logistic import fit_linear, fit_logistic, standardise, with_intercept
from counterlend_models.encoding import Encoder

FOLDS = 4
_TREES = {"max_depth": 3, "eta": 0.3, "max_bin": 64, "lambda": 20.0, "min_child_weight": 3.0}
_MAX_TREES = 150
_PATIENCE = 6
_WORTH_MORE_TREES = 0.0007  # the share of the loss that so many more must remove
_SET_ASIDE = 6  # one row in this many decides when to stop
_MAX_LINEAR = 150
_ROWS_TO_SURVEY = 20_000

# The rows that grow trees and those that stop them, each with its mask. Empty with no controls.
_Parts: TypeAlias = list[tuple[xgboost.DMatrix, BoolArray]]


@dataclass(frozen=True, slots=True)
class Target:
    """A column to predict. Predictions of a binary one are log-odds, and leave out the offset."""

    values: FloatArray
    weights: FloatArray
    binary: bool
    offset: FloatArray | None = None

    def take(self, rows: IntArray) -> "Target":
        offset = None if self.offset is None else self.offset[rows]
        return Target(self.values[rows], self.weights[rows], self.binary, offset)

    def expected(self, predictions: FloatArray) -> FloatArray:
        return expit(predictions) if self.binary else predictions

    def unexplained(self, predictions: FloatArray) -> float:
        """The share of its variance that the predictions leave."""
        errors = self.values - self.expected(predictions)
        centred = self.values - np.average(self.values, weights=self.weights)
        return float(self.weights @ errors**2 / (self.weights @ centred**2))


@dataclass(frozen=True)
class Controls:
    encoder: Encoder
    matrix: Matrix  # for the trees
    design: FloatArray  # for the regression
    _splits: dict[bytes, _Parts] = field(default_factory=dict)

    @classmethod
    def of(cls, columns: Columns, names: Sequence[str], relevant_to: FloatArray) -> Self:
        """On a wide tape, the regression takes the columns nearest to those of `relevant_to`."""
        encoder = Encoder.fit(columns, names)
        matrix = encoder.encode(columns)
        guides = standardise(relevant_to.reshape(len(matrix), -1))[0]
        kept: list[tuple[float, FloatArray]] = []
        for column, kind in zip(matrix.T, encoder.feature_types, strict=True):
            for part in _linear_parts(column.astype(np.float64), is_category=kind == "c"):
                if (spread := part.std()) > 0:
                    part = (part - part.mean()) / spread
                    kept.append((np.abs(part @ guides).max(), part))
            kept = sorted(kept, key=lambda entry: -entry[0])[:_MAX_LINEAR]
        design = with_intercept(np.empty((len(matrix), 0)), *(part for _, part in kept))
        return cls(encoder, matrix, design)

    @cached_property
    def binned(self) -> xgboost.DMatrix:
        return self.for_trees(slice(None))

    def split(self, rows: IntArray) -> _Parts:
        """Binning costs as much as boosting, so both stages of a fit share it."""
        if (key := rows.tobytes()) not in self._splits and self.encoder.names:
            aside = np.random.default_rng(0).permutation(len(rows)) % _SET_ASIDE == 0
            growing = self.for_trees(rows[~aside], self.binned)
            self._splits[key] = [(growing, ~aside), (self.for_trees(rows[aside], growing), aside)]
        return self._splits.get(key, [])

    def for_trees(self, rows: Any, bins_of: xgboost.DMatrix | None = None) -> xgboost.DMatrix:
        return xgboost.QuantileDMatrix(
            self.matrix[rows],
            # XGBoost rereads the types in every round, so they are left out where it can guess.
            feature_types=self.encoder.feature_types if self.encoder.levels else None,
            enable_categorical=True,
            max_bin=int(_TREES["max_bin"]),
            ref=bins_of,
        )


def _linear_parts(column: FloatArray, *, is_category: bool) -> list[FloatArray]:
    missing = np.isnan(column)
    if missing.all():
        return []
    known = column[~missing]
    known = known[:: 1 + len(known) // _ROWS_TO_SURVEY]
    if is_category:
        codes, counts = np.unique(known, return_counts=True)
        common = codes[counts >= 0.005 * len(known)]
        return [missing * 1.0, *((column == code) * 1.0 for code in common)]
    low, middle, high = np.quantile(known, [0.002, 0.5, 0.998])
    filled = np.where(missing, middle, column)
    parts = [missing * 1.0, filled.clip(low, high) if low < high else (filled > low) * 1.0]
    if high - middle > 2 * (middle - low):
        # Amounts and counts are skewed, and tend to act through their logarithm.
        parts.append(np.arcsinh(parts[1] / np.median(np.abs(known[known != 0]))))
    # Two bends, which trees would need many steps to draw.
    for knot in np.unique(np.quantile(known, [1 / 3, 2 / 3], method="lower")):
        if low < knot < high:
            parts.append(np.maximum(parts[1] - knot, 0))
    return parts


def assign_folds(outcome: FloatArray, rng: np.random.Generator) -> IntArray:
    """Random folds with equal shares of defaults."""
    folds = np.empty(len(outcome), dtype=np.int64)
    folds[np.lexsort((rng.random(len(outcome)), outcome))] = np.arange(len(outcome)) % FOLDS
    return folds


def cross_fit(controls: Controls, targets: Sequence[Target], folds: IntArray) -> list[FloatArray]:
    """Each target's predictions, every row's from a learner fitted on the other folds."""
    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(FOLDS)]
    learners = Learners(controls, targets)
    return list(_crossfit(learners, splits, False, {}, np.arange(len(folds)))[0])


class Learners:
    """A nuisance model as EconML takes one. It is handed row numbers, so no data is copied."""

    def __init__(self, controls: Controls, targets: Sequence[Target]) -> None:
        self._controls, self._targets = controls, targets
        self._fits: list[tuple[FloatArray, float, xgboost.Booster | None]] = []

    def __sklearn_clone__(self) -> "Learners":
        return Learners(self._controls, self._targets)

    def train(self, is_selecting: bool, _folds: Any, rows: IntArray) -> Self:
        if is_selecting:
            return self
        design, parts = self._controls.design[rows], self._controls.split(rows)
        self._fits = [_fit(design, target.take(rows), parts) for target in self._targets]
        return self

    def predict(self, rows: IntArray) -> tuple[FloatArray, ...]:
        design, matrix = self._controls.design[rows], self._controls.matrix[rows]
        return tuple(
            design @ line + (unit * _tree_sums(trees, matrix) if trees else 0.0)
            for line, unit, trees in self._fits
        )


def _fit(
    design: FloatArray, target: Target, parts: _Parts
) -> tuple[FloatArray, float, xgboost.Booster | None]:
    weights, penalty = target.weights / target.weights.mean(), float(design.shape[1])
    if target.binary:
        offset = 0.0 if target.offset is None else target.offset
        rate = np.clip(weights @ target.values / len(weights), 1e-3, 1 - 1e-3)
        start = np.log([rate / (1 - rate)])
        fit = fit_logistic(
            design, target.values, weights, offset=offset, penalty=penalty, start=start
        )
        line, unit, labels, margins = fit.coefficients, 1.0, target.values, fit.log_odds
        loss = fit.loss / len(labels)
    else:
        line = fit_linear(design, target.values, weights, penalty=penalty / 2)
        errors = target.values - design @ line
        unit = float(errors.std()) or 1.0
        labels, margins, loss = errors / unit, np.zeros(len(errors)), 1.0
    if not parts:
        return line, unit, None
    for data, rows in parts:
        data.set_info(label=labels[rows], weight=weights[rows], base_margin=margins[rows])
    objective = "binary:logistic" if target.binary else "reg:squarederror"
    trees = xgboost.train(
        _TREES | {"objective": objective, "base_score": 0.5 * target.binary},
        parts[0][0],
        _MAX_TREES,
        evals=[(parts[1][0], "aside")],
        callbacks=[
            xgboost.callback.EarlyStopping(rounds=_PATIENCE, min_delta=_WORTH_MORE_TREES * loss)
        ],
        verbose_eval=False,
    )
    return line, unit, trees


def _tree_sums(trees: xgboost.Booster, matrix: Matrix) -> FloatArray:
    in_use = (0, trees.best_iteration + 1)
    sums = trees.inplace_predict(matrix, iteration_range=in_use, predict_type="margin")
    return np.asarray(sums, dtype=np.float64)
