"""Choose the drift report's two windows of applications, and read a sample of each."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any, Self

import numpy as np
import polars as pl
import sqlalchemy as sa
from dateutil.relativedelta import relativedelta

from counterlend.database.control_tables import releases
from counterlend.database.decision_tables import decisions
from counterlend.database.ids import first_id_at
from counterlend.monitoring.drift_questions import DriftOptions
from counterlend.outcomes.frames import read_frame
from counterlend.outcomes.inputs import as_columns, decode_features
from counterlend.outcomes.period import Period, start_of
from counterlend.validation import invalid_field
from counterlend_models.arrays import BoolArray, IntArray
from counterlend_models.monitors.windows import (
    DAYS,
    MIN_CURRENT,
    MIN_REFERENCE,
    REFERENCE_DAYS,
    Applicants,
)
from counterlend_models.product import Product
from counterlend_models.risk.model import RiskModel

# With this many, chance adds about 0.001 to a PSI. A product with many features gets fewer.
_ROWS, _LEAST_ROWS, _CELLS = 20_000, 2_000, 2_000_000
_DAY, _WIDE_DAYS = timedelta(days=1), 90
_ROW = decisions.c
Days = tuple[date, date]


@dataclass(frozen=True, slots=True)
class Models:
    """The versions that were released by the period's end."""

    live: int
    live_since: date
    lacking: dict[str, list[int]]  # by supplied feature, the releases that had none of its type

    @classmethod
    def of(cls, connection: sa.Connection, period: Period, live: int) -> Self:
        """A change of policy alone can add a feature, so every release is read."""
        row, features = releases.c, period.product.feature_set
        query = sa.select(row.id, row.model_version, row.recorded_at, row.definition)
        query = query.where(row.product == period.product.name, row.recorded_at < period.end)
        since, lacking = period.as_of, dict[str, list[int]]()
        for release, version, at, definition in connection.execute(query):
            if version == live:
                since = min(since, at.date())
            then = Product.model_validate_json(definition).feature_set.supplied
            for name, feature in features.supplied.items():
                if name not in then or then[name].type != feature.type:
                    lacking.setdefault(name, []).append(release)
        return cls(live, since, lacking)

    def asked(self, release_ids: IntArray) -> dict[str, BoolArray]:
        return {name: ~np.isin(release_ids, without) for name, without in self.lacking.items()}


def between(period: Period, days: Days) -> list[sa.ColumnElement[bool]]:
    """By id, which sorts by time and is indexed."""
    start, end = (first_id_at(start_of(day)) for day in (days[0], days[1] + _DAY))
    return [_ROW.product == period.product.name, _ROW.id >= start, _ROW.id < end]


def share_for(connection: sa.Connection, period: Period, days: Days, rows: int) -> float:
    """The share of these days' decisions that makes about this many."""
    count = connection.scalar(sa.select(sa.func.count()).where(*between(period, days)))
    return min(rows / max(count or 0, 1), 1.0)


def choose_windows(
    connection: sa.Connection, period: Period, models: Models, asked: DriftOptions
) -> tuple[Days, Days]:
    """The current window and the reference.

    The reference stays put while a model is live, so that slow drift adds up, and a fault does not
    become the norm. Until the model has been live that long, it ends where the window starts.
    """
    today = period.as_of

    def day_of(nth: int, days: Days) -> date | None:
        query = _applications(period, days, _ROW.recorded_at).order_by(_ROW.id)
        found = connection.scalar(query.offset(nth - 1).limit(1))
        return found and found.date()  # type: ignore[no-any-return]

    start = today - ((asked.days or DAYS) - 1) * _DAY
    if asked.reference_from and asked.reference_to:
        if asked.reference_to >= start:
            raise invalid_field("reference_to", f"It must be before the window starts, on {start}.")
        return (start, today), (asked.reference_from, asked.reference_to)
    if asked.days is None and not day_of(MIN_CURRENT, (start, today)):
        start = today - (_WIDE_DAYS - 1) * _DAY
    # Retention erases what is older.
    kept_since = today - relativedelta(months=period.product.retention.months)
    first, last = max(models.live_since, kept_since), start - _DAY
    # A pilot's few applications would make a poor reference, so the months count from volume.
    if under_way := day_of(2 * MIN_REFERENCE, (first, last)):
        last = min(last, under_way + (REFERENCE_DAYS - 1) * _DAY)
    return (start, today), (min(first, last - (REFERENCE_DAYS - 1) * _DAY), last)


def read_applicants(
    connection: sa.Connection, period: Period, models: Models, model: RiskModel, days: Days
) -> Applicants:
    """Each applicant once, as they first applied. Shadow decisions count: their inputs are real."""
    features = period.product.feature_set
    rows = min(max(_CELLS // len(features.features), _LEAST_ROWS), _ROWS)
    sample = replace(period, share=share_for(connection, period, days, rows))
    person = sa.func.coalesce(_ROW.applicant_token, _ROW.application_key).label("applicant")
    query = _applications(period, days, person, _ROW.release_id, _ROW.features)
    query = query.where(sample.sampled(_ROW.application_key, connection.dialect)).order_by(_ROW.id)
    decoded = decode_features(pl.col("features"), features, features.supplied)
    frame = read_frame(connection, query, [decoded])
    frame = frame.unique("applicant", keep="first", maintain_order=True)
    asked = models.asked(frame["release_id"].to_numpy())
    return Applicants.of(period.product, model, as_columns(frame["features"]), days, asked)


def _applications(period: Period, days: Days, *columns: Any) -> sa.Select[*tuple[Any, ...]]:
    kept = _ROW.sequence == 1, _ROW.erased_at.is_(None)
    return sa.select(*columns).where(*between(period, days), *kept)
