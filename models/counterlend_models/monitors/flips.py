"""Inputs that a caller sends the wrong way round, found before any outcome is known."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr
from scipy.stats import rankdata

from counterlend_models.arrays import FloatArray
from counterlend_models.bundle import Bundle
from counterlend_models.monitors.psi import Histogram, psi
from counterlend_models.monitors.significance import threshold
from counterlend_models.monitors.windows import MIN_CURRENT, Applicants

_MIN_PAIR, _MIN_TIE = 0.1, 0.25
_MIN_PSI, _MIRROR_GAIN = 0.25, 5
_MIN_NEGATED = 0.02


@dataclass(frozen=True, slots=True)
class Ties:
    """Rank correlations among the supplied numbers, in the reference and now.

    An input that is symmetric about 0 looks the same when negated, but its ties reverse.
    """

    names: list[str]
    before: FloatArray
    now: FloatArray
    rows: FloatArray  # that have each input now

    @classmethod
    def of(cls, bundle: Bundle, current: Applicants, reference: Applicants | None) -> Self:
        supplied = bundle.product.feature_set.supplied
        names = [name for name in supplied if current.columns[name].dtype != object]
        if reference is not None:
            before = _correlations(reference, names)
        else:
            kept = bundle.findings.correlated if bundle.findings else []
            table = np.array(bundle.findings.correlations if bundle.findings else [], dtype=float)
            names = [name for name in names if name in kept]
            places = np.array([kept.index(name) for name in names], dtype=int)
            before = np.nan_to_num(table.reshape(len(kept), len(kept))[np.ix_(places, places)])
        rows = np.array([np.isfinite(current.columns[name]).sum() for name in names], dtype=float)
        return cls(names, before, _correlations(current, names), rows)

    def holds(self, name: str) -> bool:
        """Whether this input had a clear tie to the others, and keeps its direction."""
        if name not in self.names:
            return False
        before, now = (side[self.names.index(name)] for side in self._strengths(self.now))
        return bool(before >= _MIN_TIE and now >= before / 2)

    def reversed(self, suspects: set[str]) -> dict[str, str]:
        """The fewest inputs whose negation restores the ties, each with its evidence.

        One flip reverses its partners' ties too. So a suspect goes first, and then the input with
        the most to restore.
        """
        found, table = dict[str, str](), self.now.copy()
        for _ in self.names:
            before, now = self._strengths(table)
            significant = ndtr(now * np.sqrt(self.rows)) < threshold("flips", len(self.names))
            flipped = significant & (before >= _MIN_TIE) & (now <= -before / 2)
            gain = -(self._weights * table).sum(axis=1)
            places = [at for at in np.flatnonzero(flipped) if self.names[at] not in found]
            if not places:
                break
            at = max(places, key=lambda at: (self.names[at] in suspects, gain[at]))
            partner = np.abs(self._weights[at]).argmax()
            found[self.names[at]] = (
                f"its correlation with {self.names[partner]} has gone from "
                f"{self.before[at, partner]:+.2f} to {self.now[at, partner]:+.2f}"
            )
            table[at] *= -1
            table[:, at] *= -1
        return found

    @property
    def _weights(self) -> FloatArray:
        others = ~np.eye(len(self.names), dtype=bool)
        return np.where(others & (np.abs(self.before) >= _MIN_PAIR), self.before, 0)

    def _strengths(self, table: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each input's correlation with an index of the others, weighted by the earlier ties."""
        weights = self._weights
        before, now = (
            (weights * each).sum(axis=1)
            / np.sqrt(np.maximum((weights @ each * weights).sum(axis=1), 1e-12))
            for each in (self.before, table)
        )
        return before, now


def _correlations(applicants: Applicants, names: list[str]) -> FloatArray:
    """A missing value takes the middle rank, and a constant is tied to nothing."""
    ranks = np.zeros((len(names), len(applicants.score)))
    for row, name in zip(ranks, names, strict=True):
        values = applicants.columns[name]
        if (known := np.isfinite(values)).sum() >= MIN_CURRENT:
            row[known] = rankdata(values[known]) - (known.sum() + 1) / 2
            row /= np.linalg.norm(row) or 1.0
    return ranks @ ranks.T


def mirrored(values: FloatArray, histogram: Histogram) -> str | None:
    """The evidence, if negating these values, or taking them from 1, restores the reference."""

    def distance(sample: FloatArray) -> float:
        return psi(reference=histogram.counts, current=histogram.count(sample))

    as_sent = distance(values)
    for mirror, words in (-values, "negated"), (1 - values, "taken from 1"):
        if as_sent >= max(_MIN_PSI, _MIRROR_GAIN * (restored := distance(mirror))):
            return f"its PSI of {as_sent:.2f} falls to {restored:.2f} when its values are {words}"
    return None


def negated(values: FloatArray, usual: tuple[float, float]) -> str | None:
    """The evidence, if the values far out of range are ordinary ones with the other sign.

    This sees a flip in a few days' traffic, or in one caller's. A code such as −1 is not one.
    """
    low, high = usual
    outside = values[(values < low) | (values > high)]
    if len(outside) < max(_MIN_NEGATED * len(values), 1):
        return None
    is_code = np.unique(outside, return_counts=True)[1].max() > 0.8 * len(outside)
    if is_code or ((-outside >= low) & (-outside <= high)).mean() < 0.9:
        return None
    return f"{len(outside) / len(values):.0%} of its values are in range only when negated"
