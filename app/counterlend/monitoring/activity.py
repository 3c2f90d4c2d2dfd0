"""Decisions counted by day. The count is kept, so that a page reads only the newest rows."""

from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa
from pydantic import BaseModel

from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.database.decision_tables import decisions
from counterlend.database.ids import first_id_at
from counterlend.database.statements import utc_day
from counterlend.monitoring.stored import read_reports, store

_KIND = "activity"
_ROWS_AT_ONCE = 50_000
# Longer than any decision waits for its commit, and than replicas' clocks differ.
SETTLED_AFTER = timedelta(minutes=5)


class Day(BaseModel):
    approve: int = 0  # by the policy
    holdout: int = 0  # approved by a draw, against the policy
    refer: int = 0
    decline: int = 0
    pd_sum: float = 0

    @property
    def total(self) -> int:
        return self.approve + self.holdout + self.refer + self.decline

    def __add__(self, other: Day) -> Day:
        return Day(**{name: count + getattr(other, name) for name, count in self})


class _Tally(BaseModel):
    last_id: str = first_id_at(datetime.fromtimestamp(0, UTC))
    days: dict[date, Day] = {}


class Activity(NamedTuple):
    days: dict[date, Day]
    is_complete: bool  # False while the background process is still counting


def read_activity(connection: sa.Connection, product: str) -> Activity:
    tally = _stored(connection, product)
    counted = _count_more(connection, product, tally, sa.true())
    return Activity(tally.days, counted < _ROWS_AT_ONCE)


def count_settled(database: Database, clock: Clock, product: str) -> None:
    """Safe to run twice at once: each stores a whole tally that is true up to its last id."""
    settled = decisions.c.id < first_id_at(clock() - SETTLED_AFTER)
    with database.read() as connection:
        tally = _stored(connection, product)
    while True:
        with database.read() as connection:
            if not _count_more(connection, product, tally, settled):
                return
        with database.write() as connection:
            store(connection, product, _KIND, computed_at=clock(), result=tally.model_dump_json())


def _stored(connection: sa.Connection, product: str) -> _Tally:
    return _Tally.model_validate_json(
        read_reports(connection, product, [_KIND])[_KIND].text or "{}"
    )


def _count_more(
    connection: sa.Connection, product: str, tally: _Tally, among: sa.ColumnElement[bool]
) -> int:
    """Add the next rows to the tally, and return how many there were."""
    row = decisions.c
    on_sqlite = connection.dialect.name == "sqlite"
    kind = sa.case((row.decision != row.policy_decision, "holdout"), else_=row.decision)
    # Given `id >` alone, PostgreSQL may read every newer row of a busier product.
    is_new = sa.tuple_(row.product, row.id) > (product, tally.last_id)
    rows = (
        sa.select(utc_day(connection, row.recorded_at).label("day"), kind.label("kind"), row.pd)
        .add_columns(sa.cast(row.id, sa.Text).label("text_id"))
        .where(is_new, row.product <= product, among)
        .order_by(row.product, row.id)
        .limit(_ROWS_AT_ONCE)
        .subquery()
    ).c
    last = sa.func.max(rows.text_id if on_sqlite else rows.text_id.collate("C"))
    sums = sa.select(rows.day, rows.kind, sa.func.count(), sa.func.sum(rows.pd), last)
    found = connection.execute(sums.group_by(rows.day, rows.kind)).all()
    for day, name, count, pd_sum, _ in found:
        tally.days[day] = tally.days.get(day, Day()) + Day(**{name: count}, pd_sum=pd_sum)
    tally.last_id = max((one[-1] for one in found), default=tally.last_id)
    return sum(one[2] for one in found)
