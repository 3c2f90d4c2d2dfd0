"""Which values of a treatment the tape showed, overall and among applicants like this one."""

from functools import cached_property
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import Field

from counterlend_models.arrays import BoolArray, Columns, FloatArray, Matrix, row_count
from counterlend_models.documents import Document
from counterlend_models.encoding import Encoder
from counterlend_models.forest import Forest
from counterlend_models.wording import figure


class Peers(Document):
    """Applicants are alike when their controls predict much the same treatment.

    A small forest makes the prediction, and `edges` cut it into groups. Each group showed values
    from its `lows` to its `highs`.
    """

    booster: str | None = Field(repr=False)  # None where there is one group
    edges: list[float]
    lows: list[float]
    highs: list[float]

    @cached_property
    def _forest(self) -> Forest | None:
        return Forest(orjson.loads(self.booster)) if self.booster else None

    @cached_property
    def _table(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        return np.array(self.edges), np.array(self.lows), np.array(self.highs)

    def bounds(self, matrix: Matrix) -> tuple[FloatArray, FloatArray]:
        edges, lows, highs = self._table
        predicted = self._forest.margins(matrix) if self._forest else np.zeros(len(matrix))
        group = edges.searchsorted(predicted)
        return lows[group], highs[group]


class Support(Document):
    """A number has a range and one `Peers`. A category has levels, and `Peers` for each."""

    encoder: Encoder  # of the controls
    peers: list[Peers]
    low: float = 0.0
    high: float = 1.0
    gap: tuple[float, float] | None = None  # a wide stretch of the range that holds no loan
    levels: list[str] = []

    def holds(self, values: NDArray[Any]) -> BoolArray:
        """Whether the effect was measured at these values. It never is at a missing one."""
        if self.levels:
            return np.logical_or.reduce([values == level for level in self.levels])  # type: ignore[no-any-return]
        inside: BoolArray = (values >= self.low) & (values <= self.high)
        return inside & ((values <= self.gap[0]) | (values >= self.gap[1])) if self.gap else inside

    def among_peers(
        self, columns: Columns, before: NDArray[Any], after: NDArray[Any]
    ) -> tuple[BoolArray, BoolArray]:
        """Whether similar applicants show the present value, and whether they allow the new one.

        An applicant who is already unusual may move towards the others.
        """
        matrix = self._encode(columns)
        if not self.levels:
            low, high = self.peers[0].bounds(matrix)
            usual = (before >= low) & (before <= high)
            return usual, (after >= np.minimum(low, before)) & (after <= np.maximum(high, before))
        usual, allowed = np.zeros(len(matrix), dtype=bool), before == after
        for level, peers in zip(self.levels, self.peers, strict=True):
            shown = peers.bounds(matrix)[1] > 0
            usual |= shown & (before == level)
            allowed |= shown & (after == level)
        return usual, allowed

    def _encode(self, columns: Columns) -> Matrix:
        # A control that only rules read need not be on the tape that is being stressed.
        absent = {
            name: np.full(row_count(columns), None if name in self.encoder.levels else np.nan)
            for name in self.encoder.names
            if name not in columns
        }
        return self.encoder.encode({**columns, **absent} if absent else columns)

    @cached_property
    def description(self) -> str:
        if self.levels:
            return "the levels " + ", ".join(self.levels)
        if self.gap == (self.low, self.high):
            return f"{figure(self.low)} and {figure(self.high)}"
        span = f"{figure(self.low)} to {figure(self.high)}"
        if self.gap:
            span += f", with no loans between {figure(self.gap[0])} and {figure(self.gap[1])}"
        return span
