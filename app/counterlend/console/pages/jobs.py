"""Waiting for a job that a button started."""

from collections.abc import Mapping
from typing import Any

import orjson
from starlette.responses import Response

from counterlend.console.routing import Pages
from counterlend.console.visits import View, Visit, go_to
from counterlend.errors import ReleaseRefusedError
from counterlend.jobs.queue import submit, wait_for
from counterlend.keys.roles import Role

_WAIT_SECONDS = 0.4

pages = Pages()


def start_job(visit: Visit, kind: str, arguments: Mapping[str, Any], *, back: str) -> Response:
    job_id = submit(visit.service.database, visit.service.clock, kind, visit.name, arguments)
    return go_to(visit.url(f"{back}/jobs/{job_id}"))


@pages.get("/identification/jobs/{job_id:uuid}", Role.ANALYST)
async def await_checks(visit: Visit) -> View | Response:
    if await _result(visit) is None:
        return _waiting("Running the checks", "/identification")
    return go_to(visit.url("/identification"))


@pages.get("/releases/jobs/{job_id:uuid}")
async def await_release(visit: Visit) -> View:
    try:
        result = await _result(visit)
    except ReleaseRefusedError as refusal:
        return View("released.html", {"refusal": str(refusal)})
    if result is None:
        return _waiting("Putting the model through the release gate", "/releases")
    await visit.service.catch_up()
    return View("released.html", {"refusal": None, "released": orjson.loads(result)})


async def _result(visit: Visit) -> str | None:
    job_id = str(visit.request.path_params["job_id"])
    return await wait_for(visit.service.database, visit.caller, job_id, _WAIT_SECONDS)


def _waiting(doing: str, back: str) -> View:
    return View("waiting.html", {"doing": doing, "back": back})
