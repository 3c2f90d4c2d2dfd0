"""Take controls and fixed effects out of columns, by least squares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from counterlend_models.arrays import Columns, FloatArray, IntArray, is_missing, level_codes
from counterlend_models.errors import NotIdentifiedError

# The share of its length that a column must keep to count as more than rounding error.
COLLINEAR = 1e-6


def as_presence(column: NDArray[Any]) -> FloatArray:
    """A number that is NaN where the column is missing, whatever its type."""
    return np.where(is_missing(column), np.nan, 0.0) if column.dtype == object else column


@dataclass(frozen=True, slots=True)
class Partialling:
    effects: Sequence[IntArray]
    weights: FloatArray
    basis: list[FloatArray]  # orthonormal under the weights
    dropped: list[str]  # controls that the rest already determine

    @classmethod
    def of(cls, controls: Columns, weights: FloatArray, effects: Sequence[IntArray] = ()) -> Self:
        """Text controls are absorbed as fixed effects."""
        absorbed = [
            level_codes(column)[0] for column in controls.values() if column.dtype == object
        ]
        built = cls([*effects, *absorbed], weights, [], [])
        for name, column in controls.items():
            if column.dtype != object:
                left = built.residual(column)
                if built.explains(column, left):
                    built.dropped.append(name)
                else:
                    built.basis.append(left / np.sqrt(weights @ left**2))
        return built

    @property
    def rank(self) -> int:
        return 1 + len(self.basis) + sum(int(codes.max()) for codes in self.effects)

    def explains(self, column: FloatArray, residual: FloatArray) -> bool:
        return bool(np.ptp(column) == 0 or residual.std() <= COLLINEAR * column.std())

    def residual(self, column: FloatArray) -> FloatArray:
        left: FloatArray = column - self.weights @ column / self.weights.sum()
        if len(self.effects) == 1:
            [codes] = self.effects
            totals = np.maximum(np.bincount(codes, self.weights), 1e-300)
            left -= (np.bincount(codes, self.weights * left) / totals)[codes]
        elif self.effects and (unit := left.std()):
            left = unit * self._absorb(left / unit)
        for direction in self.basis:
            left -= direction * (self.weights @ (direction * left))
        return left

    def _absorb(self, column: FloatArray) -> FloatArray:
        # pyfixest takes seconds to import, and most calls never get here.
        from pyfixest.core.demean import demean

        codes = np.stack(self.effects, axis=1, dtype=np.uint64, casting="unsafe")
        left, converged = demean(column[:, None], codes, self.weights, tol=1e-10)
        if not converged:
            raise NotIdentifiedError("The fixed effects overlap too little to be told apart.")
        return np.asarray(left[:, 0])
