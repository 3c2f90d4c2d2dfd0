"""What a bundle remembers of its training tape, and which differences from it are not selection.

A tape holds approved loans, and the service sees everyone who applies, so the two differ at a
healthy lender. But approval only removes applicants: if a share `s` was approved, every bin holds
at least `s` times as much of the applicants as it does of the tape.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import bdtr

from counterlend_models.arrays import IntArray
from counterlend_models.bundle import Bundle
from counterlend_models.monitors.psi import Histogram
from counterlend_models.risk.findings import Slice

# The shares of applicants, safest first, whom a tape's lender may have approved.
APPROVED_SHARES = (1.0, 0.8, 0.6, 0.4)


@dataclass(frozen=True, slots=True)
class Tape:
    rows: int
    histograms: dict[str | None, Histogram]  # of the most important features; None is the score
    # By kind and feature, at most how many of the tape's rows had such a value.
    faults: dict[tuple[str, str], int]

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        findings, model = bundle.findings, bundle.model
        if findings is None:
            return cls(0, {}, {})

        def histogram(bins: list[Slice], is_category: bool = False) -> Histogram:
            counts = [(one.label, one.loans) for one in bins]
            return Histogram.labelled(counts, is_category=is_category)

        rows, faults = findings.surveyed, {}
        histograms: dict[str | None, Histogram] = {}
        if findings.score_bands:
            histograms[None] = histogram(findings.score_bands)
        for profile in findings.features:
            name, levels = profile.name, model.encoder.levels.get(profile.name)
            faults["missing", name] = missing = round(profile.missing * rows)
            if profile.bins:
                histograms[name] = histogram(profile.bins, levels is not None)
            if levels is None:
                faults["out_of_range", name] = 0
            elif profile.bins:
                familiar = sum(one.loans for one in profile.bins if one.label in levels)
                faults["unseen", name] = max(rows - missing - familiar, 0)
        return cls(rows, histograms, faults)


def starved_share(*, tape: IntArray, current: IntArray, approved: float, level: float) -> float:
    """The share of the tape in bins that hold too few applicants for any selection to explain.

    Given a bin's total over both samples, its count of applicants is binomial at the bound.
    """
    if not tape.sum():
        return 0.0
    at_bound = approved * current.sum() / (approved * current.sum() + tape.sum())
    p_values = bdtr(current, current + tape, at_bound)
    return float(tape[p_values < level / np.count_nonzero(tape)].sum() / tape.sum())
