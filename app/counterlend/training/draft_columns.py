"""Give each column of a tape a type, or a reason to leave it out of the model."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from counterlend.tapes import dates, numbers
from counterlend.tapes.labels import loan_states
from counterlend.tapes.tape import Tape
from counterlend.training import column_names
from counterlend.training.draft_reasons import draft_reason
from counterlend.training.leaks import lone_auc, sample_rows, settles_outcome
from counterlend_models.arrays import BoolArray, FloatArray, is_missing
from counterlend_models.encoding import MIN_LEVEL_ROWS
from counterlend_models.expressions import Kind
from counterlend_models.features import Feature
from counterlend_models.tape_settings import Outcome

# Lower than what `train` refuses: a column left out by mistake is easily put back.
SUSPECT_AUC = 0.9
_SENTINELS = (96, 97, 98, 99, 666, 998, 999, 999.99, 9998, 9999, 99999, 999999, 9999999, 99999999)
_NEGATIVE_SENTINELS = (-99, -999, -9999, -99999)
_LEAK = "leaks the outcome"


def draft_columns(
    tape: Tape, outcome: Outcome, amount: str | None, wanted: Collection[str]
) -> tuple[dict[str, Feature], dict[str, str]]:
    """The features, and why each other column is left out. The user named those in `wanted`."""
    roles = {outcome.column, outcome.date, outcome.default_date, outcome.last_payment_date}
    names = [name for name in tape.names if name not in {*roles, outcome.as_of}]
    left_out = _monthly_histories(tape, names)
    witness = _Witness(tape, outcome, amount)
    features: dict[str, Feature] = {}
    for name in (name for name in names if name not in left_out):
        drafted = _by_name(tape, name, name in wanted) or _typed(tape, name, name in wanted)
        if isinstance(drafted, Feature):
            values = tape.array(name, drafted.type or "number", drafted.sentinel_texts)
            cause = _by_values(name, values, name in wanted) or witness.leak(name, values)
            drafted = cause or drafted
        if isinstance(drafted, str):
            left_out[name] = drafted
        else:
            features[name] = drafted
    for name, spec in list(features.items()) if witness.flags else []:
        if cause := witness.second_hand(
            tape.array(name, spec.type or "number", spec.sentinel_texts)
        ):
            left_out[name] = cause
            del features[name]
    return features, {name: left_out[name] for name in names if name in left_out}


def _monthly_histories(tape: Tape, names: list[str]) -> dict[str, str]:
    """Numbered runs such as BAL1 to BAL43 that empty out as loans end, or come in long sets."""
    runs: dict[str, dict[int, str]] = defaultdict(dict)
    for name in names:
        if (match := re.fullmatch(r"(\D+)(\d{1,3})", name)) and not tape.is_repeated(name):
            runs[match[1]][int(match[2])] = name
    spans = Counter(frozenset(run) for run in runs.values())
    found: dict[str, str] = {}
    for run in (run for run in runs.values() if len(run) >= 6):
        gaps = [tape.series(run[month], "category").null_count() for month in sorted(run)]
        steps = np.diff(gaps)
        empties = gaps[-1] - gaps[0] > 0.1 * len(tape) and np.mean(steps >= 0) > 0.8
        if empties or (len(run) > 24 and spans[frozenset(run)] > 1):
            found |= dict.fromkeys(run.values(), f"{_LEAK}: the loan's own monthly history")
    return found


def _by_name(tape: Tape, name: str, wanted: bool) -> str | None:
    if tape.is_repeated(name):
        return "two columns have this name"
    if re.fullmatch(r"column \d+", name) or len(name) > 200:
        return "has no usable name"
    if basis := column_names.protected_basis(name):
        return f"a protected attribute ({basis}); send it in groups"
    if wanted:
        return None
    if column_names.is_identifier(name):
        return "an identifier"
    if what := column_names.proxy_for(name):
        return f"tells {what}, which can stand in for a protected attribute"
    if column_names.is_written_after_origination(name):
        return f"{_LEAK}: by its name, it is written after the loan is made"
    return None


def _typed(tape: Tape, name: str, wanted: bool) -> Feature | str:
    levels = tape.series(name, "category")
    if not levels.count():
        return "empty"
    number = tape.checked(name, "number")
    unread = levels.filter(number.faults.is_in([numbers.NOT_A_NUMBER, numbers.OTHER_UNIT]))
    kind: Kind = "category"
    sentinels: list[float | str] = []
    last_word = column_names.words(name)[-1:]
    if len(unread) > 0.5 * levels.count() or last_word in (["date"], ["dt"], ["d"]):
        date = tape.checked(name, "date")
        if date.values.count() + (date.faults == dates.AMBIGUOUS).sum() > 0.9 * levels.count():
            return "a date; a model would learn the calendar"
        if levels.drop_nulls().is_in(["true", "false"]).all():
            kind = "boolean"
    is_code = not wanted and (
        (last_word == ["code"] and levels.n_unique() <= 50) or levels.str.contains(r"^0\d+$").any()
    )
    if kind == "category" and not is_code and len(unread) <= 0.5 * levels.count():
        worded = unread.unique().sort()
        if len(worded) <= 5 and not worded.str.contains(r"\d").any():
            kind, sentinels = (
                "number",
                list(tape.take(_is_in(levels, worded)).series(name, "text").unique().sort()),
            )
        # A few stray cells in a column of numbers are for the user to correct, not a category.
        elif len(unread) <= 0.2 * levels.count() and levels.n_unique() > 20:
            kind = "number"
    values = tape.array(name, kind, [str(code) for code in sentinels])
    if kind == "number":
        sentinels += _sentinel_codes(values)
    optional = bool(sentinels) or bool(is_missing(values).any())
    return Feature(type=kind, optional=optional, sentinels=sentinels, reason=draft_reason(name))


def _is_in(levels: pl.Series, members: pl.Series) -> BoolArray:
    return levels.is_in(members.to_list()).fill_null(False).to_numpy()


def _sentinel_codes(values: FloatArray) -> list[float]:
    """Well-known codes that lie far beyond every other value."""
    distinct = np.unique(values[~np.isnan(values)])
    rest = distinct[~np.isin(distinct, _SENTINELS + _NEGATIVE_SENTINELS)]
    if len(rest) < 2:
        return []
    high = np.isin(distinct, _SENTINELS) & (distinct > 3 * rest.max())
    low = np.isin(distinct, _NEGATIVE_SENTINELS) & (distinct < 3 * min(rest.min(), 0))
    return [float(code) for code in distinct[high | low]]


def _by_values(name: str, values: NDArray[Any], wanted: bool) -> str | None:
    known = values[~is_missing(values)]
    counts = Counter(known.tolist())
    is_text = values.dtype == object
    if is_text and (basis := column_names.protected_basis(name, counts)):
        return f"a protected attribute ({basis}); send it in groups"
    if wanted:
        return None
    if len(counts) <= 1 and len(values) - len(known) < MIN_LEVEL_ROWS:
        return "the same in every row"
    if len(known) < min(MIN_LEVEL_ROWS, len(values) / 2):
        return "almost always empty"
    if is_text and len(counts) > max(0.5 * len(known), MIN_LEVEL_ROWS):
        return "an identifier or free text: most rows differ"
    if is_text and len(counts) > 100 and len(known) < MIN_LEVEL_ROWS * len(counts):
        return "has too many levels for a tape of this size"
    all_differ = not is_text and len(counts) == len(values) > MIN_LEVEL_ROWS
    if all_differ and (known % 1 == 0).all() and np.ptp(known) < 2 * len(known):
        return "an identifier: it numbers the rows"
    return None


class _Witness:
    """Tests columns against what became of the loans."""

    def __init__(self, tape: Tape, outcome: Outcome, amount: str | None) -> None:
        # How a loan ended shows a leak more clearly than its state at the horizon does.
        states = loan_states(tape, outcome)
        ended = np.flatnonzero(states.default | states.repaid)
        self._ended = ended[sample_rows(states.default[ended])]
        self._defaulted = states.default[self._ended]
        self._all = sample_rows(states.open)
        self._open = states.open[self._all]
        self._amount = tape.numbers(amount)[self._ended] if amount else None
        self._days = tape.dates(outcome.date)[self._all] if outcome.date else None
        self._is_underwriting = outcome.purpose == "underwriter"
        self.flags: dict[str, BoolArray] = {}

    def leak(self, name: str, values: NDArray[Any]) -> str | None:
        ended = values[self._ended]
        if self._is_underwriting and column_names.is_part_of_the_verdict(name):
            return f"{_LEAK}: by its name, the underwriter writes it while deciding"
        if (auc := lone_auc(ended, self._defaulted)) >= SUSPECT_AUC:
            return f"{_LEAK}: by itself it has an AUC of {auc:.2f}"
        if settles_outcome(ended, self._defaulted):
            if len({*ended.tolist()}) == 2:
                self.flags[name] = ended == ended[0]
            return f"{_LEAK}: some of its values make the outcome certain"
        if lone_auc(values[self._all], self._open) >= 0.97:
            return f"{_LEAK}: it tells open loans from ended ones"
        if self._amount is not None and values.dtype != object:
            share = ended / np.where(self._amount > 0, self._amount, np.nan)
            if (auc := lone_auc(share, self._defaulted)) >= SUSPECT_AUC:
                return f"{_LEAK}: as a share of the amount it has an AUC of {auc:.2f}"
        if self._days is not None and values.dtype != object:
            days = pl.Series(self._days).to_physical()
            pairs = pl.DataFrame({"x": values[self._all], "day": days}).drop_nans().drop_nulls()
            if len(pairs) > MIN_LEVEL_ROWS and abs(pairs.select(pl.corr("x", "day")).item()) > 0.99:
                return "moves in step with the origination date, as a loan's age does"
        return None

    def second_hand(self, values: NDArray[Any]) -> str | None:
        """A loan's duration gives away whether it ended early, and so leaks in its turn."""
        for name, flag in self.flags.items():
            if lone_auc(values[self._ended], flag) >= SUSPECT_AUC:
                return f"{_LEAK}: it gives away {name}, which does"
        return None
