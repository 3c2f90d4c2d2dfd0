"""The features and protected attributes that were stored with each decision, as columns."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray

from counterlend_models.arrays import BoolArray, Columns, is_missing, normalise_level
from counterlend_models.features import FeatureSet
from counterlend_models.holdout.log import Grouping

# Callers name the attributes, so nothing else bounds their number. The commonest are kept.
MAX_ATTRIBUTES = 50
_TYPES = {"number": pl.Float64, "boolean": pl.Boolean, "category": pl.String}


def decode_features(text: pl.Expr, features: FeatureSet, names: Collection[str]) -> pl.Expr:
    """A struct of the supplied features among `names`, which is null where they were erased.

    A value is missing where it was not sent, or an earlier release gave it another type. But any
    value can be a category, spelled as a tape would have it.
    """
    schema = {name: _TYPES[features.kinds[name]] for name in features.supplied if name in names}

    def read(texts: pl.Series) -> pl.Series:
        # Four times as fast as `json_decode` on 200 features.
        lines = texts.fill_null("{}").str.join("\n").item().encode()
        rows = (
            pl.read_ndjson(lines, schema=schema, ignore_errors=True)
            if lines
            else pl.DataFrame(schema=schema)
        )
        return pl.select(pl.when(texts.is_not_null()).then(rows.to_struct())).to_series()

    return text.map_batches(read, pl.Struct(schema))


def as_columns(decoded: pl.Series) -> dict[str, NDArray[Any]]:
    """In the form that models and rules read."""
    columns = {}
    for values in decoded.struct.unnest():
        if values.dtype == pl.String:
            codes, texts = _coded(values)
            columns[values.name] = np.array([*map(normalise_level, texts), None], object)[codes]
        else:
            columns[values.name] = values.cast(pl.Float64).to_numpy(writable=True)
    return columns


def complete_rows(decoded: pl.Series, columns: Columns, features: FeatureSet) -> BoolArray:
    """The rows that were not erased, and have every one of these features that is required."""
    complete: BoolArray = decoded.is_not_null().to_numpy(writable=True)
    for name, values in columns.items():
        if not features.features[name].optional:
            complete &= ~is_missing(values)
    return complete


def groupings(stored: pl.Series) -> dict[str, Grouping]:
    """Few combinations of attributes occur, so each is parsed once."""
    codes, texts = _coded(stored)
    combinations: list[dict[str, str]] = [*map(orjson.loads, texts), {}]
    sent: Counter[str] = Counter()
    for combination, count in zip(combinations, np.bincount(codes).tolist(), strict=False):
        sent.update(dict.fromkeys(combination, count))
    found = {}
    for name in sorted(sorted(sent, key=lambda name: (-sent[name], name))[:MAX_ATTRIBUTES]):
        levels = [normalise_level(combination.get(name, "")) for combination in combinations]
        grouping = Grouping.of(np.array(levels, dtype=object))
        found[name] = Grouping(grouping.codes[codes], grouping.levels)
    return found


def _coded(values: pl.Series) -> tuple[NDArray[Any], list[str]]:
    """Each row's index into the distinct texts. Null comes after the last."""
    values = values.alias("")  # Polars would take a name such as ^a$ for a pattern
    texts = values.drop_nulls().unique().cast(pl.String)
    codes = values.cast(pl.Enum(texts)).to_physical().cast(pl.Int64).fill_null(len(texts))
    return codes.to_numpy(), texts.to_list()
