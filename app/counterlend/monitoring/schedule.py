"""When each stored report is due. The database remembers, so a restart repeats nothing."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.database.control_tables import products
from counterlend.database.locks import take_turn
from counterlend.jobs.queue import REFRESH, enqueue
from counterlend.monitoring.shadow import challengers
from counterlend.monitoring.stored import REPORTS, StoredReport, read_reports, store

EVERY = timedelta(hours=6)
RETRY_AFTER = timedelta(minutes=30)
# The rest of the queue is left to people who are waiting for an answer.
_MOST_WAITING = 8
_NEVER = datetime.min.replace(tzinfo=UTC)


def ask_for(
    database: Database, clock: Clock, product: str, kind: str, *, if_due: bool = False
) -> None:
    """Have a report computed and stored, unless that is under way."""
    with database.write() as connection:
        # Another replica may have asked since the caller looked, and even have the result.
        take_turn(connection, f"report {product} {kind}")
        report = read_reports(connection, product, [kind])[kind]
        if report.running or (if_due and not due_among(connection, clock, product, [report])):
            return
        enqueue(connection, clock, REFRESH, product, {"report": kind})
        note_asked(connection, clock, product, kind)


def note_asked(connection: sa.Connection, clock: Clock, product: str, kind: str) -> None:
    live = _live_release_id(connection, product)
    store(connection, product, kind, asked_at=clock(), asked_under=live)


def ask_for_due(database: Database, clock: Clock) -> None:
    due, room = list[tuple[datetime, str, str]](), _MOST_WAITING
    live = sa.select(products.c.name).where(products.c.live_release_id.is_not(None))
    with database.read() as connection:
        for name in connection.scalars(live).all():
            reports = read_reports(connection, name, REPORTS).values()
            room -= sum(report.running for report in reports)
            own = due_among(connection, clock, name, reports)
            due += [(report.asked_at or _NEVER, name, report.kind) for report in own]
    # The longest wait first, so that when there is not time for all, none is left out for good.
    for _, name, kind in sorted(due, key=lambda one: one[0])[: max(room, 0)]:
        ask_for(database, clock, name, kind, if_due=True)


def due_among(
    connection: sa.Connection, clock: Clock, product: str, reports: Iterable[StoredReport]
) -> list[StoredReport]:
    live = _live_release_id(connection, product)

    def is_due(report: StoredReport) -> bool:
        if report.kind == "challenger":
            if (challenger := challengers(connection).get(product)) is None:
                return False
            last = None if report.failure else report.result
            if last and last["challenger_version"] != challenger.version:
                return True
        if report.asked_at is None or report.asked_under != live:
            return True
        return clock() - report.asked_at >= (RETRY_AFTER if report.failure else EVERY)

    return [report for report in reports if not report.running and is_due(report)]


def _live_release_id(connection: sa.Connection, product: str) -> int | None:
    query = sa.select(products.c.live_release_id).filter_by(name=product)
    release_id: int | None = connection.scalar(query)
    return release_id
