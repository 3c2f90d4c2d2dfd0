"""Routes for reports. Each runs as a job, outside the workers, while the request waits."""

import uuid
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field, ValidationError

from counterlend.api.routing import Json, LiveProduct, TheCaller, TheService, allow
from counterlend.api.service import Service
from counterlend.database.threads import in_thread
from counterlend.jobs.queue import submit, wait_for
from counterlend.keys.roles import Caller, Role
from counterlend.outcomes.questions import DraftOptions, ReportKind, ReportOptions, ReportQuestion
from counterlend.validation import invalid_input

# Under the 60 seconds after which most proxies give up.
WAIT_SECONDS = 50

router = APIRouter(tags=["Reports"], dependencies=allow(Role.ANALYST))


class Unfinished(BaseModel):
    job_id: uuid.UUID
    location: str = Field(description="GET this to wait again for the same result.")


_AS_A_JOB: dict[str, Any] = {
    "response_model": dict[str, Any],
    "responses": {202: {"model": Unfinished, "description": f"Not done in {WAIT_SECONDS} s."}},
}


@router.get("/v1/products/{name}/reports/{kind}", **_AS_A_JOB)
async def get_report(
    name: LiveProduct,
    kind: ReportKind,
    options: Annotated[ReportOptions, Query()],
    caller: TheCaller,
    service: TheService,
) -> Response:
    """The same JSON as `counterlend report KIND NAME --json`."""
    return await _report(service, caller, name, kind, options)


@router.post("/v1/products/{name}/reports/cutoff", **_AS_A_JOB)
async def value_draft(
    name: LiveProduct, options: DraftOptions, caller: TheCaller, service: TheService
) -> Response:
    """The cut-off report, with a draft product file valued beside the logged policy."""
    return await _report(service, caller, name, "cutoff", options)


@router.get("/v1/jobs/{job_id}", **_AS_A_JOB)
async def get_job(job_id: uuid.UUID, caller: TheCaller, service: TheService) -> Response:
    """Wait again for a result that was not ready in time."""
    return await _result(service, caller, str(job_id))


async def _report(
    service: Service, caller: Caller, name: str, kind: ReportKind, options: ReportOptions
) -> Response:
    arguments = options.model_dump(mode="json", exclude_none=True) | {"kind": kind}
    try:
        ReportQuestion.model_validate(arguments)
    except ValidationError as error:
        raise invalid_input(error.errors(), under=["kind"]) from None
    job_id = await in_thread(submit, service.database, service.clock, "report", name, arguments)
    return await _result(service, caller, job_id)


async def _result(service: Service, caller: Caller, job_id: str) -> Response:
    result = await wait_for(service.database, caller, job_id, WAIT_SECONDS)
    if result is not None:
        return Response(result, media_type="application/json")
    location = f"/v1/jobs/{job_id}"
    return Json({"job_id": job_id, "location": location}, 202, {"Location": location})
