"""Routes that answer what-if questions."""

import uuid
from dataclasses import dataclass

from fastapi import APIRouter, Response

from counterlend.api.problems import documented
from counterlend.api.routing import Shortcut, TheCaller, TheService, allow
from counterlend.counterfactuals.asking import Question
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


shortcuts = [Shortcut("/v1/log_counterfactual", Question, _ASKERS, log_counterfactual)]
