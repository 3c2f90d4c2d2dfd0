"""From moves in log-odds to changed PDs.

A risk model shrinks a yes or no, or a category, towards no effect. So it understates the risk at
one level and overstates it at another, and a change in PD that started there would be biased. The
change is measured from a start that is calibrated within the level, and then added to the PD.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from counterlend_models.arrays import FloatArray, bounded, expit
from counterlend_models.causal.effects import Effects
from counterlend_models.causal.interventions import Moves

# Under log 2, so that the bounds in `pd` never reverse a change.
_MAX_OFFSET = 0.6


@dataclass(frozen=True, slots=True)
class Projection:
    """One entry per applicant."""

    log_odds: FloatArray  # after the change, from the calibrated start
    gradients: FloatArray  # of those log-odds, as `Effects.margins_of_error` takes them
    gap: FloatArray | None  # the risk model's PD less the start's; None where all are the same

    @classmethod
    def of(cls, effects: Effects, moves: Moves, log_odds: FloatArray) -> Self:
        shift = moves.gradients @ effects.theta
        if not np.count_nonzero(moves.starts):
            return cls(log_odds + shift, moves.gradients, None)
        start = log_odds + (moves.starts @ effects.offsets).clip(-_MAX_OFFSET, _MAX_OFFSET)
        before, after = _bounded_pd(start), _bounded_pd(start + shift)
        # An error in the start moves both ends, so only what differs between them counts.
        net = 1 - before * (1 - before) / (after * (1 - after))
        gradients = np.hstack([moves.gradients, moves.starts * net[:, None]])
        return cls(start + shift, gradients, _bounded_pd(log_odds) - before)

    def pd(self, beyond: FloatArray | float = 0.0) -> FloatArray:
        """The changed PDs, with `beyond` added to the move in log-odds."""
        after = _bounded_pd(self.log_odds + beyond)
        return after if self.gap is None else (after + self.gap).clip(after / 2, (1 + after) / 2)

    @property
    def slope(self) -> FloatArray:
        """Of the changed PD, in its log-odds."""
        after = _bounded_pd(self.log_odds)
        return after * (1 - after)


def _bounded_pd(log_odds: FloatArray) -> FloatArray:
    return expit(bounded(log_odds))
