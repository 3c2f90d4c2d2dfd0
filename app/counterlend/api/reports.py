"""Routes for reports. A fresh one runs as a job, outside the workers, while the request waits."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response
from orjson import Fragment
from pydantic import BaseModel, Field, ValidationError

from counterlend.api.jobs import AS_A_JOB, run_job
from counterlend.api.routing import Json, LiveProduct, TheCaller, TheService, allow
from counterlend.api.service import Service
from counterlend.database.threads import in_thread
from counterlend.keys.roles import Caller, Role
from counterlend.monitoring.stored import REPORTS, read_reports
from counterlend.outcomes.questions import DraftOptions, ReportKind, ReportOptions, ReportQuestion
from counterlend.validation import invalid_input

router = APIRouter(tags=["Reports"], dependencies=allow(Role.ANALYST))


class LatestReport(BaseModel):
    report: dict[str, Any] | None = Field(description="Null until a run has succeeded.")
    computed_at: datetime | None
    running: bool
    failure: str | None = Field(description="Of the last run, which may be later than `report`.")


@router.get("/v1/products/{name}/reports/{kind}/latest", response_model=LatestReport)
async def get_latest_report(
    name: LiveProduct,
    kind: Annotated[str, Path(pattern=f"^({'|'.join(REPORTS)})$")],
    service: TheService,
) -> Json:
    """The result of the last scheduled run. It computes nothing, so it is cheap enough to poll."""

    def read() -> Json:
        with service.database.read() as connection:
            stored = read_reports(connection, name, [kind])[kind]
        state = {field: getattr(stored, field) for field in ("computed_at", "running", "failure")}
        return Json({"report": Fragment(stored.text or "null"), **state})

    return await in_thread(read)


@router.get("/v1/products/{name}/reports/challenger", **AS_A_JOB)
async def compare_challenger(name: LiveProduct, caller: TheCaller, service: TheService) -> Response:
    """The `challenger` alias beside the live model, on the same applications."""
    return await run_job(service, caller, "challenger", name, {})


@router.get("/v1/products/{name}/reports/{kind}", **AS_A_JOB)
async def get_report(
    name: LiveProduct,
    kind: ReportKind,
    options: Annotated[ReportOptions, Query()],
    caller: TheCaller,
    service: TheService,
) -> Response:
    """The same JSON as `counterlend report KIND NAME --json`."""
    return await _report(service, caller, name, kind, options)


@router.post("/v1/products/{name}/reports/cutoff", **AS_A_JOB)
async def value_draft(
    name: LiveProduct, options: DraftOptions, caller: TheCaller, service: TheService
) -> Response:
    """The cut-off report, with a draft product file valued beside the logged policy."""
    return await _report(service, caller, name, "cutoff", options)


async def _report(
    service: Service, caller: Caller, name: str, kind: ReportKind, options: ReportOptions
) -> Response:
    arguments = options.model_dump(mode="json", exclude_none=True) | {"kind": kind}
    try:
        ReportQuestion.model_validate(arguments)
    except ValidationError as error:
        raise invalid_input(error.errors(), under=["kind"]) from None
    return await run_job(service, caller, "report", name, arguments)
