"""The job that computes one scheduled report and stores it."""

import pkgutil
from typing import Any

import sqlalchemy as sa

from counterlend.clock import Clock
from counterlend.database.actions import Actor
from counterlend.database.connection import Database
from counterlend.jobs.claims import as_json, describe_failure
from counterlend.monitoring.stored import StoredReport, read_reports, store

# Each is imported only by the job that runs it.
_COMPUTED_BY: dict[str, tuple[str, dict[str, Any]]] = {
    "drift": ("counterlend.monitoring.drift:drift_job", {}),
    "fairness": ("counterlend.monitoring.fairness:fairness_job", {}),
    "challenger": ("counterlend.monitoring.challenger:challenger_job", {}),
    "holdout": ("counterlend.outcomes.reports:report_job", {"kind": "holdout"}),
    "cutoff": ("counterlend.outcomes.reports:report_job", {"kind": "cutoff"}),
}


def refresh_job(database: Database, clock: Clock, name: str, arguments: dict[str, Any]) -> None:
    kind = arguments["report"]
    function, options = _COMPUTED_BY[kind]
    try:
        text = as_json(pkgutil.resolve_name(function)(database, clock, name, options))
    except Exception as error:
        with database.write() as connection:
            store(connection, name, kind, failure=describe_failure(error)[1])
        raise
    with database.write() as connection:
        before = read_reports(connection, name, [kind])[kind]
        # Never before it was asked for, whichever replica's clock is ahead.
        now = max(clock(), before.asked_at or clock())
        store(connection, name, kind, computed_at=now, result=text, failure=None)
        _log_changes(connection, Actor(kind, clock), name, before, StoredReport(kind, text=text))


def _log_changes(
    connection: sa.Connection, actor: Actor, name: str, before: StoredReport, after: StoredReport
) -> None:
    """Only the latest result is kept, so the action log holds the history of alerts."""
    old, new = ({(a["code"], a["subject"]): a for a in one.alerts} for one in (before, after))
    for action, these, those in ("alert raised", new, old), ("alert cleared", old, new):
        for key, alert in these.items():
            if key not in those:
                actor.record(connection, action, name, code=alert["code"], subject=alert["subject"])
