"""The route for the fairness report."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from counterlend.api.jobs import AS_A_JOB, run_job
from counterlend.api.routing import LiveProduct, TheCaller, TheService, allow
from counterlend.keys.roles import Role
from counterlend.monitoring.fairness_questions import FairnessOptions

router = APIRouter(tags=["Reports"], dependencies=allow(Role.ANALYST))


@router.get("/v1/products/{name}/reports/fairness", **AS_A_JOB)
async def get_fairness_report(
    name: LiveProduct,
    options: Annotated[FairnessOptions, Query()],
    caller: TheCaller,
    service: TheService,
) -> Response:
    """How each protected group fares. The same JSON as `counterlend report fairness --json`."""
    arguments = options.model_dump(mode="json", exclude_defaults=True)
    return await run_job(service, caller, "fairness", name, arguments)
