"""Predict from a tape's controls, always on rows that the learner has not seen."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xgboost
from econml.dml import DML
from scipy.special import logit
from sklearn.base import BaseEstimator
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from counterlend_models.arrays import Columns, FloatArray, IntArray, Matrix
from counterlend_models.causal.continuation import (
    SET_ASIDE,
    Growth,
    Parts,
    Target,
    Trees,
    binned,
    fit_line,
)
from counterlend_models.causal.logistic import standardise, with_intercept
from counterlend_models.encoding import Encoder

FOLDS = 4
_GROWTH = Growth(
    depth=3, rate=0.3, min_child_weight=3.0, max_trees=150, patience=6, worth_more_trees=0.0007
)
_MAX_LINEAR = 150
_ROWS_TO_SURVEY = 20_000
_CHANCE_MARGIN = 1e-13  # keeps log-odds finite


@dataclass(frozen=True)
class Controls:
    encoder: Encoder
    matrix: Matrix  # for the trees
    design: FloatArray  # for the regression
    _splits: dict[bytes, Parts] = field(default_factory=dict)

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

    def split(self, rows: IntArray) -> Parts:
        """Binning costs as much as boosting, so all fits share it. Empty with no controls."""
        if (key := rows.tobytes()) not in self._splits and self.encoder.names:
            aside = np.random.default_rng(0).permutation(len(rows)) % SET_ASIDE == 0
            growing = self.for_trees(rows[~aside], self.binned)
            self._splits[key] = [(growing, ~aside), (self.for_trees(rows[aside], growing), aside)]
        return self._splits.get(key, [])

    def for_trees(self, rows: Any, bins_of: xgboost.DMatrix | None = None) -> xgboost.DMatrix:
        return binned(self.matrix[rows], self.encoder.feature_types, bins_of)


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
    """Each target's predictions, every row's from a learner fitted on the other folds.

    EconML's DML takes the first as its outcome and the rest as its treatments, and partials the
    controls out of both. Its own last stage is linear in the PD, so only its residuals are used.
    """
    rows, splits = np.arange(len(folds))[:, None], list(PredefinedSplit(folds).split())
    values = np.column_stack([target.values for target in targets])
    outcome = Learner(controls, targets[:1])
    if len(targets) == 1:
        means = cross_val_predict(outcome, rows, cv=splits)
    else:
        fitted = DML(
            model_y=outcome,
            model_t=Learner(controls, targets[1:]),
            model_final=LinearRegression(fit_intercept=False),
            cv=splits,
        ).fit(values[:, :1], values[:, 1:], W=rows, cache_values=True, inference=None)
        *residuals, _, order = fitted.residuals_
        means = values.copy()
        means[_numbers(order)] -= np.hstack(residuals)
    return [
        logit(mean.clip(_CHANCE_MARGIN, 1 - _CHANCE_MARGIN)) if target.binary else mean
        for target, mean in zip(targets, np.ascontiguousarray(means.T), strict=True)
    ]


class Learner(BaseEstimator):  # type: ignore[misc]
    """A regressor whose X ends in a column of row numbers, so that no data is copied."""

    def __init__(self, controls: Controls, targets: Sequence[Target]) -> None:
        self.controls, self.targets = controls, targets

    def __sklearn_clone__(self) -> Self:
        return type(self)(self.controls, self.targets)

    def __deepcopy__(self, _: Any) -> Self:
        return copy.copy(self)

    def fit(self, table: FloatArray, _: Any = None) -> Self:
        rows = _numbers(table)
        design, parts = self.controls.design[rows], self.controls.split(rows)
        self.fits_ = []
        for whole in self.targets:
            target = whole.take(rows)
            target = replace(target, weights=target.weights / target.weights.mean())
            line = fit_line(design, target)
            trees = Trees.grow(parts, target, design @ line, _GROWTH) if parts else None
            self.fits_.append((line, trees))
        return self

    def predict(self, table: FloatArray) -> FloatArray:
        """A column of means for each target."""
        rows = _numbers(table)
        design, matrix = self.controls.design[rows], self.controls.matrix[rows]
        return np.column_stack(
            [
                target.expected(design @ line + (trees.beyond_the_line(matrix) if trees else 0.0))
                for target, (line, trees) in zip(self.targets, self.fits_, strict=True)
            ]
        )


def _numbers(table: FloatArray) -> IntArray:
    return table[:, -1].astype(np.int64)
