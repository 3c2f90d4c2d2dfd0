"""Rows of units in periods, gathered into one table of means."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from counterlend_models.arrays import BoolArray, Columns, FloatArray, IntArray
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.evaluation.inference import complete, require_variation
from counterlend_models.evaluation.results import Names, is_binary

MAX_PERIODS = 1_000
MAX_CELLS = 50_000_000


@dataclass(frozen=True, slots=True)
class Panel:
    """Each table is periods by units."""

    outcome: FloatArray  # 0 where there is no row
    rows: FloatArray
    treated: BoolArray
    adopted: IntArray  # each unit's first treated period; the number of periods if never
    periods: list[str]
    controls: dict[str, FloatArray]

    @classmethod
    def of(
        cls,
        *,
        outcome: FloatArray,
        treatment: FloatArray,
        unit: NDArray[Any],
        time: NDArray[Any],
        controls: Columns,
        names: Names,
        notes: list[str],
    ) -> Self:
        needed = {names.outcome: outcome, names.treatment: treatment, "a unit": unit}
        kept = complete(needed | {"a period": time, **controls}, notes)
        used = slice(None) if kept.all() else kept
        require_variation(outcome[used], names.outcome)
        if not is_binary(treatment[used]):
            raise NotIdentifiedError(
                f"{names.treatment} must be 1 in a unit's treated periods, and otherwise 0."
            )
        (column, units), (row, periods) = _numbered(unit[used]), _numbered(time[used])
        shape = len(periods), len(units)
        if shape[0] > MAX_PERIODS or shape[0] * shape[1] > MAX_CELLS:
            raise NotIdentifiedError(
                f"{shape[1]:,} units in {shape[0]:,} periods pass the limit of {MAX_PERIODS:,} "
                f"periods or {MAX_CELLS:,} cells. Use longer periods, such as months."
            )
        cell = row * shape[1] + column

        def total(values: FloatArray | None) -> FloatArray:
            sums = np.bincount(cell, None if values is None else values[used], shape[0] * shape[1])
            return sums.reshape(shape).astype(np.float64, copy=False)

        rows, taken = total(None), total(treatment)
        treated, divisor = taken > 0, np.maximum(rows, 1)
        if (treated & (taken < rows)).any():
            raise NotIdentifiedError(
                f"{names.treatment} differs between rows of one unit in one period. It must be 1 "
                "in all of a unit's treated periods: use finer units or periods."
            )
        adopted = _adoption(treated, rows > 0)
        means = {name: total(values) / divisor for name, values in controls.items()}
        labels = [
            f"{each:.15g}" if isinstance(each, float) else str(each) for each in periods.tolist()
        ]
        return cls(total(outcome) / divisor, rows, treated, adopted, labels, means)

    @property
    def ever_treated(self) -> BoolArray:
        ever: BoolArray = self.adopted < len(self.periods)
        return ever

    @property
    def cohorts(self) -> list[int]:
        return [
            int(each) for each in np.flatnonzero(np.bincount(self.adopted)[: len(self.periods)])
        ]

    @property
    def reverses(self) -> bool:
        """Whether any unit's treatment ends."""
        since = np.arange(len(self.periods))[:, None] >= self.adopted
        return bool((since & ~self.treated & (self.rows > 0)).any())

    def take(self, units: BoolArray) -> Self:
        return replace(
            self,
            outcome=self.outcome[:, units],
            rows=self.rows[:, units],
            treated=self.treated[:, units],
            adopted=self.adopted[units],
            controls={name: table[:, units] for name, table in self.controls.items()},
        )


@dataclass(frozen=True, slots=True)
class Fit:
    estimate: float
    std_error: float
    freedom: float


def _adoption(treated: BoolArray, seen: BoolArray) -> IntArray:
    """A unit with no row when it adopted joins a cohort that fits its gap, and founds none."""
    periods = len(treated)
    adopted = np.where(treated.any(axis=0), treated.argmax(axis=0), periods)
    units = np.flatnonzero((adopted > 0) & (adopted < periods))
    is_sure = seen[adopted[units] - 1, units]
    cohorts, unsure = np.unique(adopted[units[is_sure]]), units[~is_sure]
    if len(cohorts) and len(unsure):
        latest = cohorts[np.maximum(cohorts.searchsorted(adopted[unsure], side="right") - 1, 0)]
        period = np.arange(periods)[:, None]
        seen_between = (seen[:, unsure] & (period >= latest) & (period < adopted[unsure])).any(
            axis=0
        )
        adopted[unsure] = np.where(
            seen_between, adopted[unsure], np.minimum(latest, adopted[unsure])
        )
    return adopted


def _numbered(values: NDArray[Any]) -> tuple[IntArray, NDArray[Any]]:
    """Codes in sorted order, and the distinct values. Close whole numbers need no sorting."""
    if values.dtype.kind in "if" and np.ptp(values) <= 4 * len(values):
        offsets = values - (lowest := values.min())
        if ((whole := offsets.astype(np.int64, copy=False)) == offsets).all():
            present = np.bincount(whole) > 0
            return (present.cumsum() - 1)[whole], np.flatnonzero(present) + lowest
    distinct = np.unique(values)
    return distinct.searchsorted(values), distinct


def listed(periods: Sequence[str]) -> str:
    return (
        periods[0] if len(periods) == 1 else f"{len(periods)} dates, {periods[0]} to {periods[-1]}"
    )
