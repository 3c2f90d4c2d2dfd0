"""Tests of what an instrument is assumed to be: as good as random, and one-way."""

import math
from collections.abc import Iterator

import numpy as np

from counterlend_models.arrays import Columns, FloatArray, level_codes
from counterlend_models.evaluation.inference import (
    two_sided,
)
from counterlend_models.evaluation.instrument import Instrument
from counterlend_models.evaluation.partialling import Partialling
from counterlend_models.evaluation.results import (
    Check,
    is_binary,
)

_MIN_GROUP_ROWS = 50
_MAX_LEVELS_TESTED = 10


def _as_numbers(columns: Columns) -> Iterator[tuple[str, FloatArray]]:
    """Numbers with gaps filled by the mean, the gaps themselves, and the commonest levels."""
    for name, column in columns.items():
        if column.dtype == object:
            codes = level_codes(column)[0] + 1
            for code in np.argsort(-np.bincount(codes), kind="stable")[:_MAX_LEVELS_TESTED]:
                yield name, (codes == code) * 1.0
        elif not (gaps := np.isnan(column)).all():
            yield name, np.where(gaps, column[~gaps].mean(), column)
            if gaps.any():
                yield name, gaps * 1.0


def check_unrelated(
    kind: str, fit: Instrument, clear: Partialling, columns: Columns, label: str
) -> Check:
    tests = [
        (abs(fit.t_statistic(left)), name)
        for name, column in _as_numbers(columns)
        if not clear.explains(column, left := clear.residual(column))
    ]
    if not tests:
        wanted = "trait fixed beforehand" if kind == "balance" else "placebo outcome"
        return Check(kind, "untested", f"No {wanted} was given, other than the controls.")
    worst, name = max(tests)
    return Check.of_test(
        kind,
        worst,
        len(tests) * two_sided(worst, fit.freedom),
        passed=f"No sign that {label} is related to {', '.join(columns)}",
        failed=f"{name} is related to {label}, which it should not be",
    )


def check_monotonicity(
    fit: Instrument,
    clear: Partialling,
    outcome: FloatArray,
    treatment: FloatArray,
    traits: Columns,
) -> Check:
    """The instrument must not lower treatment in any group, or at either level of the outcome."""
    direction, tests = math.copysign(1, fit.z @ fit.treatment), []
    for name, column in _as_numbers(traits):
        for group in (high := column > column.mean()), ~high:
            if _MIN_GROUP_ROWS <= group.sum() < len(group):
                within = group * (fit.treatment - fit.treatment[group].mean())
                tests.append((direction * fit.t_statistic(within), f"in one range of {name}"))
    if is_binary(treatment):
        for group in (high := outcome > outcome.mean()), ~high:
            for column in group * treatment, group * (treatment - 1):
                if not clear.explains(column, left := clear.residual(column)):
                    tests.append((direction * fit.t_statistic(left), "at one level of the outcome"))
    if not tests:
        return Check("monotonicity", "untested", "There are no groups in which to compare.")
    worst, where = min(tests)
    tail = two_sided(worst, fit.freedom) / 2
    return Check.of_test(
        "monotonicity",
        worst,
        len(tests) * (tail if worst < 0 else 1 - tail),
        passed=f"The instrument pushes the same way in all {len(tests)} groups tried",
        failed=f"The instrument pushes the opposite way {where}",
    )
