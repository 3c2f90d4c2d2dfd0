"""Fit a calibrated XGBoost model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold

from counterlend_models.arrays import BoolArray, Columns, FloatArray, Matrix, expit
from counterlend_models.encoding import MIN_LEVEL_ROWS, RARE, Encoder
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.features import FeatureSet
from counterlend_models.risk.model import Platt, RiskModel
from counterlend_models.risk.settings import ModelSettings

MIN_PER_OUTCOME = 20
_FOLDS = 4
_DEPTHS = (2, 4, 7)
_MAX_TREES = 1_000
_PATIENCE = 25
# A deeper model is slower to explain and harder to defend, so it must cut the loss by this share.
_WORTH_MORE_DEPTH = 0.002


@dataclass(frozen=True, slots=True)
class Fit:
    model: RiskModel
    trees: int
    depth: int


@dataclass(frozen=True, slots=True)
class _Trial:
    depth: int
    trees: int
    margins: FloatArray  # out of fold
    loss: float


def fit_risk_model(
    *,
    features: FeatureSet,
    columns: Columns,
    defaulted: BoolArray,
    weights: FloatArray | None = None,
    settings: ModelSettings,
    progress: Callable[[str], None] = lambda _: None,
) -> Fit:
    """Choose the size by cross-validation, calibrate on out-of-fold scores, and refit on all rows.

    `weights` are sampling weights: the PD is calibrated to the population that they stand for.
    """
    defaults = int(defaulted.sum())
    if min(defaults, len(defaulted) - defaults) < MIN_PER_OUTCOME:
        raise NotIdentifiedError(
            f"A model needs at least {MIN_PER_OUTCOME} defaults and {MIN_PER_OUTCOME} good loans "
            f"to train on; there are {defaults} and {len(defaulted) - defaults}."
        )
    encoder = Encoder.fit(columns, features.modelled)
    matrix = encoder.encode(columns)
    weights = np.ones(len(matrix)) if weights is None else weights / weights.mean()
    learner = _Learner(features, encoder, matrix, defaulted, weights, settings)

    best: _Trial | None = None
    for depth in [settings.depth] if settings.depth else _DEPTHS:
        progress(f"Cross-validating trees of depth {depth}")
        trial = learner.cross_validate(depth)
        if best is not None and trial.loss > best.loss * (1 - _WORTH_MORE_DEPTH):
            break
        best = trial
    assert best is not None

    progress(f"Fitting {best.trees} trees of depth {best.depth}")
    booster = xgboost.train(learner.parameters(best.depth), learner.everything(), best.trees)
    complete = [not np.isnan(column).any() for column in matrix.T]
    model = RiskModel(
        encoder=encoder,
        booster=booster.save_raw("json").decode(),
        calibration=_fit_platt(best.margins, defaulted, weights),
        never_missing=[name for name, full in zip(encoder.names, complete, strict=True) if full],
    )
    return Fit(model, best.trees, best.depth)


def _fit_platt(margins: FloatArray, defaulted: BoolArray, weights: FloatArray) -> Platt:
    # The slight penalty keeps the slope finite when the scores separate the outcomes.
    line = LogisticRegression(C=100, tol=1e-8).fit(margins[:, None], defaulted, weights)
    if line.coef_[0, 0] <= 0:
        raise NotIdentifiedError("The features do not predict default on rows left out of the fit.")
    return Platt(slope=float(line.coef_[0, 0]), intercept=float(line.intercept_[0]))


class _Learner:
    def __init__(
        self,
        features: FeatureSet,
        encoder: Encoder,
        matrix: Matrix,
        defaulted: BoolArray,
        weights: FloatArray,
        settings: ModelSettings,
    ) -> None:
        self._features, self._encoder, self._settings = features, encoder, settings
        self._matrix, self._defaulted, self._weights = matrix, defaulted, weights
        splitter = StratifiedKFold(_FOLDS, shuffle=True, random_state=settings.seed)
        self._folds = list(splitter.split(matrix, defaulted))

    def parameters(self, depth: int) -> dict[str, Any]:
        signs = {"increasing": 1, "decreasing": -1, None: 0}
        specs = [self._features.features[name] for name in self._encoder.names]
        return {
            "objective": "binary:logistic",
            "max_depth": depth,
            "eta": self._settings.learning_rate,
            "subsample": 0.8,
            "colsample_bytree": 0.8 if len(specs) > 4 else 1.0,
            "min_child_weight": 0.5,
            "monotone_constraints": tuple(signs[spec.monotone] for spec in specs),
            "seed": self._settings.seed,
        }

    def everything(self) -> xgboost.QuantileDMatrix:
        return self._training_data(np.arange(len(self._matrix)))

    def cross_validate(self, depth: int) -> _Trial:
        margins, sizes = np.empty(len(self._matrix)), []
        for inside, outside in self._folds:
            training = self._training_data(inside)
            unseen = self._data(self._matrix[outside], outside, training)
            booster = xgboost.train(
                self.parameters(depth),
                training,
                self._settings.trees or _MAX_TREES,
                evals=[] if self._settings.trees else [(unseen, "unseen")],
                early_stopping_rounds=None if self._settings.trees else _PATIENCE,
                verbose_eval=False,
            )
            sizes.append(self._settings.trees or booster.best_iteration + 1)
            margins[outside] = booster.predict(
                unseen, output_margin=True, iteration_range=(0, sizes[-1])
            )
        loss = log_loss(self._defaulted, expit(margins), sample_weight=self._weights)
        return _Trial(depth, round(float(np.mean(sizes))), margins, loss)

    def _training_data(self, rows: Any) -> xgboost.QuantileDMatrix:
        """These rows, and a few copies that teach the trees about values that they lack.

        A tree sends a value that it never saw down an arbitrary branch, which can be the safest.
        Copies of evenly spaced rows, with that value put in, make it score like an average one.
        """
        matrix = self._matrix[rows]
        by_outcome = np.argsort(self._defaulted[rows], kind="stable")
        copied = by_outcome[np.linspace(0, len(rows) - 1, MIN_LEVEL_ROWS).astype(int)]
        parts, sources = [matrix], [rows]
        for index, name in enumerate(self._encoder.names):
            spec, column = self._features.features[name], matrix[:, index]
            unseen: list[float] = []
            if (spec.optional or spec.formula) and not np.isnan(column).any():
                unseen.append(np.nan)
            if name in self._encoder.levels and not (column == RARE).any():
                unseen.append(RARE)
            for value in unseen:
                parts.append(matrix[copied])
                parts[-1][:, index] = value
                sources.append(rows[copied])
        return self._data(np.concatenate(parts), np.concatenate(sources))

    def _data(
        self, matrix: Matrix, rows: Any, bins_of: xgboost.QuantileDMatrix | None = None
    ) -> xgboost.QuantileDMatrix:
        return xgboost.QuantileDMatrix(
            matrix,
            label=self._defaulted[rows],
            weight=self._weights[rows],
            feature_types=self._encoder.feature_types,
            enable_categorical=True,
            ref=bins_of,
        )
