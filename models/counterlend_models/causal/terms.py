"""The pieces from which an effect is built.

The log-odds of default are r(controls) + Σ θ_k · curve_k(treatment) · modifier_k(controls).
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from counterlend_models.arrays import Columns, FloatArray, is_missing
from counterlend_models.documents import Document


class Curve(Document):
    """t; min(t, at); max(t − at, 0); log(t − at); or 1 where t is the level."""

    kind: Literal["line", "capped", "hinge", "log", "level"]
    at: float = 0.0
    level: str | None = None

    def of(self, values: NDArray[Any]) -> FloatArray:
        result: FloatArray
        if self.kind == "line":
            result = values
        elif self.kind == "capped":
            result = np.minimum(values, self.at)
        elif self.kind == "hinge":
            result = np.maximum(values - self.at, 0.0)
        elif self.kind == "log":
            result = np.log(values - self.at)
        else:
            result = (values == self.level).astype(np.float64)
        return result


class Modifier(Document):
    """1 where a control is above `low`, is the level or is missing; or a ramp from −½ to ½."""

    feature: str
    kind: Literal["above", "level", "missing", "ramp"]
    low: float = 0.0
    high: float = 0.0
    level: str | None = None

    def of(self, columns: Columns) -> FloatArray:
        values = columns[self.feature]
        if self.kind == "ramp":
            inside = np.minimum(np.maximum(values, self.low), self.high)
            return np.where(np.isnan(values), 0, (inside - self.low) / (self.high - self.low) - 0.5)
        if self.kind == "missing":
            return is_missing(values).astype(np.float64)
        holds: NDArray[Any] = values > self.low if self.kind == "above" else values == self.level
        return holds.astype(np.float64)


class Term(Document):
    curve: Curve
    modifier: Modifier | None = None

    def scale(self, values: FloatArray, columns: Columns) -> FloatArray:
        """Apply the modifier to values of the curve."""
        return values * self.modifier.of(columns) if self.modifier else values


def differences(
    terms: Sequence[Term], columns: Columns, before: NDArray[Any], after: NDArray[Any]
) -> FloatArray:
    """Applicants by terms. Times θ, it is the move in each applicant's log-odds."""
    result = np.empty((len(before), len(terms)))
    for index, term in enumerate(terms):
        result[:, index] = term.scale(term.curve.of(after) - term.curve.of(before), columns)
    return result
