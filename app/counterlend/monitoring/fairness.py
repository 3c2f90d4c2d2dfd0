"""The fairness report, from the stored log."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta
from typing import Any

import orjson
import polars as pl
import sqlalchemy as sa
from dateutil.relativedelta import relativedelta

from counterlend.charts.states import CODES, are_states
from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.database.decision_tables import decisions
from counterlend.database.outcome_tables import reviews
from counterlend.monitoring.fairness_questions import FairnessOptions
from counterlend.outcomes.inputs import as_columns, decode_features
from counterlend.outcomes.log import load_log
from counterlend.outcomes.period import READ_SECONDS, Period
from counterlend.outcomes.stored_features import stored_texts
from counterlend.validation import validated
from counterlend_models.arrays import Columns, normalise_level
from counterlend_models.assessment import REFER, VERDICTS
from counterlend_models.holdout.log import DecisionLog, Grouping
from counterlend_models.monitors.alerts import MIN_NAMED
from counterlend_models.monitors.fairness import report_on
from counterlend_models.monitors.fairness_controls import Sampled, control_names
from counterlend_models.monitors.fairness_population import Latest, Population, merge_spellings
from counterlend_models.monitors.fairness_results import FairnessReport
from counterlend_models.product import Product

# How long after its horizon a vintage may still be the latest mature one.
_REPORTING_MONTHS = 3
_KEYS_PER_QUERY = 2_000
_WAITING = len(VERDICTS)
# The first digits of a decision's id are its time.
_TIME = pl.col("time").str.replace_all("-", "", literal=True).str.head(15).str.to_integer(base=16)
_POSTAL_CODES = {spelling: code.lower() for spelling, code in CODES.items()}


def fairness_job(
    database: Database, clock: Clock, name: str, arguments: dict[str, Any]
) -> FairnessReport:
    asked = validated(FairnessOptions, **arguments)
    with database.read(READ_SECONDS) as connection:
        window = _window(Period.of(connection, clock, name, asked.as_of), asked)
        log, latest, frame = _load(connection, window)
        population = Population.of(log, asked.days, latest, frame["time"].to_numpy())
        sampled = Sampled.of(population)
        keys = frame.drop("time")[population.rows[sampled.places]]
        supplied = _features(connection, window.product, keys)
    report = report_on(
        log, population, sampled, supplied, product=window.product, shadow=asked.shadow
    )
    if window.product.policy.mode == "shadow" and not asked.shadow:
        hint = "The product is in shadow mode. Ask for `shadow` to report on those decisions."
        return replace(report, warnings=[hint, *report.warnings])
    return report


def _window(period: Period, asked: FairnessOptions) -> Period:
    """Calibration needs as many days again, from before the horizon."""
    months = period.product.outcome.horizon_months + _REPORTING_MONTHS
    first = period.as_of - timedelta(days=asked.days) - relativedelta(months=months, day=1)
    return replace(period, since=first, mode="shadow" if asked.shadow else "live")


def _load(connection: sa.Connection, window: Period) -> tuple[DecisionLog, Latest, pl.DataFrame]:
    """Also each application's time and key, and the sequence of its latest revision."""
    row = decisions.c
    reviewed = sa.exists().where(
        reviews.c.decision_id == row.id, reviews.c.recorded_at < window.end
    )
    answer = sa.case(
        {name: index for index, name in enumerate(VERDICTS)}
        | {"refer": sa.case((reviewed, REFER), else_=_WAITING)},
        value=row.decision,
    )
    extra = [
        row.groups,
        sa.cast(row.id, sa.Text).label("time"),
        answer.label("answer"),
        # Null for the many that were never revised, which costs less to read.
        sa.case((row.sequence > 1, row.pd)).label("revised_pd"),
        sa.case((row.sequence > 1, row.policy_decision == "approve")).label("revised_approval"),
    ]
    decoded = [pl.col("answer").cast(pl.Int8), _TIME]
    loaded = load_log(connection, window, extra=extra, decoded=decoded, as_drawn=["time"])
    log, frame = loaded.log, loaded.frame
    latest = Latest(
        pd=frame["revised_pd"].fill_null(pl.Series(log.pd)).to_numpy(),
        by_policy=frame["revised_approval"].fill_null(pl.Series(log.policy_approved)).to_numpy(),
        answer=frame["answer"].replace(_WAITING, REFER).to_numpy(),
        waiting=(frame["answer"] == _WAITING).to_numpy(),
    )
    groups = merge_spellings(log.groups, lambda levels: _POSTAL_CODES if are_states(levels) else {})
    spellings = _spellings(frame["groups"])
    groups = {name: _respelled(grouping, spellings) for name, grouping in groups.items()}
    return replace(log, groups=groups), latest, frame.select("time", "application_key", "sequence")


def _spellings(stored: pl.Series) -> dict[str, str]:
    """For each level, the way that callers wrote it most, if that is common enough to quote."""
    sent = Counter[str]()
    for text, count in stored.drop_nulls().value_counts().iter_rows():
        sent.update({value.strip(): count for value in orjson.loads(text).values()})
    common = sorted((count, value) for value, count in sent.items() if count >= MIN_NAMED)
    return {normalise_level(value) or "": value for _, value in common}


def _respelled(grouping: Grouping, spellings: dict[str, str]) -> Grouping:
    known = CODES if are_states(grouping.levels) else spellings
    return replace(grouping, levels=tuple(known.get(level, level) for level in grouping.levels))


def _features(connection: sa.Connection, product: Product, keys: pl.DataFrame) -> Columns | None:
    """Of these revisions, in their order."""
    features, batches = product.feature_set, []
    needed = features.with_inputs(control_names(product))
    for batch in keys.iter_slices(_KEYS_PER_QUERY):
        texts = stored_texts(connection, batch, [decisions.c.features])
        batches.append(texts.select(decode_features(pl.col("features"), features, needed)))
    return as_columns(pl.concat(batches).to_series()) if batches else None
