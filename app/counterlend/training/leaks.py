"""Signs, in the data, that a column was written after the outcome was known."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from counterlend_models.arrays import BoolArray, IntArray, is_missing
from counterlend_models.risk.metrics import auc

# With fewer loans of either kind, chance alone can separate them.
MIN_PER_OUTCOME = 10
MAX_ROWS = 100_000
_BINS = 32


def sample_rows(outcome: BoolArray) -> IntArray:
    """At most MAX_ROWS of each outcome, evenly spaced. An AUC does not depend on the mix."""
    kinds = np.flatnonzero(outcome), np.flatnonzero(~outcome)
    return np.sort(np.concatenate([rows[:: len(rows) // MAX_ROWS + 1] for rows in kinds]))


def _groups(values: NDArray[Any]) -> IntArray:
    """A code for each distinct value, in order; 0 for missing."""
    series = (
        pl.Series(values.tolist(), dtype=pl.String)
        if values.dtype == object
        else pl.Series(values, nan_to_null=True)
    )
    return series.rank("dense").fill_null(0).cast(pl.Int64).to_numpy()


def lone_auc(values: NDArray[Any], outcome: BoolArray) -> float:
    """How well this column alone ranks the outcome, in order or by its bins on unseen rows."""
    if min(outcome.sum(), (~outcome).sum()) < MIN_PER_OUTCOME:
        return 0.5
    groups, in_order = _groups(values), 0.5
    if values.dtype != object:
        in_order = 0.5 + abs(auc(score=groups.astype(float), defaulted=outcome) - 0.5)
        if groups.max() > _BINS:
            edges = np.quantile(groups[groups > 0], np.linspace(0, 1, _BINS, endpoint=False))
            groups = np.searchsorted(edges, groups, side="right")
    half = np.empty(len(outcome), dtype=bool)
    half[np.argsort(outcome, kind="stable")] = np.arange(len(outcome)) % 2 == 0
    rates, size = np.empty(len(outcome)), int(groups.max()) + 1
    for seen in (half, ~half):
        bad = np.bincount(groups[seen], outcome[seen], size) + outcome.mean()
        rates[~seen] = (bad / (np.bincount(groups[seen], minlength=size) + 1))[groups[~seen]]
    return max(in_order, auc(score=rates, defaulted=outcome))


def settles_outcome(values: NDArray[Any], outcome: BoolArray) -> bool:
    """Whether one value, or lacking it, makes the outcome certain for a large share of loans.

    Recoveries are above zero only after a default, and an "ended early" flag is never set on one.
    A real risk factor, however strong, leaves exceptions.
    """
    groups = _groups(values)
    counts = np.bincount(groups)
    marks = [groups == group for group in np.argsort(-counts, kind="stable")[:3]]
    for rows in (*marks, ~marks[0], ~is_missing(values)):
        for side in (outcome, ~outcome):
            inside = int((rows & side).sum())
            expected_exceptions = rows.sum() * (1 - side.mean())
            exceptions = int(rows.sum()) - inside
            if inside >= 0.2 * side.sum() and exceptions < 0.02 * (expected_exceptions - 25):
                return True
    return False
