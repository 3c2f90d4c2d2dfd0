"""Slow work runs as a job, outside the workers, while the request waits."""

import uuid
from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from counterlend.api.routing import Json, TheCaller, TheService, allow
from counterlend.api.service import Service
from counterlend.database.threads import in_thread
from counterlend.jobs.queue import submit, wait_for
from counterlend.keys.roles import Caller, Role

# Under the 60 seconds after which most proxies give up.
WAIT_SECONDS = 50

router = APIRouter(tags=["Reports"], dependencies=allow(Role.ANALYST))


class Unfinished(BaseModel):
    job_id: uuid.UUID
    location: str = Field(description="GET this to wait again for the same result.")


AS_A_JOB: dict[str, Any] = {
    "response_model": dict[str, Any],
    "responses": {202: {"model": Unfinished, "description": f"Not done in {WAIT_SECONDS} s."}},
}


@router.get("/v1/jobs/{job_id}", **AS_A_JOB)
async def get_job(job_id: uuid.UUID, caller: TheCaller, service: TheService) -> Response:
    """Wait again for a result that was not ready in time."""
    return await _result(service, caller, str(job_id))


async def run_job(
    service: Service, caller: Caller, kind: str, product: str, arguments: Mapping[str, Any]
) -> Response:
    job_id = await in_thread(submit, service.database, service.clock, kind, product, arguments)
    return await _result(service, caller, job_id)


async def _result(service: Service, caller: Caller, job_id: str) -> Response:
    result = await wait_for(service.database, caller, job_id, WAIT_SECONDS)
    if result is not None:
        return Response(result, media_type="application/json")
    location = f"/v1/jobs/{job_id}"
    return Json({"job_id": job_id, "location": location}, 202, {"Location": location})
