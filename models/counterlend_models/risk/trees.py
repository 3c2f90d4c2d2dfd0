"""Cross-validate and fit gradient-boosted trees, with XGBoost."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xgboost

from counterlend_models.arrays import FloatArray
from counterlend_models.encoding import MIN_LEVEL_ROWS, RARE
from counterlend_models.risk.calibrating import HeldOut
from counterlend_models.risk.model import RiskModel
from counterlend_models.risk.sample import Rows, Sample

_MAX_TREES = 1_000
_PATIENCE = 25
# When a fold's fit has seen this share of the rows, it is the model: a refit would add nothing.
_NEARLY_ALL = 0.9


@dataclass(frozen=True, slots=True)
class Shape:
    """The hyperparameters that are searched. Early stopping settles the number of trees."""

    depth: int = 4
    min_child_weight: float = 0.5
    l2: float = 1.0
    row_share: float = 0.8
    feature_share: float = 0.8

    def __str__(self) -> str:
        return (
            f"depth {self.depth}, leaf weight {self.min_child_weight:g}, L2 {self.l2:g}, "
            f"{self.row_share:.0%} of rows, {self.feature_share:.0%} of features"
        )


@dataclass(frozen=True, slots=True)
class FoldFit:
    booster: xgboost.Booster
    margins: FloatArray  # of the fold's held-out rows


class OutOfTimeError(Exception):
    """The search's deadline passed during a fit."""


class _Deadline(xgboost.callback.TrainingCallback):
    def __init__(self, deadline: float) -> None:
        self._deadline = deadline

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        if time.monotonic() > self._deadline:
            raise OutOfTimeError
        return False


class Learner:
    def __init__(self, sample: Sample) -> None:
        self.sample, self._settings = sample, sample.settings
        self._folds: dict[int, tuple[xgboost.DMatrix, xgboost.DMatrix]] = {}

    def cross_validate(
        self, shape: Shape, *, deadline: float = math.inf, kept: list[list[int]] | None = None
    ) -> Iterator[FoldFit]:
        """One fit for each fold, made as it is asked for. `kept` limits each fold's columns."""
        fixed = self._settings.trees
        for fold in range(len(self.sample.folds)):
            if kept is None and fold not in self._folds:
                self._folds[fold] = self._fold_data(fold, None)
            fitted, unseen = self._fold_data(fold, kept[fold]) if kept else self._folds[fold]
            booster = xgboost.train(
                self._parameters(shape, kept[fold] if kept else None),
                fitted,
                fixed or _MAX_TREES,
                evals=[] if fixed else [(unseen, "unseen")],
                early_stopping_rounds=None if fixed else _PATIENCE,
                verbose_eval=False,
                callbacks=[_Deadline(deadline)],
            )
            booster = booster[: fixed or booster.best_iteration + 1]
            yield FoldFit(booster, booster.predict(unseen, output_margin=True))

    def finish(
        self, shape: Shape, fits: list[FoldFit], kept: list[int] | None = None
    ) -> tuple[RiskModel, HeldOut]:
        """Refit on all the rows, and calibrate on the folds' held-out scores."""
        sample, booster = self.sample, fits[0].booster
        if len(sample.folds[0][0]) < _NEARLY_ALL * len(sample.rows):
            trees = round(float(np.mean([fit.booster.num_boosted_rounds() for fit in fits])))
            everything = self._data(self._taught(sample.to_fit()), kept)
            booster = xgboost.train(self._parameters(shape, kept), everything, trees)
        held_out = sample.held_out([fit.margins for fit in fits])
        model = RiskModel(
            encoder=sample.encoder,
            booster=booster.save_raw("json").decode(),
            calibration=held_out.calibration(self._settings.calibration),
            never_missing=sample.never_missing,
            usual=sample.usual,
        )
        return model, held_out

    def gains(self, fit: FoldFit) -> FloatArray:
        """How much each column lowered the training loss."""
        gains = fit.booster.get_score(importance_type="total_gain")
        return np.array([gains.get(f"f{index}", 0.0) for index in range(len(self.sample.signs))])

    def _parameters(self, shape: Shape, kept: list[int] | None) -> dict[str, Any]:
        signs = self.sample.signs
        return {
            "objective": "binary:logistic",
            "max_depth": shape.depth,
            "eta": self._settings.learning_rate,
            "subsample": shape.row_share,
            "colsample_bytree": shape.feature_share if len(signs) > 4 and not kept else 1.0,
            "colsample_bynode": shape.feature_share if kept and len(kept) > 4 else 1.0,
            "min_child_weight": shape.min_child_weight,
            "lambda": shape.l2,
            "seed": self._settings.seed,
            **({"monotone_constraints": tuple(signs)} if any(signs) else {}),
        }

    def _fold_data(
        self, fold: int, kept: list[int] | None
    ) -> tuple[xgboost.DMatrix, xgboost.DMatrix]:
        inside, outside = self.sample.folds[fold]
        unseen = self.sample.rows.take(outside)
        # Early stopping must judge the loss that is being fitted.
        unseen = unseen.reweighted() if self._settings.imbalance else unseen
        fitted = self._data(self._taught(self.sample.to_fit(inside)), kept)
        return fitted, self._data(unseen, kept, xgboost.DMatrix)

    def _taught(self, rows: Rows) -> Rows:
        """These rows, and a few copies that teach the trees about values that they lack.

        A tree sends a value that it never saw down an arbitrary branch, which can be the safest.
        Copies of evenly spaced rows, with that value put in, make it score like an average one.
        """
        by_outcome = np.argsort(rows.defaulted, kind="stable")
        copied = rows.take(by_outcome[np.linspace(0, len(rows) - 1, MIN_LEVEL_ROWS).astype(int)])
        encoder, copies = self.sample.encoder, []
        for index, name in enumerate(encoder.names):
            spec, column = self.sample.features.features[name], rows.matrix[:, index]
            unseen: list[float] = []
            if (spec.optional or spec.formula) and not np.isnan(column).any():
                unseen.append(np.nan)
            if name in encoder.levels and not (column == RARE).any():
                unseen.append(RARE)
            for value in unseen:
                copies.append(replace(copied, matrix=copied.matrix.copy()))
                copies[-1].matrix[:, index] = value
        return rows.joined(*copies)

    def _data(
        self,
        rows: Rows,
        kept: list[int] | None,
        kind: type[xgboost.DMatrix] = xgboost.QuantileDMatrix,
    ) -> xgboost.DMatrix:
        matrix = rows.matrix
        if kept:  # A constant column is never split on, and every column keeps its place.
            matrix = np.zeros_like(matrix)
            matrix[:, kept] = rows.matrix[:, kept]
        return kind(
            matrix,
            label=rows.defaulted,
            weight=None if (rows.weights == 1).all() else rows.weights,
            feature_types=self.sample.encoder.feature_types,
            enable_categorical=True,
        )
