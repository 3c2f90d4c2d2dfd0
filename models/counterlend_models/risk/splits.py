"""Which rows are kept back to validate a model."""

import numpy as np
from sklearn.model_selection import train_test_split

from counterlend_models.arrays import BoolArray, DateArray, rarer_count
from counterlend_models.errors import NotIdentifiedError

TEST_SHARE = 0.2
_MIN_PER_OUTCOME = 5


def unseen_rows(*, defaulted: BoolArray, dates: DateArray | None, seed: int) -> BoolArray:
    """The latest fifth of the loans where they have dates, and otherwise a random fifth."""
    unseen = np.zeros(len(defaulted), dtype=bool)
    if dates is not None:
        # Whole days, so that no day is on both sides; the boundary nearest to a fifth.
        days, counts = np.unique(dates, return_counts=True)
        later_share = 1 - (np.cumsum(counts) - counts) / len(dates)
        if len(days) > 1:
            unseen = dates >= days[1 + np.abs(later_share[1:] - TEST_SHARE).argmin()]
    elif rarer_count(defaulted) >= _MIN_PER_OUTCOME:
        _, rows = train_test_split(
            np.arange(len(unseen)), test_size=TEST_SHARE, stratify=defaulted, random_state=seed
        )
        unseen[rows] = True
    if rarer_count(defaulted[unseen]) < _MIN_PER_OUTCOME:
        which = "a fifth of the loans" if dates is None else "the latest loans, by outcome.date"
        raise NotIdentifiedError(
            f"Validation keeps back {which}, and needs {_MIN_PER_OUTCOME} defaults and "
            f"{_MIN_PER_OUTCOME} good loans among them. In all there are {defaulted.sum():,} "
            f"defaults and {(~defaulted).sum():,} good loans."
        )
    return unseen
