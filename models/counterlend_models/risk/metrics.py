"""How well PDs rank and how well they are calibrated.

`weights` are sampling weights: each figure then describes the population that the rows stand for.
"""

from dataclasses import dataclass

import numpy as np

from counterlend_models.arrays import BoolArray, FloatArray, IntArray
from counterlend_models.errors import NotIdentifiedError


@dataclass(frozen=True, slots=True)
class BrierSplit:
    """`brier = reliability − resolution + uncertainty + within_bands`, exactly.

    The first three are Murphy's (1973). The last is what is left when PDs differ inside a band.
    """

    brier: float
    reliability: float  # miscalibration; lower is better
    resolution: float  # how far the bands' default rates differ; higher is better
    uncertainty: float  # the score of a forecast that gives everyone the overall rate
    within_bands: float


class Ranking:
    """Defaults and good loans at each distinct score. A higher score means more risk."""

    def __init__(
        self, *, score: FloatArray, defaulted: BoolArray, weights: FloatArray | None = None
    ) -> None:
        weights = _checked_weights(score, weights)
        self._defaulted = defaulted.astype(bool)
        self._level = np.unique(score, return_inverse=True)[1]
        bad = np.bincount(self._level, weights * self._defaulted)
        good = np.bincount(self._level, weights * ~self._defaulted)
        if not (bad.any() and good.any()):
            raise NotIdentifiedError("Ranking needs both defaults and good loans.")
        self._bad_weight, self._good_weight = bad.sum(), good.sum()
        self._bad, self._good = bad / self._bad_weight, good / self._good_weight
        self._weights = weights

    @property
    def auc(self) -> float:
        """The chance that a default outscores a good loan, with ties counting half."""
        return float(np.clip(self._bad @ (self._good.cumsum() - self._good / 2), 0, 1))

    @property
    def ks(self) -> float:
        """The widest gap between the two outcomes' distributions of the score."""
        return float(min(np.abs((self._good - self._bad).cumsum()).max(), 1))

    @property
    def auc_influence(self) -> FloatArray:
        """From each loan's share of pairs won, as in DeLong, DeLong and Clarke-Pearson (1988)."""
        good_below = self._good.cumsum() - self._good / 2
        bad_above = 1 - self._bad.cumsum() + self._bad / 2
        return self._influence(bad=good_below - self.auc, good=bad_above - self.auc)

    @property
    def auc_std_error(self) -> float:
        return float(np.linalg.norm(self.auc_influence))

    @property
    def ks_std_error(self) -> float:
        """The error of the gap at the score where it is widest."""
        widest = np.abs((self._good - self._bad).cumsum()).argmax()
        below = np.arange(len(self._bad)) <= widest
        bad, good = (below - shares[below].sum() for shares in (self._bad, self._good))
        return float(np.linalg.norm(self._influence(bad=bad, good=good)))

    def _influence(self, *, bad: FloatArray, good: FloatArray) -> FloatArray:
        influence: FloatArray = self._weights * np.where(
            self._defaulted,
            bad[self._level] / self._bad_weight,
            good[self._level] / self._good_weight,
        )
        return influence


def auc(*, score: FloatArray, defaulted: BoolArray, weights: FloatArray | None = None) -> float:
    return Ranking(score=score, defaulted=defaulted, weights=weights).auc


def brier(*, pd: FloatArray, defaulted: BoolArray, weights: FloatArray | None = None) -> float:
    """The mean squared gap between PD and outcome."""
    return float(np.average((pd - defaulted) ** 2, weights=_checked_weights(pd, weights)))


def brier_split(
    *, pd: FloatArray, defaulted: BoolArray, band: IntArray, weights: FloatArray | None = None
) -> BrierSplit:
    """Split the Brier score over bands of PD. `band` numbers each row's band from 0."""
    weights = _checked_weights(pd, weights)
    weights = weights / weights.sum()
    share = np.bincount(band, weights)
    filled = share > 0
    share = share[filled]
    predicted = np.bincount(band, weights * pd)[filled] / share
    observed = np.bincount(band, weights * defaulted)[filled] / share
    overall = float(share @ observed)
    score = brier(pd=pd, defaulted=defaulted, weights=weights)
    reliability = float(share @ (predicted - observed) ** 2)
    resolution = float(share @ (observed - overall) ** 2)
    uncertainty = overall * (1 - overall)
    rest = score - (reliability - resolution + uncertainty)
    return BrierSplit(score, reliability, resolution, uncertainty, rest)


def _checked_weights(values: FloatArray, weights: FloatArray | None) -> FloatArray:
    weights = np.ones(len(values)) if weights is None else weights
    if not (np.isfinite(values).all() and np.isfinite(weights).all() and (weights >= 0).all()):
        raise NotIdentifiedError("Scores and weights must be finite, and no weight negative.")
    if not weights.any():
        raise NotIdentifiedError("There are no loans to measure.")
    return weights
