"""A tape's columns, typed for the part that each plays in a design."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from counterlend.errors import InvalidInputError
from counterlend.evaluation.questions import Question
from counterlend.tapes.tape import ColumnKind, Tape
from counterlend_models.arrays import LARGEST, FloatArray, IntArray, level_codes

_FEW_CODES = 20
# Each with the months in a step. As a number, 2.2024 would come after 1.2025.
_PERIOD_FORMS = {
    r"^(?<year>\d{4})[ -]?q(?<step>[1-4])$": 3,
    r"^q(?<step>[1-4])[ /-]?(?<year>\d{4})$": 3,
    r"^(?<step>0?[1-9]|1[0-2])\.(?<year>(19|20)\d\d)$": 1,
}


def require_distinct_roles(tape: Tape, question: Question) -> None:
    seen: dict[str, str] = {}
    for option, name in question.roles:
        if (earlier := seen.setdefault(tape.find(name), option)) != option:
            raise InvalidInputError(f"{name!r} cannot be both --{earlier} and --{option}.")


def quantity(tape: Tape, name: str) -> FloatArray:
    """Numbers, or yes and no as 1 and 0."""
    values = _best(tape, name, "number", "boolean")
    numbers = tape.numbers(name) if values is None else values.to_numpy(writable=True)
    if (np.abs(numbers) > LARGEST).any():
        raise InvalidInputError(f"{name!r} holds a number that is too large for a model.")
    return numbers


def traits(tape: Tape, names: Iterable[str]) -> dict[str, NDArray[Any]]:
    """Numbers where most cells are numbers, and otherwise categories."""
    found = {}
    for name in map(tape.find, names):
        values = _best(tape, name, "number", "boolean", fallback=True)
        found[name] = tape.categories(name) if values is None else values.to_numpy(writable=True)
    return found


def labels(tape: Tape, name: str) -> IntArray:
    """A code for each distinct label; −1 where there is none."""
    return level_codes(tape.categories(name))[0]


def cluster_codes(column: NDArray[Any]) -> IntArray:
    codes = level_codes(column)[0]
    if lacking := np.count_nonzero(codes < 0):
        raise InvalidInputError(f"{lacking:,} rows have no cluster. Fill them in or remove them.")
    return codes


def periods(tape: Tape, name: str) -> NDArray[Any]:
    """Numbers, dates, or quarters such as 2024Q1, each of which becomes its first day."""
    texts = tape.series(name, "category")
    for form, months in _PERIOD_FORMS.items():
        if texts.str.contains(form).all():
            parts = texts.str.extract_groups(form).struct
            year, step = (pl.lit(parts.field(part).cast(pl.Int32)) for part in ("year", "step"))
            return pl.select(pl.date(year, months * (step - 1) + 1, 1)).to_series().to_numpy()
    if all(texts.str.contains(rf"^\d{{4}}\.{month}$").any() for month in (1, 10)):
        raise InvalidInputError(
            f"{name!r} has periods such as 2024.1 and 2024.10, which are one number. Write months "
            "as 2024-01."
        )
    values = _best(tape, name, "number", "date")
    return tape.dates(name) if values is None else values.to_numpy()


def _best(tape: Tape, name: str, *kinds: ColumnKind, fallback: bool = False) -> pl.Series | None:
    """The first kind that fits every cell. Where one fits most, its first fault is raised."""
    likeliest: list[tuple[int, ColumnKind]] = []
    for kind in kinds:
        checked = tape.checked(name, kind)
        faults = checked.faults.count()
        if not faults:
            return checked.values
        read = checked.values.drop_nulls()
        # Codes repeat. Amounts taken for a category would each be a level of their own.
        may_be_codes = fallback and read.n_unique() <= max(len(read) / 2, _FEW_CODES)
        if len(read) > (4 if may_be_codes else 1) * faults:
            likeliest.append((faults, kind))
    return tape.series(name, min(likeliest)[1]) if likeliest else None
