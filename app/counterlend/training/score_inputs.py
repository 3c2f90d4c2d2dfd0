"""A tape's features for scoring. A fault spoils its own row, as it would spoil one request."""

from dataclasses import dataclass

import polars as pl

from counterlend.tapes.limits import as_column, broken_limits, column_of
from counterlend.tapes.tape import Tape, left_out_notes
from counterlend_models.arrays import Columns
from counterlend_models.assessment import amounts
from counterlend_models.product import MAX_MONEY, Product


@dataclass(frozen=True, slots=True)
class Inputs:
    columns: Columns
    errors: pl.Series  # each row's first, or null
    notes: list[str]


def read_inputs(tape: Tape, product: Product) -> Inputs:
    features, needed = product.feature_set, product.feature_set.model_inputs
    errors, columns = pl.Series("error", dtype=pl.String).clear(len(tape)), {}
    absent = set()
    for name, spec in features.supplied.items():
        column = column_of(tape, name, spec)
        if name not in needed and column not in tape:
            # Skipping the rules that read it would approve those whom they are there to stop.
            absent.add(name)
            kind = pl.String if spec.type == "category" else pl.Float64
            columns[name] = as_column(pl.Series(dtype=kind).clear(len(tape)), spec)
            continue
        checked = tape.checked(column, features.kinds[name], spec.sentinel_texts)
        values, faults = checked.values, checked.faults
        for cause, rows in broken_limits(values, spec).items():
            faults = faults.fill_null(_where(rows, cause))
        if faults.null_count() < len(faults):
            errors = errors.fill_null(f"{name}: " + faults)
            values = values.set(faults.is_not_null(), None)
        columns[name] = as_column(values, spec)
    if isinstance(lent := product.economics.amount, str):
        amount = amounts(product, features.derive(columns))
        outside = pl.Series((amount < 0) | (amount > MAX_MONEY))
        errors = errors.fill_null(_where(outside, f"{lent}: not from 0 to {MAX_MONEY:,.0f}"))

    notes = [*tape.notes, *left_out_notes(tape.left_out)]
    for rule, when in zip(product.policy.rules, product.conditions, strict=True):
        if lacking := features.with_inputs(when.inputs) & absent:
            notes.append(
                f"The tape has no {', '.join(sorted(lacking))}, so the rule {rule.name} refers "
                "each row on which it cannot be checked."
            )
    return Inputs(columns, errors, notes)


def _where(rows: pl.Series, text: str) -> pl.Series:
    return pl.select(pl.when(pl.lit(rows)).then(pl.lit(text))).to_series()
