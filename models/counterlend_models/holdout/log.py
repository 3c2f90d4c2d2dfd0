"""The decision log as arrays, and which of its rows are a random sample of what."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from counterlend_models.arrays import BoolArray, DateArray, FloatArray, IntArray, level_codes
from counterlend_models.assessment import APPROVE
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.holdout.estimation import MIN_LOANS, Sample
from counterlend_models.holdout.labels import Labels

_MAX_REACH_BANDS = 50
_ROWS_PER_REACH_BAND = 100


@dataclass(frozen=True, slots=True)
class Grouping:
    """One protected attribute."""

    codes: IntArray  # an index into `levels`; −1 where not given, or erased
    levels: tuple[str, ...]

    @classmethod
    def of(cls, column: NDArray[Any]) -> Self:
        """From an object array of text and None."""
        codes, levels = level_codes(column)
        return cls(codes, tuple(levels))


@dataclass(frozen=True, kw_only=True)
class DecisionLog:
    """One row per application, at the revision that was drawn. Shadow decisions stay out."""

    decided_on: DateArray
    pd: FloatArray  # as scored then
    amount: FloatArray  # NaN where unknown
    verdict: IntArray  # the policy's, before any draw or review
    ruled: BoolArray
    probability: FloatArray  # of a draw, as logged
    drawn: BoolArray
    approved: BoolArray  # in the end, after draws, reviews and appeals
    manual: BoolArray  # whether a person or a later revision settled it, and not the policy
    applicant: IntArray  # any integer that an applicant's rows share
    labels: Labels
    groups: Mapping[str, Grouping] = field(default_factory=dict)

    def __post_init__(self) -> None:
        columns = [value for value in vars(self).values() if isinstance(value, np.ndarray)]
        columns += [self.labels.status, *(group.codes for group in self.groups.values())]
        if len({column.shape for column in columns}) > 1:
            raise ValueError("Every column of a decision log needs one entry per application.")
        for name, values in {"PD": self.pd, "draw probability": self.probability}.items():
            if not ((values >= 0) & (values <= 1)).all():
                raise ValueError(f"Every {name} in a decision log must be from 0 to 1.")

    def __len__(self) -> int:
        return len(self.pd)

    @property
    def policy_approved(self) -> BoolArray:
        approved: BoolArray = self.verdict == APPROVE
        return approved

    @property
    def overridden(self) -> BoolArray:
        """Approved by a draw. A drawn applicant whom the policy approves is not."""
        return self.drawn & ~self.policy_approved & (self.probability > 0) & ~self.ruled

    @property
    def approval_probability(self) -> FloatArray:
        """The chance of approval without a person's help."""
        return np.where(self.policy_approved, 1.0, np.where(self.ruled, 0.0, self.probability))

    @property
    def sampled(self) -> BoolArray:
        """Approved with that known chance, and not by a person's choice."""
        return self.approved & ~self.manual & (self.policy_approved | self.overridden)

    @property
    def lent(self) -> FloatArray:
        """What was funded: the amount reported, or else the amount asked for."""
        reported = self.labels.funded_amount
        return np.where(self.labels.funded, np.where(np.isnan(reported), self.amount, reported), 0)

    def require_maturity(self) -> None:
        if not len(self):
            raise NotIdentifiedError("There are no decisions yet.")
        if not self.labels.matured.any():
            due_on = self.labels.next_due_on
            when = f"The first is due on {due_on}." if due_on else ""
            cause = self.labels.awaited_reports or when
            raise NotIdentifiedError(f"No vintage is mature yet. {cause}".strip())

    def sample(self, rows: BoolArray, probability: FloatArray | None = None) -> Sample:
        """The matured applicants among `rows`, each of whom must have had a chance of approval."""
        self.require_maturity()
        chosen = np.flatnonzero(rows & self.labels.matured)
        return Sample(
            pd=self.pd[chosen],
            probability=(self.approval_probability if probability is None else probability)[chosen],
            observed=(self.sampled & self.labels.known)[chosen],
            defaulted=self.labels.defaulted[chosen],
            applicant=self.applicant[chosen],
        )

    def extended_probability(self, rows: BoolArray) -> FloatArray:
        """Approval probabilities that let the holdout speak for all of `rows` at PDs it reached.

        Repeat applications and a spent budget put many declined applicants out of reach, and no
        approved one. Dropping them would make any figure for both look too safe. So within a
        narrow band of PD, the reachable stand in for the rest. The probability stays 0 under a
        hard rule, at PDs that were never reachable, and when the holdout has too few outcomes.
        """
        rows = rows & self.labels.matured
        probability = (rows & self.policy_approved).astype(float)
        turned_down = np.flatnonzero(rows & ~self.policy_approved & ~self.ruled)
        if (self.sampled & self.labels.known)[turned_down].sum() < MIN_LOANS:
            return probability
        pd, logged = self.pd[turned_down], self.probability[turned_down]
        reachable = logged > 0
        inside = pd <= pd[reachable].max()
        bands = min(_MAX_REACH_BANDS, 1 + int(inside.sum()) // _ROWS_PER_REACH_BAND)
        band = np.quantile(pd[inside], np.arange(1, bands) / bands).searchsorted(pd, side="right")
        size = np.maximum(np.bincount(band, inside), 1)
        reach, mean = np.bincount(band, reachable) / size, np.bincount(band, logged) / size
        probability[turned_down] = np.where(reachable, logged * reach[band], mean[band] * inside)
        return probability
