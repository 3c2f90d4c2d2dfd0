"""The drift report, from the stored log."""

from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa
from dateutil.relativedelta import relativedelta

from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.database.decision_tables import decisions
from counterlend.database.outcome_tables import outcomes
from counterlend.database.statements import utc_day
from counterlend.monitoring.drift_questions import DriftOptions
from counterlend.monitoring.drift_windows import (
    Models,
    choose_windows,
    read_applicants,
    share_for,
)
from counterlend.outcomes.inputs import as_columns, decode_features
from counterlend.outcomes.log import load_log
from counterlend.outcomes.period import READ_SECONDS, Period
from counterlend.outcomes.versions import Versions
from counterlend.validation import validated
from counterlend_models.arrays import take_rows
from counterlend_models.bundle import Bundle
from counterlend_models.holdout.labels import CURRENT, EVENTS
from counterlend_models.monitors.book import Book
from counterlend_models.monitors.drift import drift_report, watched_features
from counterlend_models.monitors.drift_results import DriftReport

# Enough to find a change of a fifth in a 5% default rate nearly always.
_ROWS, _LEAST_ROWS, _CELLS = 200_000, 10_000, 10_000_000
# Early arrears compare fifteen vintages at six months, and overrides two years at most.
_LEAST_MONTHS = 25


def drift_job(
    database: Database, clock: Clock, name: str, arguments: dict[str, Any]
) -> DriftReport:
    asked = validated(DriftOptions, **arguments)
    with database.read(READ_SECONDS) as connection:
        period = Period.of(connection, clock, name, asked.as_of)
        versions = Versions.of(connection, period)
        bundle = versions.bundle(connection, versions.live)
        # The policy may have changed since training.
        bundle = bundle.model_copy(update={"product": period.product})
        models = Models.of(connection, period, versions.live)
        current, reference = (
            read_applicants(connection, period, models, bundle.model, days)
            for days in choose_windows(connection, period, models, asked)
        )
        recent = _recent_sample(connection, period, asked.vintages)
        book, deliveries = (
            _book(connection, recent, models, bundle),
            _deliveries(connection, recent),
        )
    return drift_report(
        bundle=bundle,
        model_version=versions.live,
        current=current,
        reference=reference,
        book=book,
        deliveries=deliveries,
        vintages=asked.vintages,
    )


def _recent_sample(connection: sa.Connection, period: Period, vintages: int) -> Period:
    product = period.product
    months = max(product.outcome.horizon_months + 3 * vintages + 1, _LEAST_MONTHS)
    since = period.as_of - relativedelta(months=months, day=1)
    rows = min(max(_CELLS // len(product.features), _LEAST_ROWS), _ROWS)
    share = share_for(connection, period, (since, period.as_of), rows)
    return replace(period, since=since, share=share)


def _book(connection: sa.Connection, period: Period, models: Models, bundle: Bundle) -> Book:
    features, watched = period.product.feature_set, watched_features(bundle)
    inputs = features.model_inputs
    loaded = load_log(
        connection,
        period,
        extra=[decisions.c.features, decisions.c.model_version, decisions.c.release_id],
        decoded=[decode_features(pl.col("features"), features, inputs)],
        as_drawn=["features", "model_version", "release_id"],
        keep_events=True,
    )
    assert loaded.events is not None
    frame, version = loaded.frame, loaded.frame["model_version"].to_numpy()
    columns, is_live = features.derive(as_columns(frame["features"])), version == models.live
    # What the live model decided keeps its logged PD, which outlives erasure.
    erased = frame["features"].is_null().to_numpy()
    afresh = ~is_live & ~erased
    for name, rows in models.asked(frame["release_id"].to_numpy()).items():
        afresh &= rows | (name not in inputs)
    pd = np.where(is_live, loaded.log.pd, np.nan)
    pd[afresh] = bundle.model.pd(take_rows(columns, afresh))
    return Book(
        log=loaded.log,
        events=loaded.events,
        pd=pd,
        columns={name: columns[name] for name in watched},
        scored_live=is_live,
        revised=frame["sequence"].to_numpy() > 1,
        erased=np.flatnonzero(erased),
        share=period.share,
    )


def _deliveries(connection: sa.Connection, period: Period) -> dict[date, int]:
    row = outcomes.c
    day = utc_day(connection, row.recorded_at).label("day")
    query = sa.select(day, sa.func.count()).where(
        row.product == period.product.name,
        row.event.in_(EVENTS[CURRENT:]),
        row.recorded_at < period.end,
        period.sampled(row.application_key, connection.dialect),
    )
    return dict(connection.execute(query.group_by("day")).all())
