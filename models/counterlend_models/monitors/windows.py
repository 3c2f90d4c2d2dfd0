"""Which applications and which vintages the drift report compares."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from counterlend_models.arrays import BoolArray, Columns, FloatArray, IntArray
from counterlend_models.assessment import APPROVE, assess
from counterlend_models.holdout.log import DecisionLog
from counterlend_models.monitors.drift_results import Window
from counterlend_models.product import Product
from counterlend_models.risk.model import RiskModel

DAYS, REFERENCE_DAYS, VINTAGES = 30, 90, 6
MIN_CURRENT, MIN_REFERENCE = 30, 100


@dataclass(frozen=True, slots=True, kw_only=True)
class Applicants:
    """One row for each applicant of a window, as the live model sees them."""

    window: Window
    columns: Columns  # with the formulas' values
    score: FloatArray  # NaN where a release of the time did not ask for one of the model's inputs
    approval_rate: float  # by the live policy
    # For a feature that some release did not have, the rows that were asked for it.
    asked: Mapping[str, BoolArray] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        product: Product,
        model: RiskModel,
        supplied: Columns,
        days: tuple[dt.date, dt.date],
        asked: Mapping[str, BoolArray] | None = None,
    ) -> Self:
        features, assessed, given = (
            product.feature_set,
            assess(product, model, supplied),
            asked or {},
        )
        count = len(assessed.pd)

        def having(names: list[str]) -> BoolArray:
            masks = [given[name] for name in features.with_inputs(names) & given.keys()]
            return np.logical_and.reduce([np.ones(count, dtype=bool), *masks])  # type: ignore[no-any-return]

        scored = having(features.modelled)
        return cls(
            window=Window(*days, count),
            columns=assessed.columns,
            score=np.where(scored, assessed.score, np.nan),
            approval_rate=float((assessed.verdict[scored] == APPROVE).mean())
            if scored.any()
            else 1.0,
            asked={name: having([name]) for name in product.features} if given else {},
        )

    def values(self, name: str | None, safest: float = 1.0) -> NDArray[Any]:
        """A feature's, or with None the score's, among this share with the best scores."""
        scored = ~np.isnan(self.score)
        rows = scored if name is None else self.asked.get(name, np.ones(len(scored), dtype=bool))
        if safest < 1 and scored.any():
            rows = rows & (self.score >= np.quantile(self.score[scored], 1 - safest))
        return (self.score if name is None else self.columns[name])[rows]


@dataclass(frozen=True, slots=True)
class Vintages:
    """The latest mature vintages, and up to twice as many before them, as rows of the log."""

    current: BoolArray
    reference: BoolArray

    @classmethod
    def of(cls, log: DecisionLog, scored: BoolArray, count: int = VINTAGES) -> Self:
        matured, month = log.labels.matured & scored, log.decided_on.astype("M8[M]")
        months = np.unique(month[matured])
        count = min(count, max(len(months) // 2, 1))
        recent, earlier = months[-count:], months[-3 * count : -count]
        return cls(matured & np.isin(month, recent), matured & np.isin(month, earlier))


def window_of(log: DecisionLog, rows: BoolArray) -> Window | None:
    days = log.decided_on[rows]
    return Window(days.min().item(), days.max().item(), len(days)) if len(days) else None


def one_each(log: DecisionLog, rows: BoolArray, times: IntArray | None = None) -> IntArray:
    """Each applicant's first among these rows. One person's loans tend to share a fate.

    The log is in order of days. `times` order the applications within one.
    """
    chosen = np.flatnonzero(rows)
    if times is not None:
        chosen = chosen[np.lexsort((times[chosen], log.decided_on[chosen]))]
    return np.sort(chosen[np.unique(log.applicant[chosen], return_index=True)[1]])
