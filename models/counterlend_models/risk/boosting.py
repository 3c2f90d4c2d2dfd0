"""Fit a product's risk model: boosted trees, unless its settings choose the scorecard."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from counterlend_models.arrays import BoolArray, Columns, FloatArray
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.features import FeatureSet
from counterlend_models.risk.calibrating import HeldOut
from counterlend_models.risk.model import RiskModel
from counterlend_models.risk.points import fit_scorecard
from counterlend_models.risk.sample import Sample
from counterlend_models.risk.search import Search, Trial, search
from counterlend_models.risk.settings import ModelSettings
from counterlend_models.risk.trees import FoldFit, Learner

_SEARCH_ROWS = 200_000
# A scorecard is easier to defend, so the trees must cut its loss by this share to be "best".
_WORTH_TREES = 0.005
# The reduced candidate keeps the features that bring this share of the gain, and at most half.
_REDUCED_GAIN = 0.9


@dataclass(frozen=True, slots=True)
class Fit:
    model: RiskModel
    held_out: HeldOut
    trials: list[Trial] = field(default_factory=list)

    @property
    def trees(self) -> int:
        return self.model.forest.trees

    @property
    def depth(self) -> int:
        return self.model.forest.depth

    @property
    def log_loss(self) -> float:
        """Cross-validated on the training rows."""
        return float(self.held_out.losses().mean())


class Candidates:
    """The servable models of one set of training rows. Each is fitted when first asked for."""

    def __init__(self, sample: Sample, progress: Callable[[str], None]) -> None:
        self.sample, self._progress = sample, progress
        self._learner = Learner(sample)

    @cached_property
    def chosen(self) -> Fit:
        settings = self.sample.settings
        if settings.family == "scorecard":
            return self.scorecard
        trees = self.reduced if self._is_limited else self.trees
        if settings.family == "xgboost":
            return trees
        try:
            scorecard = self.scorecard
        except NotIdentifiedError:
            return trees
        return trees if trees.log_loss < scorecard.log_loss * (1 - _WORTH_TREES) else scorecard

    @cached_property
    def scorecard(self) -> Fit:
        self._progress("Fitting the scorecard")
        return Fit(*fit_scorecard(self.sample))

    @cached_property
    def trees(self) -> Fit:
        found = self._search
        self._progress(f"Fitting trees of depth {found.shape.depth}")
        return Fit(*self._learner.finish(found.shape, self._fits), found.trials)

    @cached_property
    def reduced(self) -> Fit:
        """Trees on the strongest features. A fold ranks them without its held-out rows."""
        found = self._search
        # One that is only compared makes do with the search's rows, and with one fold.
        learner = self._learner if self._is_limited else self._searcher
        fits = self._fits if self._is_limited else found.fits
        gains = np.array([learner.gains(fit) for fit in fits])
        overall, count = gains.sum(axis=0), self.sample.settings.max_features
        if not (count and self._is_limited):
            needed = np.sort(overall)[::-1].cumsum().searchsorted(_REDUCED_GAIN * overall.sum()) + 1
            count = max(1, min(int(needed), len(overall) // 2))
        *by_fold, kept = np.argsort(-np.vstack([gains, overall]), kind="stable")[:, :count].tolist()
        self._progress(f"Fitting trees on {count} of {len(overall)} features")
        refits = learner.cross_validate(found.shape, kept=by_fold)
        refitted = list(itertools.islice(refits, None if self._is_limited else 1))
        return Fit(*learner.finish(found.shape, refitted, kept), found.trials)

    @property
    def _is_limited(self) -> bool:
        return (self.sample.settings.max_features or np.inf) < len(self.sample.encoder.names)

    @cached_property
    def _searcher(self) -> Learner:
        part = self.sample if self.sample.settings.is_sized else self.sample.at_most(_SEARCH_ROWS)
        return self._learner if part is self.sample else Learner(part)

    @cached_property
    def _search(self) -> Search:
        return search(self._searcher, self._progress)

    @cached_property
    def _fits(self) -> list[FoldFit]:
        """The best shape, on the whole sample's folds."""
        if self._searcher is self._learner:
            return self._search.fits
        return list(self._learner.cross_validate(self._search.shape))


def fit_risk_model(
    *,
    features: FeatureSet,
    columns: Columns,
    defaulted: BoolArray,
    weights: FloatArray | None = None,
    settings: ModelSettings,
    progress: Callable[[str], None] = lambda _: None,
) -> Fit:
    """Choose by cross-validation, calibrate on out-of-fold scores, and refit on all rows.

    `weights` are sampling weights: the PD is calibrated to the population that they stand for.
    """
    sample = Sample.of(
        features=features, columns=columns, defaulted=defaulted, weights=weights, settings=settings
    )
    return Candidates(sample, progress).chosen
