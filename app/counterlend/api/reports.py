"""Routes for reports. Each runs as a job, outside the workers, while the request waits."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import ValidationError

from counterlend.api.jobs import AS_A_JOB, run_job
from counterlend.api.routing import LiveProduct, TheCaller, TheService, allow
from counterlend.api.service import Service
from counterlend.keys.roles import Caller, Role
from counterlend.outcomes.questions import DraftOptions, ReportKind, ReportOptions, ReportQuestion
from counterlend.validation import invalid_input

router = APIRouter(tags=["Reports"], dependencies=allow(Role.ANALYST))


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
