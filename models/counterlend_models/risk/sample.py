"""The training rows as every family sees them: encoded, in folds, and rebalanced if asked."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.model_selection import StratifiedKFold, train_test_split

from counterlend_models.arrays import BoolArray, Columns, FloatArray, IntArray, Matrix
from counterlend_models.encoding import Encoder
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.features import FeatureSet
from counterlend_models.risk.calibrating import HeldOut
from counterlend_models.risk.settings import ModelSettings
from counterlend_models.risk.smote import synthetic_rows

MIN_PER_OUTCOME = 20
_FOLDS = 4
# More held-out rows than this add little to a calibration or to a choice between models.
_ENOUGH_HELD_OUT = 50_000
_ENOUGH_PER_OUTCOME = 1_500


@dataclass(frozen=True, slots=True)
class Rows:
    matrix: Matrix
    defaulted: BoolArray
    weights: FloatArray

    def __len__(self) -> int:
        return len(self.matrix)

    def take(self, rows: IntArray) -> Rows:
        return Rows(self.matrix[rows], self.defaulted[rows], self.weights[rows])

    def joined(self, *others: Rows) -> Rows:
        if not others:
            return self
        parts = ((part.matrix, part.defaulted, part.weights) for part in (self, *others))
        return Rows(*map(np.concatenate, zip(*parts, strict=True)))

    def reweighted(self) -> Rows:
        """Both outcomes weigh the same."""
        rate = np.average(self.defaulted, weights=self.weights)
        return replace(self, weights=self.weights / np.where(self.defaulted, rate, 1 - rate) / 2)


@dataclass(frozen=True)
class Sample:
    features: FeatureSet
    encoder: Encoder
    rows: Rows
    settings: ModelSettings

    @classmethod
    def of(
        cls,
        *,
        features: FeatureSet,
        columns: Columns,
        defaulted: BoolArray,
        weights: FloatArray | None,
        settings: ModelSettings,
    ) -> Self:
        defaults = int(defaulted.sum())
        if min(defaults, len(defaulted) - defaults) < MIN_PER_OUTCOME:
            raise NotIdentifiedError(
                f"A model needs at least {MIN_PER_OUTCOME} defaults and {MIN_PER_OUTCOME} good "
                f"loans to train on; there are {defaults} and {len(defaulted) - defaults}."
            )
        encoder = Encoder.fit(columns, features.modelled)
        weights = np.ones(len(defaulted)) if weights is None else weights / weights.mean()
        return cls(features, encoder, Rows(encoder.encode(columns), defaulted, weights), settings)

    @cached_property
    def signs(self) -> list[int]:
        """By column: 1 where the PD may only rise with it, −1 where it may only fall, or 0."""
        signs = {"increasing": 1, "decreasing": -1, None: 0}
        return [signs[self.features.features[name].monotone] for name in self.encoder.names]

    @cached_property
    def usual(self) -> dict[str, tuple[float, float]]:
        """Each number's range, widened by its own width, but not below 0 if it never was."""
        found = {}
        for name, column in zip(self.encoder.names, self.rows.matrix.T, strict=True):
            if name not in self.encoder.levels and len(known := column[~np.isnan(column)]):
                low, high = float(known.min()), float(known.max())
                floor = 0.0 if low >= 0 else -np.inf
                found[name] = max(2 * low - high, floor), 2 * high - low
        return found

    @cached_property
    def never_missing(self) -> list[str]:
        pairs = zip(self.encoder.names, self.rows.matrix.T, strict=True)
        return [name for name, column in pairs if not np.isnan(column).any()]

    @cached_property
    def folds(self) -> list[tuple[IntArray, IntArray]]:
        """(fitted, held-out) row numbers. A large tape needs fewer and thinner folds."""
        enough = self._enough(_ENOUGH_HELD_OUT)
        count = max(_FOLDS, len(self.rows) // enough)
        splitter = StratifiedKFold(count, shuffle=True, random_state=self.settings.seed)
        splits = splitter.split(self.rows.defaulted, self.rows.defaulted)
        return [next(splits) for _ in range(min(count, -(-enough * count // len(self.rows))))]

    def at_most(self, rows: int) -> Self:
        """A stratified part, which is larger than asked where one outcome is rare."""
        size = self._enough(rows)
        if len(self.rows) <= size + 1:
            return self
        chosen, _ = train_test_split(
            np.arange(len(self.rows)),
            train_size=size,
            stratify=self.rows.defaulted,
            random_state=self.settings.seed,
        )
        return replace(self, rows=self.rows.take(np.sort(chosen)))

    def to_fit(self, rows: IntArray | None = None) -> Rows:
        """These rows, rebalanced. Held-out rows never are, so calibration undoes the effect."""
        chosen = self.rows if rows is None else self.rows.take(rows)
        if self.settings.imbalance == "smote":
            rare = chosen.defaulted.mean() < 0.5
            few = chosen.take(np.flatnonzero(chosen.defaulted == rare))
            made, sources = synthetic_rows(
                few.matrix,
                count=len(chosen) - 2 * len(few),
                categorical=np.array(self.encoder.feature_types) == "c",
                rng=np.random.default_rng(self.settings.seed),
            )
            return chosen.joined(replace(few.take(sources), matrix=made))
        return chosen.reweighted() if self.settings.imbalance else chosen

    def held_out(self, margins: list[FloatArray]) -> HeldOut:
        """Takes the scores of the first folds' held-out rows."""
        rows = np.concatenate([outside for _, outside in self.folds[: len(margins)]])
        scores = np.concatenate(margins).astype(np.float64)
        return HeldOut(scores, self.rows.defaulted[rows], self.rows.weights[rows])

    def _enough(self, rows: int) -> int:
        rate = self.rows.defaulted.mean()
        return max(rows, int(_ENOUGH_PER_OUTCOME / min(rate, 1 - rate)))
