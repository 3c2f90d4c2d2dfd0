"""Pages show the stored result of a report, and ask for a new one when it is due."""

import contextlib

from starlette.responses import Response

from counterlend.console.rendering import MENU
from counterlend.console.routing import Pages
from counterlend.console.visits import Visit, go_to
from counterlend.errors import UnavailableError
from counterlend.keys.roles import Role
from counterlend.monitoring.schedule import ask_for, due_among
from counterlend.monitoring.stored import REPORTS, StoredReport, read_reports

pages = Pages()


def latest(visit: Visit, *kinds: str) -> list[StoredReport]:
    database, clock = visit.service.database, visit.service.clock
    with database.read() as connection:
        reports = read_reports(connection, visit.name, kinds)
        due = due_among(connection, clock, visit.name, reports.values())
    if due:
        # With the queue full, the page still has the last result to show.
        with contextlib.suppress(UnavailableError):
            for report in due:
                ask_for(database, clock, visit.name, report.kind, if_due=True)
        with database.read() as connection:
            reports = read_reports(connection, visit.name, kinds)
    return list(reports.values())


@pages.post("/reports", Role.ANALYST)
def recompute(visit: Visit) -> Response:
    for kind in _named(visit.form.get("kinds", "")):
        ask_for(visit.service.database, visit.service.clock, visit.name, kind)
    back = next((link.path for link in MENU if link.path == visit.form.get("back")), "")
    return go_to(visit.url(back))


@pages.get("/reports", Role.ANALYST)
def progress(visit: Visit) -> Response:
    """202 while any of them is running. A waiting page asks this, and then reloads itself."""
    with visit.service.database.read() as connection:
        reports = read_reports(connection, visit.name, _named(visit.query.get("kinds", "")))
    return Response(status_code=202 if any(one.running for one in reports.values()) else 200)


def _named(kinds: str) -> list[str]:
    return [kind for kind in REPORTS if kind in kinds.split(",")]
