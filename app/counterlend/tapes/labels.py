"""Which loans of a tape count, and which of those defaulted."""

import datetime
from dataclasses import dataclass

import numpy as np
import polars as pl

from counterlend.tapes.absee import POOL
from counterlend.tapes.numbers import ENOUGH
from counterlend.tapes.tape import Tape
from counterlend_models.arrays import BoolArray, DateArray, FloatArray
from counterlend_models.expressions import parse_condition
from counterlend_models.holdout.labels import add_months
from counterlend_models.tape_settings import Outcome, status_key

# Leaving out this share of a vintage, all of it open, overstates its default rate by as much.
_MAX_UNSEEN_SHARE = 0.05


@dataclass(frozen=True, slots=True)
class Labels:
    defaulted: BoolArray  # meaningless on an excluded row
    dates: DateArray | None
    excluded: dict[str, BoolArray]  # by cause; a row may have several


@dataclass(frozen=True, slots=True)
class States:
    """Where each loan stands on the tape, whatever the horizon. A loan is in at most one."""

    default: BoolArray
    repaid: BoolArray
    open: BoolArray


def evaluate_condition(tape: Tape, source: str) -> FloatArray:
    """1, 0 or NaN for each row, from the tape's own columns."""
    condition, kinds = parse_condition(source)
    columns = {name: tape.array(name, kind) for name, kind in kinds.items()}
    return condition.evaluate(columns or {"": np.empty(len(tape))})


def loan_states(tape: Tape, outcome: Outcome) -> States:
    statuses = tape.series(outcome.column, "text") if outcome.column else None

    def state(values: list[str], source: str | None) -> tuple[BoolArray, BoolArray]:
        """Who is in the state, and for whom the condition cannot be checked."""
        found = np.zeros(len(tape), dtype=bool)
        if statuses is not None and values:
            keys = {*map(status_key, values)}
            spellings = [
                text for text in statuses.drop_nulls().unique() if status_key(text) in keys
            ]
            found = statuses.is_in(spellings).fill_null(False).to_numpy()
        met = evaluate_condition(tape, source) if source else np.zeros(len(tape))
        return found | (met == 1), np.isnan(met)

    default, unchecked = state(outcome.default, outcome.default_when)
    repaid = state(outcome.repaid, outcome.repaid_when)[0] & ~default & ~unchecked
    still_open = state(outcome.open, outcome.open_when)[0] & ~default & ~unchecked & ~repaid
    return States(default, repaid, still_open)


def label(tape: Tape, outcome: Outcome) -> Labels:
    states = loan_states(tape, outcome)
    unresolved = ~(states.default | states.repaid | states.open)
    if outcome.date is None:
        return Labels(states.default, None, {"outcome missing or unresolved": unresolved})
    start = tape.dates(outcome.date)
    excluded = {f"{outcome.date} is missing": np.isnat(start)}
    if not outcome.is_timed:
        return Labels(
            states.default, start, {"outcome missing or unresolved": unresolved, **excluded}
        )

    end = _horizon_ends(start, outcome)
    seen = _last_seen(tape, outcome)
    fell = _default_dates(tape, outcome, start, states.default)
    pools = tape.series(POOL, "text") if POOL in tape else pl.Series(np.zeros(len(tape)))
    passed = end <= _pool_dates(seen, pools)
    unseen = states.open & ~(seen >= end)
    horizon = f"the {outcome.horizon_months}-month horizon"
    excluded |= {
        # Those that have ended go too: alone, they would overstate their vintage's default rate.
        f"too recent to have passed {horizon}": ~passed,
        f"of a vintage with many open loans not seen to pass {horizon}": _in_unfinished_vintage(
            start, pools, passed & ~unresolved, unseen
        ),
        "outcome missing or unresolved": unresolved,
        f"open, and not seen to pass {horizon}": unseen,
        "defaulted on an unknown date": states.default & np.isnat(fell),
        f"defaulted before {outcome.date}": states.default & (fell < start),
    }
    return Labels(states.default & (fell <= end), start, excluded)


def _horizon_ends(start: DateArray, outcome: Outcome) -> DateArray:
    end = add_months(start, outcome.horizon_months)
    if outcome.purpose != "behavioural":
        return end
    # The horizon counts reporting periods: the sixth after 30 June ends on 31 December.
    day = np.timedelta64(1, "D")
    ends_month = (start + day).astype("M8[M]") > start.astype("M8[M]")
    return np.where(ends_month, add_months(start + day, outcome.horizon_months) - day, end)


def _pool_dates(seen: DateArray, pools: pl.Series) -> DateArray:
    """How far each loan's pool is reported. Its very latest few dates may be typing mistakes."""
    dates = pl.col("seen")
    strays = pl.min_horizontal(dates.count() // 20, ENOUGH - 1 + dates.count() // 1_000)
    latest = dates.sort(descending=True, nulls_last=True).get(strays)
    frame = pl.DataFrame({"seen": seen, "pool": pools})
    reported = frame.group_by("pool").agg(latest)
    joined = frame.drop("seen").join(
        reported, "pool", "left", nulls_equal=True, maintain_order="left"
    )
    return joined["seen"].to_numpy()


def _in_unfinished_vintage(
    start: DateArray, pools: pl.Series, counted: BoolArray, unseen: BoolArray
) -> BoolArray:
    """Whether reports stop early for much of a month's lending, as on a tape joined from two."""
    frame = pl.DataFrame(
        {"start": start, "pool": pools, "counted": counted, "unseen": counted & unseen}
    )
    lost = pl.col("unseen").sum()
    many = (lost >= ENOUGH) & (lost > _MAX_UNSEEN_SHARE * pl.col("counted").sum())
    vintage = "pool", pl.col("start").dt.month_start()
    return frame.select(many.over(vintage)).to_series().to_numpy()


def _last_seen(tape: Tape, outcome: Outcome) -> DateArray:
    if isinstance(outcome.as_of, datetime.date):
        return np.full(len(tape), np.datetime64(outcome.as_of, "D"))
    assert outcome.as_of is not None
    return tape.dates(outcome.as_of)


def _default_dates(tape: Tape, outcome: Outcome, start: DateArray, default: BoolArray) -> DateArray:
    dates = np.full(len(tape), np.datetime64("NaT", "D"))
    column = outcome.default_date or outcome.last_payment_date
    assert column is not None
    dates[default] = tape.take(default).dates(column)
    if outcome.default_date:
        return dates
    # The instalment due a month after the last payment is the first one missed.
    missed = add_months(np.where(np.isnat(dates), start, dates), 1)
    return missed + np.timedelta64(outcome.default_days_past_due, "D")
