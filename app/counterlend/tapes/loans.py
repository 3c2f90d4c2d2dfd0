"""A tape as a product sees it: labelled loans to train on, or applicants to score."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from counterlend.errors import InvalidInputError
from counterlend.tapes.labels import evaluate_condition, label
from counterlend.tapes.limits import MISSING, as_column, broken_limits, column_of
from counterlend.tapes.reader import read_tape
from counterlend.tapes.tape import Tape, left_out_notes
from counterlend_models.arrays import BoolArray, Columns, DateArray, is_missing, take_rows
from counterlend_models.product import Product
from counterlend_models.wording import counted


@dataclass(frozen=True, slots=True)
class Loans:
    columns: Columns
    defaulted: BoolArray
    dates: DateArray | None  # also None where over two thirds of the loans share one date
    left_out: dict[str, int]  # each row is counted once, under its first cause
    missing: dict[str, int]  # by feature, where any value is
    notes: list[str]
    pd_meaning: str
    tape: Tape  # the same rows, for any other column: `tape.categories("state")`

    def __len__(self) -> int:
        return len(self.defaulted)


@dataclass(frozen=True, slots=True)
class Applicants:
    columns: Columns
    # Why the API would refuse a row (a required value is missing or out of range), or None.
    refusals: NDArray[Any]
    notes: list[str]
    tape: Tape

    def __len__(self) -> int:
        return len(self.tape)


def read_loans(path: Path, product: Product) -> Loans:
    return loans_of(read_tape(path, expect=_expected(product), settings=product.tape), product)


def loans_of(tape: Tape, product: Product) -> Loans:
    left_out, total = dict(tape.left_out), len(tape)

    def survivors(excluded: Mapping[str, BoolArray]) -> BoolArray:
        kept = np.ones(len(tape), dtype=bool)
        for cause, rows in excluded.items():
            if count := int((rows & kept).sum()):
                left_out[cause] = count
                kept &= ~rows
        if not kept.any():
            causes = "; ".join(f"{cause}: {count:,}" for cause, count in left_out.items())
            raise InvalidInputError(
                f"No loan of {tape.source} is left to learn from ({causes}). Check [outcome]."
            )
        return kept

    # Each step reads only the rows that the last one kept, so a filter can skip faulty ones.
    for source in product.tape.keep:
        met = evaluate_condition(tape, source)
        tape = tape.take(
            survivors({f"fails {source}": met == 0, f"cannot be checked for {source}": met != met})
        )
    labels = label(tape, product.outcome)
    labelled = survivors(_outside_window(labels.dates, product) | labels.excluded)
    tape = tape.take(labelled)
    supplied, refused = _supplied(tape, product)
    kept = survivors(refused)
    columns = _derived(supplied if kept.all() else take_rows(supplied, kept), product)
    defaulted = labels.defaulted[labelled][kept]
    missing = _missing_counts(columns)
    bad = "rejected" if product.outcome.purpose == "underwriter" else "defaulted"
    notes = [
        f"Using {len(defaulted):,} of {total:,} rows; {defaulted.sum():,} {bad} "
        f"({defaulted.mean():.1%}).",
        *tape.notes,
        *left_out_notes(left_out),
        *_column_notes(columns, missing, product),
    ]
    dates = None if labels.dates is None else labels.dates[labelled][kept]
    # One pool's first report, say, which leaves no later period to validate on.
    if dates is not None and np.unique(dates, return_counts=True)[1].max() > 2 * len(dates) / 3:
        notes.append(f"Most loans have the same {product.outcome.date}, so it cannot order them.")
        dates = None
    meaning = product.outcome.pd_meaning
    return Loans(columns, defaulted, dates, left_out, missing, notes, meaning, tape.take(kept))


def read_applicants(path: Path, product: Product) -> Applicants:
    """Every row, in order. The outcome and the training filters play no part."""
    tape = read_tape(path, expect=_expected(product), settings=product.tape, latest=True)
    supplied, refused = _supplied(tape, product)
    refusals = np.full(len(tape), None, dtype=object)
    notes = [*tape.notes, *left_out_notes(tape.left_out)]
    for cause, rows in reversed(refused.items()):
        refusals[rows] = cause
        notes.append(f"In {counted(rows.sum(), 'row')}, {cause}, which the API would refuse.")
    columns = _derived(supplied, product)
    notes += _column_notes(columns, _missing_counts(columns), product)
    return Applicants(columns, refusals, notes, tape)


def _expected(product: Product) -> list[str]:
    names = [spec.column or name for name, spec in product.feature_set.supplied.items()]
    return [*names, *filter(None, [product.outcome.column, product.outcome.date])]


def _outside_window(dates: DateArray | None, product: Product) -> dict[str, BoolArray]:
    first, last = product.tape.from_date, product.tape.to_date
    if dates is None:
        if first or last:
            raise InvalidInputError("from_date and to_date under [tape] need date under [outcome].")
        return {}
    return {
        f"dated before {first}": dates < np.datetime64(first, "D"),
        f"dated after {last}": dates > np.datetime64(last, "D"),
    }


def _supplied(tape: Tape, product: Product) -> tuple[Columns, dict[str, BoolArray]]:
    """The features that the tape has, and the rows that the API would refuse, by cause."""
    features = product.feature_set
    needed = features.model_inputs
    columns, refused = {}, {}
    for name, spec in features.supplied.items():
        column = column_of(tape, name, spec)
        if name not in needed and column not in tape:
            continue
        values = tape.series(column, features.kinds[name], spec.sentinel_texts)
        for cause, rows in broken_limits(values, spec).items():
            # A gap in a column that only rules read does not spoil the row for the model.
            if name in needed or cause != MISSING:
                refused[f"{name} is {cause}"] = rows.to_numpy()
        columns[name] = as_column(values, spec)
    return columns, refused


def _derived(supplied: Columns, product: Product) -> Columns:
    derived = product.feature_set.derive(supplied)
    return {name: derived[name] for name in product.features if name in derived}


def _missing_counts(columns: Columns) -> dict[str, int]:
    return {name: n for name, values in columns.items() if (n := int(is_missing(values).sum()))}


def _column_notes(columns: Columns, missing: dict[str, int], product: Product) -> list[str]:
    notes = []
    if missing:
        counts = ", ".join(f"{name} {count:,}" for name, count in missing.items())
        notes.append(f"Missing values: {counts}.")
    if absent := [name for name in product.feature_set.supplied if name not in columns]:
        notes.append(f"The tape has no {', '.join(absent)}; rules that read them are skipped.")
    return notes
