"""Train a challenger on the matured log, in which holdout loans stand for the declined."""

from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import sqlalchemy as sa

from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.database.decision_tables import decisions
from counterlend.errors import InvalidInputError
from counterlend.outcomes.log import load_log
from counterlend.outcomes.period import READ_SECONDS, Period
from counterlend.outcomes.stored_features import load_features
from counterlend.registry.client import CHALLENGER, Registry
from counterlend.tapes.loans import Loans, read_loans
from counterlend.training import side_columns
from counterlend.training.bundling import TrainingSet
from counterlend.training.champion import find_champion_for_log
from counterlend.training.screening import check_features
from counterlend.training.train import Trained, train_on
from counterlend_models.arrays import Columns, DateArray, take_rows
from counterlend_models.holdout.draw_check import check_draws
from counterlend_models.holdout.estimation import MIN_LOANS
from counterlend_models.holdout.log import DecisionLog
from counterlend_models.holdout.report import log_warnings
from counterlend_models.holdout.retraining import TrainingRows, training_rows
from counterlend_models.product import Product

# With fewer, the latest fifth of the loans is no later period.
_MIN_VINTAGES = 3


def retrain(
    database: Database,
    registry: Registry,
    clock: Clock,
    name: str,
    *,
    tape: Path | None = None,
    as_of: date | None = None,
    progress: Callable[[str], None],
) -> Trained:
    """Register the result under the `challenger` alias. What is live does not change."""
    progress("Reading the log")
    with database.read(READ_SECONDS) as connection:
        period = Period.of(connection, clock, name, as_of)
        product = period.product
        if product.outcome.purpose != "origination":
            raise InvalidInputError(
                f"The log teaches default at origination, and the purpose of {name!r} is "
                f"{product.outcome.purpose!r}. Train it on a tape."
            )
        past = None if tape is None else read_loans(tape, product)
        if past is not None:
            check_features(product, past)
        loans, source, first_day = _read_loans(connection, period, past)
    source = {"source": "the decision log" + (f" and {tape.name}" if tape else "")} | source
    # A tape's loans are among the test rows, and the live model may well have learned from them.
    champion = find_champion_for_log(database, name, first_day) if past is None else None
    trained = train_on(
        database,
        registry,
        clock,
        product,
        loans,
        source=source,
        progress=progress,
        champion=champion,
    )
    registry.set_alias(name, CHALLENGER, trained.version)
    return trained


def _read_loans(
    connection: sa.Connection, period: Period, past: Loans | None
) -> tuple[TrainingSet, dict[str, Any], date]:
    """With what to record of their source, and the first day of those from the log."""
    loaded, product = load_log(connection, period, extra=[decisions.c.groups]), period.product
    log, known = loaded.log, loaded.log.sampled & loaded.log.labels.known
    supplied, has_features = load_features(
        connection, product.feature_set, loaded.frame.filter(known)
    )
    usable, unusable = known.copy(), int((~has_features).sum())
    usable[known] = has_features
    chosen = training_rows(
        log, usable=usable, tape_defaulted=None if past is None else past.defaulted
    )
    supplied = take_rows(supplied, np.flatnonzero(known).searchsorted(chosen.rows))
    meaning, days = period.product.outcome.measured, log.decided_on[chosen.rows]
    if past is not None and past.pd_meaning != meaning:
        meaning = f"a blend of {meaning} (the log) and {past.pd_meaning} (the tape)"
    source = {
        "as_of": str(period.as_of),
        "pd_meaning": meaning,
        "log_rows": len(chosen.rows),
        "log_through": str(days.max()),
        "holdout_loans": chosen.holdout_loans,
        "effective_rows": round(chosen.effective_rows),
        "left_out": {"erased, or lacks a required feature": unusable},
        "notes": _notes(log, chosen, unusable, past),
    }
    return _training_set(product, log, supplied, chosen, past), source, days.min().item()


def _training_set(
    product: Product, log: DecisionLog, supplied: Columns, chosen: TrainingRows, past: Loans | None
) -> TrainingSet:
    columns, days = product.feature_set.derive(supplied), log.decided_on[chosen.rows]
    dates: DateArray | None = (
        days if len(np.unique(days.astype("M8[M]"))) >= _MIN_VINTAGES else None
    )
    groups: Columns = {
        name: np.array([*grouping.levels, None], dtype=object)[grouping.codes[chosen.rows]]
        for name, grouping in log.groups.items()
    }
    if past is not None:
        on_tape = side_columns.training_set(product, past).groups
        groups = _stacked_groups(groups, len(days), on_tape, len(past.defaulted))
        columns = {
            name: np.concatenate([values, past.columns[name]])
            for name, values in columns.items()
            if name in past.columns
        }
        # Beside a large tape, the latest fifth could be the whole log, which would teach nothing.
        dates = None
    return TrainingSet(columns, chosen.defaulted, dates, chosen.weights, groups)


def _stacked_groups(logged: Columns, log_rows: int, on_tape: Columns, tape_rows: int) -> Columns:
    """Missing where a source lacks the attribute. The log's are text, so numbers stand apart."""
    stacked = {}
    for name, values in logged.items():
        stacked[name] = np.concatenate([values, np.full(tape_rows, None)])
    for name, values in on_tape.items():
        if values.dtype == object:
            stacked[name] = np.concatenate([logged.get(name, np.full(log_rows, None)), values])
        else:
            title = f"{name} on the tape" if name in logged else name
            stacked[title] = np.concatenate([np.full(log_rows, np.nan), values])
    return stacked


def _notes(log: DecisionLog, chosen: TrainingRows, unusable: int, past: Loans | None) -> list[str]:
    notes = [
        f"The log gives {len(chosen.rows):,} matured loans, {chosen.holdout_loans:,} of them from "
        f"the holdout. With their weights, all rows are worth {chosen.effective_rows:,.0f}.",
        *log_warnings(log, check_draws(log)),
    ]
    if not chosen.holdout_loans:
        notes.append(
            f"With under {MIN_LOANS} holdout loans, the log teaches nothing about the declined."
        )
    if unusable:
        notes.append(f"Left out {unusable:,}: erased, or without a feature that is now required.")
    if past is not None:
        notes += [f"The tape: {note}" for note in past.notes]
    return notes
