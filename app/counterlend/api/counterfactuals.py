"""Routes that answer what-if questions."""

import uuid
from dataclasses import dataclass

from fastapi import APIRouter, Response

from counterlend.api.jobs import AS_A_JOB, run_job
from counterlend.api.problems import documented
from counterlend.api.routing import (
    MAX_BULK_BODY,
    Json,
    LiveProduct,
    Shortcut,
    TheCaller,
    TheService,
    allow,
)
from counterlend.counterfactuals.asking import Question
from counterlend.counterfactuals.scenario import Stressed, StressRequest, stress_applicants
from counterlend.database.threads import in_thread
from counterlend.keys.roles import Role
from counterlend_models.causal.questions import Answer

_ASKERS = Role.ORIGINATION, Role.ANALYST

router = APIRouter(tags=["Counterfactuals"])


@dataclass(frozen=True)
class CounterfactualReply(Answer):
    counterfactual_id: uuid.UUID


@router.post(
    "/v1/log_counterfactual",
    dependencies=allow(*_ASKERS),
    response_model=CounterfactualReply,
    responses=documented(410),
)
async def log_counterfactual(
    question: Question, caller: TheCaller, service: TheService
) -> Response:
    """Estimate how the PD would change under an intervention, and store the answer."""
    await service.learn_of(question.product)
    stored = await service.adviser.ask(question, caller)
    # The stored text, with one key put in front, is the reply.
    body = f'{{"counterfactual_id":"{stored.id}",{stored.answer[1:]}'
    return Response(body, media_type="application/json")


@router.post(
    "/v1/products/{name}/stress",
    dependencies=allow(Role.ANALYST),
    max_body_size=MAX_BULK_BODY,
    response_model=Stressed,
    responses=AS_A_JOB["responses"],
)
async def stress(
    name: LiveProduct, request: StressRequest, caller: TheCaller, service: TheService
) -> Response:
    """Estimate what an intervention would do to the default rate and the expected loss."""
    if request.applicants is None:
        scenario = request.model_dump(exclude={"applicants"})
        return await run_job(service, caller, "stress", name, scenario)
    release = service.catalogue.get(name).release
    return Json(await in_thread(stress_applicants, release, request, request.applicants))


shortcuts = [Shortcut("/v1/log_counterfactual", Question, _ASKERS, log_counterfactual)]
