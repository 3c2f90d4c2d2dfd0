"""The route for the drift report."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from counterlend.api.jobs import AS_A_JOB, run_job
from counterlend.api.routing import LiveProduct, TheCaller, TheService, allow
from counterlend.keys.roles import Role
from counterlend.monitoring.drift_questions import DriftOptions

router = APIRouter(tags=["Reports"], dependencies=allow(Role.ANALYST))


@router.get("/v1/products/{name}/reports/drift", **AS_A_JOB)
async def get_drift_report(
    name: LiveProduct,
    options: Annotated[DriftOptions, Query()],
    caller: TheCaller,
    service: TheService,
) -> Response:
    """What has changed in the applicants and their loans, as `counterlend report drift --json`."""
    asked = options.model_dump(mode="json", exclude_defaults=True)
    return await run_job(service, caller, "drift", name, asked)
