"""A feature's values on a tape, and those for which the API would refuse a request."""

from typing import Any

import polars as pl
from numpy.typing import NDArray

from counterlend.tapes.tape import Tape, level_array
from counterlend_models.arrays import LARGEST
from counterlend_models.features import MAX_TEXT, PRINTABLE, Feature

MISSING = "missing, but not optional"


def column_of(tape: Tape, name: str, spec: Feature) -> str:
    """A file may use either the training tape's name for a feature or the API's."""
    return spec.column if spec.column and (spec.column in tape or name not in tape) else name


def broken_limits(values: pl.Series, spec: Feature) -> dict[str, pl.Series]:
    """The rows that break each limit, for the limits that any row breaks."""
    broken = {}
    if not spec.optional:
        broken[MISSING] = values.is_null()
    if spec.type == "category":
        broken[f"longer than {MAX_TEXT} characters"] = values.str.len_chars() > MAX_TEXT
        broken["text with a control character"] = ~values.str.contains(PRINTABLE)
    else:
        if spec.sentinels:
            # A code for "unknown", such as -999, may lie outside the range.
            values = pl.Series(spec.without_sentinels(values.to_numpy()), nan_to_null=True)
        if spec.min is not None:
            broken[f"below its min of {spec.min:.15g}"] = values < spec.min
        if spec.max is not None:
            broken[f"above its max of {spec.max:.15g}"] = values > spec.max
        broken["too large for a model"] = values.abs() > LARGEST
    return {cause: rows.fill_null(False) for cause, rows in broken.items() if rows.any()}


def as_column(values: pl.Series, spec: Feature) -> NDArray[Any]:
    """In the form that models and rules read."""
    column = level_array(values) if spec.type == "category" else values.to_numpy(writable=True)
    return spec.without_sentinels(column) if spec.sentinels else column
