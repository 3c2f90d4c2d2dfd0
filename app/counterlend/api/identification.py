"""Routes for the identification registry."""

from fastapi import APIRouter, Response
from pydantic import BaseModel

from counterlend.api.jobs import AS_A_JOB, run_job
from counterlend.api.routing import Json, LiveProduct, TheCaller, TheService, allow
from counterlend.database.threads import in_thread
from counterlend.evaluation.entries import Entry, list_entries
from counterlend.keys.roles import Role

router = APIRouter(tags=["Reports"], dependencies=allow(Role.ANALYST))


class Registry(BaseModel):
    estimates: list[Entry]


@router.get("/v1/products/{name}/identification", response_model=Registry)
async def list_estimates(name: LiveProduct, service: TheService) -> Response:
    """Each estimate in use, with its assumption and the latest result of its live check."""
    release = service.catalogue.get(name).release

    def read() -> Registry:
        with service.database.read() as connection:
            return Registry(estimates=list_entries(connection, release))

    return Json((await in_thread(read)).model_dump())


@router.post("/v1/products/{name}/identification/checks", **AS_A_JOB)
async def recheck_estimates(name: LiveProduct, caller: TheCaller, service: TheService) -> Response:
    """Run the live checks now, rather than on their schedule, and list the estimates."""
    return await run_job(service, caller, "identification", name, {})
