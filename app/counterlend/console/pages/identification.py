"""The identification registry: each estimate in use, and whether its assumption still holds."""

from starlette.responses import Response

from counterlend.console.pages.jobs import start_job
from counterlend.console.routing import Pages
from counterlend.console.visits import View, Visit
from counterlend.evaluation.entries import list_entries
from counterlend.keys.roles import Role

pages = Pages()


@pages.get("/identification", Role.ANALYST)
def registry(visit: Visit) -> View:
    with visit.service.database.read() as connection:
        return View("identification.html", {"entries": list_entries(connection, visit.release)})


@pages.post("/identification", Role.ANALYST)
def recheck(visit: Visit) -> Response:
    return start_job(visit, "identification", {}, back="/identification")
