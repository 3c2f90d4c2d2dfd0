"""Load the standing events of the log's loans."""

from collections.abc import Iterable, Iterator
from datetime import date

import numpy as np
import polars as pl
import sqlalchemy as sa

from counterlend.database.outcome_tables import outcomes
from counterlend.outcomes.frames import APPLICATION_KEY, gathered, read_batches
from counterlend.outcomes.period import Period
from counterlend.outcomes.standing import standing_events
from counterlend_models.holdout.labels import CURRENT, LoanEvents

_NEVER = np.iinfo(np.int32).min


def load_events(
    connection: sa.Connection, period: Period, keys: pl.Series, *, every_report: bool
) -> LoanEvents:
    """Each event's `loan` indexes `keys`.

    A servicer reports a loan as `current` every month, and its label rests on the last report
    alone. So the others are dropped as they are read, unless `every_report` is asked for.
    """
    query = standing_events(before=period.end, screen=connection.dialect.name == "sqlite").where(
        outcomes.c.product == period.product.name,
        period.sampled(outcomes.c.application_key, connection.dialect),
    )
    narrow = pl.col("kind").cast(pl.Int8), pl.col("days_past_due").cast(pl.Float32)
    batches = _of_loans(read_batches(connection, query, [APPLICATION_KEY, *narrow]), keys)
    if not every_report:
        batches = _with_last_current(batches, len(keys), period.as_of)
    events = gathered(batches)
    return LoanEvents(**{name: events.drop_in_place(name).to_numpy() for name in events.columns})


def _of_loans(batches: Iterable[pl.DataFrame], keys: pl.Series) -> Iterator[pl.DataFrame]:
    """A join would hash every key of the log again for each batch."""
    order = keys.arg_sort()
    in_order = keys.gather(order)
    for batch in batches:
        key = batch.drop_in_place("application_key")
        place = in_order.search_sorted(key)
        place = place.set(place == len(keys), None)
        yield batch.with_columns(loan=order.gather(place)).filter(in_order.gather(place) == key)


def _with_last_current(
    batches: Iterable[pl.DataFrame], loans: int, as_of: date
) -> Iterator[pl.DataFrame]:
    last, is_current = np.full(loans, _NEVER, np.int32), pl.col("kind") == CURRENT
    for batch in batches:
        current = batch.filter(is_current, pl.col("occurred_on") <= as_of)
        days = current["occurred_on"].to_physical()
        np.maximum.at(last, current["loan"].to_numpy(), days.to_numpy())
        yield batch.filter(~is_current)
    reported = np.flatnonzero(last != _NEVER)
    reports = pl.DataFrame({"loan": reported, "occurred_on": last[reported]})
    reports = reports.with_columns(kind=CURRENT, days_past_due=None, amount=None)
    yield reports.select(batch.columns).cast(batch.schema)
