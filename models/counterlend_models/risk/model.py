"""A trained risk model, as data."""

import itertools
from functools import cached_property
from typing import Literal, Self

import numpy as np
import orjson
from pydantic import Field, model_validator

from counterlend_models import kernels
from counterlend_models.arrays import BoolArray, Columns, FloatArray, Matrix, expit
from counterlend_models.documents import Document
from counterlend_models.encoding import RARE, Encoder
from counterlend_models.forest import Forest
from counterlend_models.risk.calibration import Calibration
from counterlend_models.risk.scorecard import Scorecard
from counterlend_models.wording import plural


class RiskModel(Document):
    family: Literal["xgboost", "scorecard", "score table"] = "xgboost"
    encoder: Encoder
    booster: str = Field(default="", repr=False)  # XGBoost's own JSON
    scorecard: Scorecard | None = None  # a score table is a scorecard of one characteristic
    calibration: Calibration
    # Features that had a value in every training row, so a missing one is a guess.
    never_missing: list[str] = []
    # By number, the lowest and highest values that are not far outside those of training.
    usual: dict[str, tuple[float, float]] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not bool(self.booster) == (self.scorecard is None) == (self.family == "xgboost"):
            raise ValueError("An XGBoost model has a booster, and any other a scorecard.")
        return self

    @cached_property
    def forest(self) -> Forest:
        if self.scorecard:
            return Forest(self.scorecard.as_trees(len(self.encoder.names)))
        return Forest(orjson.loads(self.booster))

    @cached_property
    def used(self) -> list[str]:
        """The features that can move the score."""
        return list(itertools.compress(self.encoder.names, self.forest.used))

    @property
    def description(self) -> str:
        features = f"{len(self.used)} {plural(len(self.used), 'feature')}"
        return {
            "xgboost": f"{self.forest.trees} trees of depth {self.forest.depth} on {features}",
            "scorecard": f"a scorecard of {features}",
            "score table": f"a table from {self.encoder.names[0]} to a PD",
        }[self.family]

    @cached_property
    def never_a_reason(self) -> FloatArray:
        """Added to contributions, it ranks last the features that the model ignores."""
        return np.where(self.forest.used, 0.0, -np.inf)

    @cached_property
    def is_category(self) -> BoolArray:
        return np.array([name in self.encoder.levels for name in self.encoder.names])

    @cached_property
    def is_never_missing(self) -> BoolArray:
        return np.isin(self.encoder.names, self.never_missing)

    def unfamiliar(self, matrix: Matrix) -> BoolArray:
        """The values that training showed the model little or nothing of."""
        return kernels.outside(matrix, self._familiar, self.is_never_missing)

    @cached_property
    def _familiar(self) -> FloatArray:
        known = dict.fromkeys(self.encoder.levels, (RARE + 1.0, np.inf)) | self.usual
        return np.array([known.get(name, (-np.inf, np.inf)) for name in self.encoder.names])

    def log_odds(self, matrix: Matrix) -> FloatArray:
        return self.calibration.log_odds(self.forest.margins(matrix))

    def pd(self, columns: Columns) -> FloatArray:
        """Calibrated PDs. `columns` must hold the formulas' values too."""
        return expit(self.log_odds(self.encoder.encode(columns)))
