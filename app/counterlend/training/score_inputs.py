"""A tape's features for scoring. A fault spoils its own row, as it would spoil one request."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from counterlend.releases.definitions import model_inputs
from counterlend.releases.schema import MAX_TEXT
from counterlend.tapes.tape import Tape
from counterlend_models.arrays import LARGEST, Columns
from counterlend_models.assessment import amounts
from counterlend_models.features import PRINTABLE, Feature
from counterlend_models.product import MAX_MONEY, Product


@dataclass(frozen=True, slots=True)
class Inputs:
    columns: Columns
    errors: pl.Series  # each row's first, or null
    notes: list[str]


def read_inputs(tape: Tape, product: Product) -> Inputs:
    features, needed = product.feature_set, model_inputs(product)
    errors, columns = pl.Series("error", dtype=pl.String).clear(len(tape)), {}
    for name, spec in features.supplied.items():
        # A file for scoring may use either the training tape's name or the API's.
        column = name if name in tape and (spec.column or name) not in tape else spec.column or name
        if name not in needed and column not in tape:
            continue
        checked = tape.checked(column, features.kinds[name], spec.sentinel_texts)
        values, faults = checked.values, checked.faults
        if spec.type != "category":
            values = pl.Series(spec.without_sentinels(values.to_numpy()), nan_to_null=True)
        for broken, cause in _limits(values, spec):
            if broken.any():
                faults = faults.fill_null(_where(broken, cause))
        if faults.null_count() < len(faults):
            errors = errors.fill_null(f"{name}: " + faults)
            values = values.set(faults.is_not_null(), None)
        columns[name] = _levels(values) if spec.type == "category" else values.to_numpy()
    if isinstance(lent := product.economics.amount, str):
        amount = amounts(product, features.derive(columns))
        outside = pl.Series((amount < 0) | (amount > MAX_MONEY))
        errors = errors.fill_null(_where(outside, f"{lent}: not from 0 to {MAX_MONEY:,.0f}"))

    notes = [*tape.notes, *(f"Left out {n:,}: {cause}." for cause, n in tape.left_out.items())]
    for rule, when in zip(product.policy.rules, product.conditions, strict=True):
        lacking = (features.with_inputs(when.inputs) & features.supplied.keys()) - columns.keys()
        if lacking:
            names = ", ".join(sorted(lacking))
            notes.append(f"The tape has no {names}, so the rule {rule.name} was not applied.")
    return Inputs(columns, errors, notes)


def _limits(values: pl.Series, spec: Feature) -> Iterator[tuple[pl.Series, str]]:
    if not spec.optional:
        yield values.is_null(), "missing, but not optional"
    if spec.type == "category":
        yield values.str.len_chars() > MAX_TEXT, f"longer than {MAX_TEXT} characters"
        yield ~values.str.contains(PRINTABLE), "holds a control character"
        return
    if spec.min is not None:
        yield values < spec.min, f"below its min of {spec.min:.15g}"
    if spec.max is not None:
        yield values > spec.max, f"above its max of {spec.max:.15g}"
    yield values.abs() > LARGEST, "too large for a model"


def _where(rows: pl.Series, text: str) -> pl.Series:
    return pl.select(pl.when(pl.lit(rows)).then(pl.lit(text))).to_series()


def _levels(values: pl.Series) -> np.ndarray:
    """Rows share one string for each level."""
    levels = np.array([None, *values.drop_nulls().unique().sort()], dtype=object)
    return levels.take(values.rank("dense").fill_null(0).to_numpy())
