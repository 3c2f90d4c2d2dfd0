"""When each stored report is due. The database remembers, so a restart repeats nothing."""

from datetime import timedelta

import sqlalchemy as sa

from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.database.control_tables import products
from counterlend.jobs.queue import REFRESH, enqueue
from counterlend.monitoring.shadow import challengers
from counterlend.monitoring.stored import REPORTS, StoredReport, read_reports, store

EVERY = timedelta(hours=6)
RETRY_AFTER = timedelta(minutes=30)
# The rest of the queue is left to people who are waiting for an answer.
_MOST_WAITING = 8


def ask_for(database: Database, clock: Clock, product: str, kind: str) -> None:
    """Have a report computed and stored, due or not."""
    with database.write() as connection:
        enqueue(connection, clock, REFRESH, product, {"report": kind})
        note_asked(connection, clock, product, kind)


def note_asked(connection: sa.Connection, clock: Clock, product: str, kind: str) -> None:
    live = sa.select(products.c.live_release_id).where(products.c.name == product)
    store(connection, product, kind, asked_at=clock(), asked_under=connection.scalar(live))


def ask_for_due(database: Database, clock: Clock) -> None:
    live = sa.select(products.c.name, products.c.live_release_id)
    with database.read() as connection:
        challenged = challengers(connection)
        reports = [
            (name, release, report)
            for name, release in connection.execute(live).all()
            if release is not None
            for report in read_reports(connection, name, REPORTS).values()
            if report.kind != "challenger" or name in challenged
        ]
    due = [
        (name, report.kind) for name, release, report in reports if is_due(report, release, clock)
    ]
    room = _MOST_WAITING - sum(report.running for _, _, report in reports)
    for name, kind in due[: max(room, 0)]:
        ask_for(database, clock, name, kind)


def is_due(report: StoredReport, live_release_id: int, clock: Clock) -> bool:
    if report.running:
        return False
    if report.asked_at is None or report.asked_under != live_release_id:
        return True
    return clock() - report.asked_at >= (RETRY_AFTER if report.failure else EVERY)
