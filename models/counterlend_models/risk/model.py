"""A trained risk model, as data."""

from functools import cached_property
from typing import Literal

import numpy as np
import orjson
from pydantic import Field

from counterlend_models.arrays import BoolArray, Columns, FloatArray, Matrix, expit
from counterlend_models.documents import Document
from counterlend_models.encoding import Encoder
from counterlend_models.forest import Forest

# Keeps every PD strictly between 0 and 1 in double precision, so its logit is finite.
_LOG_ODDS_LIMIT = 30.0


class Platt(Document):
    """A straight line from the raw score to the log-odds of default."""

    slope: float = Field(gt=0)
    intercept: float

    def log_odds(self, margins: FloatArray) -> FloatArray:
        line = self.slope * margins + self.intercept
        return np.minimum(np.maximum(line, -_LOG_ODDS_LIMIT), _LOG_ODDS_LIMIT)


class RiskModel(Document):
    family: Literal["xgboost"] = "xgboost"
    encoder: Encoder
    booster: str = Field(repr=False)  # XGBoost's own JSON
    calibration: Platt
    # Features that had a value in every training row, so a missing one is a guess.
    never_missing: list[str] = []

    @cached_property
    def forest(self) -> Forest:
        return Forest(orjson.loads(self.booster))

    @cached_property
    def is_category(self) -> BoolArray:
        return np.array([name in self.encoder.levels for name in self.encoder.names])

    @cached_property
    def is_never_missing(self) -> BoolArray:
        return np.isin(self.encoder.names, self.never_missing)

    def log_odds(self, matrix: Matrix) -> FloatArray:
        return self.calibration.log_odds(self.forest.margins(matrix))

    def pd(self, columns: Columns) -> FloatArray:
        """Calibrated PDs. `columns` must hold the formulas' values too."""
        return expit(self.log_odds(self.encoder.encode(columns)))
