"""Difference-in-differences around one move of the approval cut-off."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from counterlend.evaluation.book import Book
from counterlend_models.arrays import BoolArray, FloatArray, IntArray
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.evaluation.did import estimate_did
from counterlend_models.evaluation.results import Evaluation, Names

PERIOD_DAYS = 30
_SLICES = 12
_PERIODS_EACH_WAY = 12


@dataclass(frozen=True, slots=True)
class Change:
    """One move of the approval cut-off, and the matured applications before and after it."""

    book: Book
    era: int
    rows: BoolArray
    moved: BoolArray  # with a PD between the two cut-offs

    @classmethod
    def of(cls, book: Book, era: int) -> Self:
        low, high = sorted(each.policy.approve_below for each in book.eras[era - 1 : era + 1])
        rows = book.scored & ((book.era == era) | (book.era == era - 1))
        return cls(book, era, rows, rows & (book.log.pd >= low) & (book.log.pd < high))

    @property
    def after(self) -> BoolArray:
        after: BoolArray = self.book.era == self.era
        return after

    @property
    def defaults(self) -> FloatArray:
        """Each applicant's default, with the controls' put on the scale of those who were moved.

        The economy moves everyone's log-odds, and so a default rate in step with p(1 − p). Safer
        controls would otherwise show too little of a downturn. Logged PDs add no noise to this.
        """
        book = self.book
        if not self.moved.any() or not (controls := self._slices() >= _SLICES).any():
            return book.bad
        slope = book.log.pd * (1 - book.log.pd)
        return book.bad * np.where(controls, slope[self.moved].mean() / slope[controls].mean(), 1)

    def effect_on(self, outcome: FloatArray, method: Any = None) -> Evaluation:
        """Slices of PD are the units. The nearest that kept the old decision are the controls."""
        book, after = self.book, self.after
        for side, when in (after, "after"), (~after, "before"):
            if not (self.moved & side).any():
                raise NotIdentifiedError(
                    f"No application between the two cut-offs has matured from {when} the change."
                )
        days = (
            (book.log.decided_on - np.datetime64(book.eras[self.era].began_on))
            .astype("m8[D]")
            .astype(np.int64)
        )
        period = np.where(after, days // PERIOD_DAYS, np.minimum(days // PERIOD_DAYS, -1))
        unit = self._slices()
        rows = (unit >= 0) & (period >= -_PERIODS_EACH_WAY) & (period < _PERIODS_EACH_WAY)
        shared = np.intersect1d(book.model_version[rows & after], book.model_version[rows & ~after])
        if not shared.size:
            raise NotIdentifiedError(
                "The model changed with the cut-off, so one PD does not mean the same applicants "
                "before and after."
            )
        rescored = rows & ~np.isin(book.model_version, shared)
        rows &= ~rescored
        result = estimate_did(
            outcome=outcome[rows],
            treatment=(self.moved & after)[rows].astype(float),
            unit=unit[rows],
            time=period[rows],
            method=method,
            names=Names("defaults per applicant", "the new cut-off"),
        )
        variation = (
            f"Compares the change around {book.eras[self.era].began_on} among applicants between "
            "the two cut-offs with the change among those at nearby PDs, who kept the old "
            f"decision. Units are slices of PD, and periods are {PERIOD_DAYS} days."
        )
        left_out = f"Left out {rescored.sum():,} applications that another model scored."
        notes = [left_out, *result.notes] if rescored.any() else result.notes
        assumption = (
            "Without the new cut-off, the log-odds of default would have moved alike in both, and "
            "nobody acted on it in advance. The controls' defaults are scaled to match."
        )
        return replace(result, variation=variation, assumption=assumption, notes=notes)

    def _slices(self) -> IntArray:
        pd, eras = self.book.log.pd, self.book.eras[self.era - 1 : self.era + 1]
        first, last = sorted(era.policy.decline_from for era in eras)
        # Where the other cut-off moved as well, decisions changed too.
        others = self.rows & ~self.moved & ~((pd >= first) & (pd < last))
        middle, size, unit = pd[self.moved].mean(), int(self.moved.sum()), np.full(len(pd), -1)
        # A downturn raises defaults only where there are loans, so only applicants who are still
        # treated as the moved ones were can show what would have become of them.
        loosened = eras[1].policy.approve_below > eras[0].policy.approve_below
        others &= pd > middle if loosened else pd < middle
        for number, part in enumerate((self.moved, others)):
            rows = np.flatnonzero(part)
            if len(nearest := rows[np.argsort(np.abs(pd[rows] - middle), kind="stable")[:size]]):
                edges = np.quantile(pd[nearest], np.arange(1, _SLICES) / _SLICES)
                unit[nearest] = number * _SLICES + edges.searchsorted(pd[nearest])
        return unit
