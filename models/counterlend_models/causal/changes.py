"""One change to one feature, as a request or a product file states it."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, StrictBool, StrictFloat, StrictStr, model_serializer, model_validator

from counterlend_models.arrays import FloatArray, normalise_level
from counterlend_models.documents import Document
from counterlend_models.expressions import Kind
from counterlend_models.features import PRINTABLE

MAX_LEVEL_LENGTH = 200
Level = Annotated[StrictStr, Field(min_length=1, max_length=MAX_LEVEL_LENGTH, pattern=PRINTABLE)]
type Value = StrictBool | StrictFloat | Level


class Change(Document):
    """Exactly one of `by` (add), `to` (set) and `times` (multiply)."""

    by: StrictFloat | None = None
    to: Value | None = None
    times: StrictFloat | None = None

    @model_validator(mode="before")
    @classmethod
    def _require_a_word(cls, data: Any) -> Any:
        if not isinstance(data, dict | Change):
            raise ValueError('Say how it changes, with by, to or times, such as {"by": -5}.')
        return data

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.by is None) + (self.to is None) + (self.times is None) != 2:
            raise ValueError("Give exactly one of by, to and times.")
        return self

    @model_serializer(mode="wrap")
    def _without_nulls(self, serialize: Any):  # type: ignore[no-untyped-def]  # noqa: ANN202
        # A return annotation would replace this model's fields in the OpenAPI schema.
        return {key: value for key, value in serialize(self).items() if value is not None}

    def misfit(self, kind: Kind) -> str | None:
        """Why a feature of this kind cannot take the change; it follows the feature's name."""
        if kind == "category":
            if not (isinstance(self.to, str) and normalise_level(self.to)):
                return 'is a category: give "to" and a level, as text.'
        elif kind == "boolean":
            if self.to not in (True, False):
                return 'is yes or no: give "to" and true or false.'
        elif isinstance(self.to, str | bool):
            return 'is a number: give "by", "to" or "times" and a number.'
        return None

    def apply(self, current: Any) -> Any:
        """The new value, for one value or a column. `to` gives one value for all."""
        if self.by is not None:
            return current + self.by
        if self.times is not None:
            return current * self.times
        assert self.to is not None
        return normalise_level(self.to) if isinstance(self.to, str) else float(self.to)

    def __str__(self) -> str:
        word, value = next((word, value) for word, value in self if value is not None)
        return f"{word} {value:,.10g}" if isinstance(value, float) else f"{word} {value}".lower()


type Intervention = Mapping[str, Change]


def describe(intervention: Intervention) -> str:
    return ", ".join(f"{name} {intervention[name]}" for name in sorted(intervention))


def round_step(values: FloatArray) -> float:
    """A round number near half the interquartile range; at least 1 for whole numbers."""
    spread = float(
        np.ptp(np.quantile(values, [0.25, 0.75])) or np.median(np.diff(np.unique(values)))
    )
    power = 10.0 ** np.floor(np.log10(spread / 2))
    step = max(unit * power for unit in (1, 2, 5) if unit * power <= 1.001 * spread / 2)
    return float(f"{max(step, 1) if (values == values.round()).all() else step:.1g}")
