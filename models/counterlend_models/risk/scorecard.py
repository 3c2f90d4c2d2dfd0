"""A points table, as data. It is served as trees, one for each characteristic."""

import itertools
import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from counterlend_models.arrays import LARGEST, FloatArray, IntArray, Matrix
from counterlend_models.documents import Document

# The score is 600 at odds of 50 to 1 against default, and 20 points more for twice the odds.
POINTS_PER_LOG_ODDS = 20 / math.log(2)
SCORE_AT_EVEN_ODDS = 600 - POINTS_PER_LOG_ODDS * math.log(50)


class Bins(Document):
    """Which bin each encoded value of one feature falls in. Missing values take the last bin."""

    # Each edge starts a range. A category's codes are ranges too, so several may share a bin.
    edges: list[float]
    bin_of_range: list[int]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.bin_of_range) != len(self.edges) + 1 or min(self.bin_of_range) < 0:
            raise ValueError("Every range needs a bin.")
        if (np.diff(np.array(self.edges, dtype=np.float32)) <= 0).any():
            raise ValueError("The edges must rise.")
        return self

    @property
    def missing(self) -> int:
        return max(self.bin_of_range) + 1

    def ranges(self, values: NDArray[np.float32]) -> IntArray:
        """Missing values come after the last range."""
        found = np.array(self.edges, dtype=np.float32).searchsorted(values, side="right")
        return np.where(np.isnan(values), len(self.bin_of_range), found)

    def place(self, values: NDArray[np.float32]) -> IntArray:
        return np.array([*self.bin_of_range, self.missing])[self.ranges(values)]


class Characteristic(Document):
    column: int = Field(ge=0)  # of the encoded matrix
    bins: Bins
    # By bin. Reasons are measured from the average over `loans`.
    points: list[float]
    loans: list[float]
    defaults: list[float] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not len(self.points) == len(self.loans) == self.bins.missing + 1:
            raise ValueError("Every bin needs its points and its count of loans.")
        return self

    def as_tree(self) -> dict[str, list[Any]]:
        """A root that parts missing values from the rest, over a balanced search of the edges."""
        order = [*self.bins.bin_of_range, self.bins.missing]
        covers = [self.loans[index] / order.count(index) for index in order]
        before = [0.0, *itertools.accumulate(covers)]
        last = len(order) - 1
        spans, lefts, conditions = [(0, last + 1), (last, last + 1), (0, last)], [1], [-LARGEST]
        for start, end in itertools.islice(spans, 1, None):
            if end - start == 1:
                lefts.append(-1)
                conditions.append(-self.points[order[start]] / POINTS_PER_LOG_ODDS)
            else:
                middle = (start + end) // 2
                lefts.append(len(spans))
                conditions.append(self.bins.edges[middle - 1])
                spans += (start, middle), (middle, end)
        return {
            "left_children": lefts,
            "right_children": [left + (left > 0) for left in lefts],
            "split_conditions": conditions,
            "split_indices": [self.column] * len(spans),
            "default_left": [True] * len(spans),
            "sum_hessian": [before[end] - before[start] for start, end in spans],
            **{f"categories_{part}": [] for part in ("nodes", "segments", "sizes")},
        }


class Scorecard(Document):
    base_points: float
    characteristics: list[Characteristic] = Field(min_length=1)

    def points(self, matrix: Matrix) -> FloatArray:
        """By looking each value up in the table, as a person would."""
        total = np.full(len(matrix), self.base_points)
        for each in self.characteristics:
            total += np.array(each.points)[each.bins.place(matrix[:, each.column])]
        return total

    def margins(self, matrix: Matrix) -> FloatArray:
        return (SCORE_AT_EVEN_ODDS - self.points(matrix)) / POINTS_PER_LOG_ODDS

    def as_trees(self, width: int) -> dict[str, Any]:
        """The same model in XGBoost's layout, which `Forest` reads."""
        trees = [each.as_tree() for each in self.characteristics]
        base = (SCORE_AT_EVEN_ODDS - self.base_points) / POINTS_PER_LOG_ODDS
        return {
            "learner": {
                "attributes": {},
                "objective": {"name": "binary:logitraw"},
                "learner_model_param": {"num_feature": width, "base_score": str(base)},
                "gradient_booster": {"model": {"trees": trees, "tree_info": [0] * len(trees)}},
            }
        }
