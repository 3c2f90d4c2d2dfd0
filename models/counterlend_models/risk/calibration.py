"""From a model's raw score to the log-odds of default."""

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from counterlend_models.arrays import LOG_ODDS_LIMIT, FloatArray, bounded
from counterlend_models.documents import Document


class Platt(Document):
    """A straight line."""

    slope: float = Field(gt=0)
    intercept: float

    def log_odds(self, margins: FloatArray) -> FloatArray:
        return bounded(self.slope * margins + self.intercept)


class Isotonic(Document):
    """A rising curve through (raw score, log-odds) knots, and level beyond the outermost."""

    knots: list[tuple[float, float]] = Field(min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        margins, log_odds = np.array(self.knots).T
        if (np.diff(margins) <= 0).any() or (np.diff(log_odds) < 0).any():
            raise ValueError("The knots must rise.")
        if np.abs(log_odds).max() > LOG_ODDS_LIMIT:
            raise ValueError("A knot gives a PD of 0 or 1.")
        return self

    @cached_property
    def _curve(self) -> FloatArray:
        return np.ascontiguousarray(np.array(self.knots).T)

    def log_odds(self, margins: FloatArray) -> FloatArray:
        return np.asarray(np.interp(margins, self._curve[0], self._curve[1]))


type Calibration = Platt | Isotonic
UNCHANGED = Platt.model_construct(slope=1.0, intercept=0.0)
