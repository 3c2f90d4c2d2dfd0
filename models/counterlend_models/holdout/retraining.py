"""Which logged loans a new model trains on, and how much each counts."""

from dataclasses import dataclass

import numpy as np

from counterlend_models.arrays import BoolArray, FloatArray, IntArray, effective_count
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.holdout.log import DecisionLog


@dataclass(frozen=True, slots=True)
class TrainingRows:
    """`defaulted` and `weights` hold the log's `rows` in order, and then any tape's rows."""

    rows: IntArray
    defaulted: BoolArray
    weights: FloatArray
    holdout_loans: int
    effective_rows: float  # Kish's


def training_rows(
    log: DecisionLog, *, usable: BoolArray | None = None, tape_defaulted: BoolArray | None = None
) -> TrainingRows:
    """Matured loans with a known outcome, each weighted by one over its chance of approval.

    As in the reports, holdout loans also stand for those at the same PD who could not be drawn.
    Too few of them to do so are left out, as each would speak for thousands.

    Manual approvals are left out: the underwriter saw something that the features lack, and the
    holdout already stands for those applicants. `usable` is False where features were erased.
    A tape's loans count once each, as their chances of approval were never logged.
    """
    log.require_maturity()
    probability = log.extended_probability(log.labels.matured)
    chosen = log.sampled & log.labels.known & (probability > 0)
    rows = np.flatnonzero(chosen if usable is None else chosen & usable)
    if not len(rows):
        raise NotIdentifiedError("No loan in a mature vintage has a known outcome to train on.")
    tape = np.zeros(0, dtype=bool) if tape_defaulted is None else tape_defaulted
    weights = np.concatenate([1 / probability[rows], np.ones(len(tape))])
    return TrainingRows(
        rows=rows,
        defaulted=np.concatenate([log.labels.defaulted[rows], tape]),
        weights=weights,
        holdout_loans=int(log.overridden[rows].sum()),
        effective_rows=effective_count(weights),
    )
