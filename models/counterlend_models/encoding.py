"""From named columns to the matrix that a model takes.

The category codes are ours and travel with the model, which is served without XGBoost.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from counterlend_models.arrays import Columns, Matrix, row_count
from counterlend_models.documents import Document

RARE = 0
MIN_LEVEL_ROWS = 20
MAX_LEVELS = 255


class Encoder(Document):
    """Column order, and each category's levels. Level `i` has code `i + 1`; the rest are RARE."""

    names: list[str]
    levels: dict[str, list[str]]

    @classmethod
    def fit(cls, columns: Columns, names: Sequence[str]) -> Self:
        levels = {}
        for name in names:
            if columns[name].dtype == object:
                counts = Counter(level for level in columns[name] if level is not None)
                ranked = sorted(counts, key=lambda level: (-counts[level], level))[:MAX_LEVELS]
                levels[name] = sorted(level for level in ranked if counts[level] >= MIN_LEVEL_ROWS)
        return cls(names=list(names), levels=levels)

    @cached_property
    def _codes(self) -> dict[str, dict[str | None, float]]:
        return {
            name: {None: np.nan} | {level: code for code, level in enumerate(levels, RARE + 1)}
            for name, levels in self.levels.items()
        }

    @property
    def feature_types(self) -> list[str]:
        """What XGBoost's `feature_types` takes for this matrix."""
        return ["c" if name in self.levels else "q" for name in self.names]

    def encode(self, columns: Columns) -> Matrix:
        tables = self._codes
        by_feature = [
            [tables[name].get(level, RARE) for level in columns[name].tolist()]
            if name in tables
            else columns[name]
            for name in self.names
        ]
        shape = len(self.names), row_count(columns)  # there may be no features at all
        return np.array(by_feature, dtype=np.float32).reshape(shape).T.copy()
