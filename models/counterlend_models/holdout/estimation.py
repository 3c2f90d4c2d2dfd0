"""The doubly robust estimate of a default rate, from logged approval probabilities."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import brentq

from counterlend_models.arrays import Z_95, BoolArray, FloatArray, IntArray
from counterlend_models.errors import NotIdentifiedError

MIN_LOANS = 10
_PD_MARGIN = 1e-9
_MAX_SHIFT = 50.0


@dataclass(frozen=True, slots=True)
class Figure:
    """An estimate and its 95% interval, or the reason why there is none."""

    estimate: float | None = None
    interval: tuple[float, float] | None = None
    reason: str | None = None

    @classmethod
    def normal(
        cls, estimate: float, variance: float, low: float = -math.inf, high: float = math.inf
    ) -> Self:
        reach = Z_95 * math.sqrt(max(variance, 0))
        start, middle, end = (float(min(max(estimate + x, low), high)) for x in (-reach, 0, reach))
        return cls(middle, (start, end))

    @classmethod
    def wilson(cls, rate: float, size: float) -> Self:
        """Wilson's (1927) interval, which holds with few defaults where the normal one fails."""
        rate, pull = float(min(max(rate, 0), 1)), Z_95**2 / float(size)
        centre = (rate + pull / 2) / (1 + pull)
        reach = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
        return cls(rate, (min(max(centre - reach, 0), rate), max(min(centre + reach, 1), rate)))


def effective_size(*, rate: float, variance: float, kish: float) -> float:
    """The size of a simple random sample that is no more precise, and at most Kish's."""
    return float(min(kish, rate * (1 - rate) / variance) if variance > 0 and 0 < rate < 1 else kish)


def require_loans(loans: int) -> None:
    if loans < MIN_LOANS:
        raise NotIdentifiedError(
            f"Too few loans with a known outcome: {loans}, where {MIN_LOANS} are needed."
        )


@dataclass(frozen=True, slots=True)
class Rate:
    figure: Figure
    effective_loans: float


@dataclass(frozen=True, slots=True)
class Weighted:
    """One entry per applicant."""

    strata: list[IntArray]
    potential: FloatArray  # the weight that each would have, if observed
    weight: FloatArray  # 0 where not observed; sums to the number of applicants
    fitted: FloatArray  # the PD, shifted in log-odds to agree with the weighted outcomes
    imputed: FloatArray  # fitted + weight × (outcome − fitted); its mean is the default rate

    @property
    def expected_squares(self) -> FloatArray:
        """Each term's variance by design. A few lucky, heavy loans make the observed one small."""
        return self.fitted * (1 - self.fitted) * self.potential


@dataclass(frozen=True, slots=True, kw_only=True)
class Sample:
    """A population of applicants, of whom some were approved at random and observed."""

    pd: FloatArray
    probability: FloatArray  # of approval: 1 under the policy, the logged one under a draw
    observed: BoolArray  # approved with that probability, taken up, and labelled
    defaulted: BoolArray  # read only where observed
    applicant: IntArray | None = None

    def weigh(self) -> Weighted:
        """Augmented inverse probability weighting (Robins, Rotnitzky and Zhao, 1994).

        Weights are scaled so that observed loans also stand for offers not taken up or never
        reported on. That is done apart for sure and for random approvals, as take-up differs.
        """
        if not (self.probability > 0).all():
            raise NotIdentifiedError("Not identified: some applicants had no chance of approval.")
        require_loans(int(self.observed.sum()))
        strata = [np.flatnonzero(side) for side in (self.probability == 1, self.probability < 1)]
        if min(self.observed[rows].sum() for rows in strata) < MIN_LOANS:
            strata = [np.arange(len(self.pd))]
        potential, fitted = 1 / self.probability, np.empty(len(self.pd))
        pd = self.pd.clip(_PD_MARGIN, 1 - _PD_MARGIN)
        odds = pd / (1 - pd)
        for rows in strata:
            seen = rows[self.observed[rows]]
            potential[rows] *= len(rows) / potential[seen].sum()
            shifted = odds[rows] * _odds_ratio(odds[seen], self.defaulted[seen], potential[seen])
            fitted[rows] = shifted / (1 + shifted)
        weight = potential * self.observed
        imputed = fitted + weight * (self.defaulted - fitted)
        return Weighted(strata, potential, weight, fitted, imputed)

    def default_rate(self) -> Rate:
        """The share who would default if all were lent to.

        It is consistent however wrong the PD is. It assumes that, at a given PD, taking up the
        loan and being reported on are unrelated to default. Errors are clustered by applicant.
        """
        weighted, count = self.weigh(), len(self.pd)
        rate = float(weighted.imputed.mean())
        influence = weighted.imputed - rate
        if self.applicant is not None:
            person = np.unique(self.applicant, return_inverse=True)[1]
            influence = np.bincount(person, influence).astype(float)
        squares = float(max(np.sum(influence**2), weighted.expected_squares.sum()))
        # The second is Kish's size in expectation. It notices a rarely drawn band with no loan.
        kish = count**2 / float(max(np.sum(weighted.weight**2), weighted.potential.sum()))
        size = effective_size(rate=rate, variance=squares / count**2, kish=kish)
        return Rate(Figure.wilson(rate, size), size)


def _odds_ratio(odds: FloatArray, defaulted: BoolArray, weight: FloatArray) -> float:
    """The factor on every loan's odds at which expected and actual weighted defaults agree."""
    good = weight @ ~defaulted

    def surplus(shift: float) -> float:
        return float(weight @ (1 / (1 + odds * math.exp(shift))) - good)

    if not defaulted.any() or defaulted.all():
        return math.exp(_MAX_SHIFT if defaulted.any() else -_MAX_SHIFT)
    return math.exp(brentq(surplus, -_MAX_SHIFT, _MAX_SHIFT, xtol=1e-9))
