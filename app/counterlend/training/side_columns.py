"""Columns of a training tape that the model never reads: groups, and what its rivals need."""

from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from counterlend.charts.states import are_states
from counterlend.errors import InvalidInputError
from counterlend.tapes.loans import Loans
from counterlend.tapes.tape import Tape
from counterlend.training.bundling import TrainingSet
from counterlend.training.champion import Champion
from counterlend.training.column_names import phrase, protected_basis
from counterlend_models.product import Product

_MAX_FOUND = 8


def training_set(product: Product, loans: Loans) -> TrainingSet:
    tape, settings = loans.tape, product.model
    if settings.groups is None:
        groups = _usual_groups(tape)
    else:
        groups = {name: _group(tape, name) for name in settings.groups}
    incumbent = None
    if name := settings.incumbent:
        is_feature = name in loans.columns and product.feature_set.kinds[name] == "number"
        incumbent = loans.columns[name] if is_feature else tape.numbers(name)
    return TrainingSet(loans.columns, loans.defaulted, loans.dates, None, groups, incumbent)


def with_tape(champion: Champion, tape: Tape) -> Champion:
    """Read the champion's inputs by its own types and sentinels, as far as the tape has them."""
    features, supplied = champion.bundle.product.feature_set, {}
    for name in champion.inputs:
        spec = features.features[name]
        column = spec.column if spec.column and spec.column in tape else name
        try:
            supplied[name] = tape.array(column, features.kinds[name], spec.sentinel_texts)
        except InvalidInputError:
            break  # the comparison says what is lacking
    return replace(champion, supplied=supplied)


def _usual_groups(tape: Tape) -> dict[str, NDArray[Any]]:
    groups = {}
    for name in tape.names:
        is_place = bool({"state", "geographic"} & {*phrase(name).split()})
        if (is_place or protected_basis(name)) and not tape.is_repeated(name):
            values = _group(tape, name)
            if not is_place or (values.dtype == object and are_states({*values} - {None})):
                groups[name] = values
        if len(groups) == _MAX_FOUND:
            break
    return groups


def _group(tape: Tape, name: str) -> NDArray[Any]:
    """Numbers, which the report puts in bands; or else levels."""
    numbers = tape.checked(name, "number")
    is_numeric = numbers.faults.is_null().all()
    return numbers.values.to_numpy() if is_numeric else tape.categories(name)
