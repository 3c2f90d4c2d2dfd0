"""The latest result of each scheduled report. Workers read it, so nothing here computes one."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import orjson
import sqlalchemy as sa

from counterlend.database.console_tables import stored_reports
from counterlend.database.control_tables import products, releases
from counterlend.database.job_tables import jobs
from counterlend.database.statements import insert_into
from counterlend.jobs.queue import REFRESH

MONITORS = ("drift", "fairness")
REPORTS = (*MONITORS, "holdout", "cutoff", "challenger")
_CUT_SHORT = "The last run did not finish. See the service's log."


@dataclass(frozen=True)
class StoredReport:
    kind: str
    running: bool = False
    asked_at: datetime | None = None
    asked_under: int | None = None
    computed_at: datetime | None = None
    text: str | None = None
    failure: str | None = None  # of the last run, which may be later than the result
    outdated: bool = False  # the result is from before the live release

    @cached_property
    def result(self) -> dict[str, Any] | None:
        """As `counterlend report KIND --json` prints it."""
        return orjson.loads(self.text) if self.text else None

    @property
    def alerts(self) -> list[dict[str, Any]]:
        return list((self.result or {}).get("alerts", []))


def read_reports(
    connection: sa.Connection, product: str, kinds: Collection[str]
) -> dict[str, StoredReport]:
    """One for each kind, whether or not it has ever run."""
    # Jobs first: one that ends between the two reads then looks running, and not cut short.
    waiting = sa.select(jobs.c.arguments).filter_by(kind=REFRESH, product=product, finished_at=None)
    running = {orjson.loads(arguments)["report"] for arguments in connection.scalars(waiting)}
    found = {kind: StoredReport(kind, kind in running) for kind in kinds}
    query = (
        sa.select(stored_reports, products.c.live_release_id, releases.c.recorded_at)
        .outerjoin_from(stored_reports, products, products.c.name == stored_reports.c.product)
        .outerjoin(releases, releases.c.id == products.c.live_release_id)
        .where(stored_reports.c.product == product, stored_reports.c.kind.in_(kinds))
    )
    for row in connection.execute(query):
        is_running = row.kind in running
        unanswered = row.asked_at and not (row.computed_at and row.computed_at >= row.asked_at)
        failure = row.failure or (_CUT_SHORT if unanswered and not is_running else None)
        # Times alone would not do, as replicas' clocks differ.
        outdated = row.result is not None and (
            row.asked_under != row.live_release_id
            or (unanswered and row.computed_at < row.recorded_at)
        )
        found[row.kind] = StoredReport(
            row.kind,
            is_running,
            row.asked_at,
            row.asked_under,
            row.computed_at,
            row.result,
            failure,
            bool(outdated),
        )
    return found


def store(connection: sa.Connection, product: str, kind: str, **values: Any) -> None:
    new = insert_into(connection, stored_reports).values(product=product, kind=kind, **values)
    connection.execute(new.on_conflict_do_update(index_elements=["product", "kind"], set_=values))
