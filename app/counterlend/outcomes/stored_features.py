"""The features of chosen applications, fetched by key, so that the log's need never all be held."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa

from counterlend.database.bulk import find_rows
from counterlend.database.decision_tables import decisions
from counterlend.outcomes.frames import stored_keys
from counterlend.outcomes.inputs import as_columns, complete_rows, decode_features
from counterlend_models.arrays import BoolArray, Columns
from counterlend_models.features import FeatureSet

_ROWS_AT_ONCE = 10_000


class StoredFeatures(NamedTuple):
    supplied: Columns
    usable: BoolArray  # not erased, and with every feature that the model requires


def load_features(
    connection: sa.Connection, features: FeatureSet, applications: pl.DataFrame
) -> StoredFeatures:
    """`applications` are rows of the loaded log, whose `sequence` is the latest revision's.

    That revision holds the terms on which the loan was made.
    """
    count = len(applications)
    supplied: dict[str, Any] = {
        name: np.empty(count, object if features.kinds[name] == "category" else float)
        for name in features.supplied
    }
    usable = np.empty(count, bool)
    for start in range(0, count, _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        texts = stored_texts(connection, applications[rows], [decisions.c.features])
        columns, usable[rows] = parse_features(texts["features"], features)
        for name, values in columns.items():
            supplied[name][rows] = values
    return StoredFeatures(supplied, usable)


def parse_features(texts: pl.Series, features: FeatureSet) -> StoredFeatures:
    decoded = pl.select(decode_features(pl.lit(texts), features, features.supplied)).to_series()
    supplied, needed = as_columns(decoded), features.model_inputs
    inputs = {name: values for name, values in supplied.items() if name in needed}
    return StoredFeatures(supplied, complete_rows(decoded, inputs, features))


def stored_texts(
    connection: sa.Connection, applications: pl.DataFrame, columns: Sequence[sa.Column[Any]]
) -> pl.DataFrame:
    """These columns of each application's decision, in the applications' order."""
    by = decisions.c.application_key, decisions.c.sequence
    keys = stored_keys(applications["application_key"])
    wanted = [*zip(keys, applications["sequence"].to_list(), strict=True)]
    found = {row[0]: row for row in find_rows(connection, [by[0], *columns], by, wanted)}
    rows = [found[key] for key in keys]
    return pl.DataFrame(
        pl.Series(column.name, [row[index] and str(row[index]) for row in rows], pl.String)
        for index, column in enumerate(columns, 1)
    )
