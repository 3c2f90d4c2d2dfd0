"""Routes for underwriters' work, and for those who wait on it."""

import uuid
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel

from counterlend.api.decision_replies import DecisionPage, reply
from counterlend.api.problems import documented
from counterlend.api.review_replies import FinalReply, ReviewReply, final_reply, review_reply
from counterlend.api.routing import Json, TheCaller, TheService, allow
from counterlend.database.threads import in_thread
from counterlend.decisions import reviews
from counterlend.decisions.reading import PageQuery, get_decision
from counterlend.keys.roles import Role

_READERS = allow(Role.ORIGINATION, Role.UNDERWRITER, Role.ANALYST)

router = APIRouter(tags=["Reviews"])


class Reviewed(ReviewReply):
    final: FinalReply


class ReviewPage(BaseModel):
    reviews: list[ReviewReply]
    next_cursor: uuid.UUID | None


@router.post(
    "/v1/decisions/{decision_id}/reviews",
    dependencies=allow(Role.UNDERWRITER),
    response_model=Reviewed,
    responses=documented(409, 410),
)
async def review_decision(
    decision_id: uuid.UUID, asked: reviews.ReviewRequest, caller: TheCaller, service: TheService
) -> Json:
    """Settle a referral, override a decision or answer an appeal. A retry is stored once."""
    review, final = await in_thread(
        reviews.record_review, service.database, service.clock, caller, decision_id, asked
    )
    return Json(review_reply(review, final.latest.application_id) | {"final": final_reply(final)})


@router.get(
    "/v1/decisions/{decision_id}/final",
    dependencies=_READERS,
    response_model=FinalReply,
    responses=documented(410),
)
async def get_final(decision_id: uuid.UUID, caller: TheCaller, service: TheService) -> Json:
    """Where the application stands, after every revision and review. Cheap enough to poll."""

    def read() -> Json:
        with service.database.read() as connection:
            decision = get_decision(connection, caller, decision_id)
            return Json(final_reply(reviews.final_of(connection, decision)))

    return await in_thread(read)


@router.get("/v1/referrals", dependencies=_READERS, response_model=DecisionPage)
async def list_referrals(
    query: Annotated[PageQuery, Query()], caller: TheCaller, service: TheService
) -> Json:
    """The underwriters' queue, oldest first."""

    def read() -> Json:
        with service.database.read() as connection:
            found, cursor = reviews.list_referrals(connection, caller, query)
        return Json({"decisions": [reply(one, caller) for one in found], "next_cursor": cursor})

    return await in_thread(read)


@router.get("/v1/reviews", dependencies=_READERS, response_model=ReviewPage)
async def list_reviews(
    query: Annotated[PageQuery, Query()], caller: TheCaller, service: TheService
) -> Json:
    """Reviews, newest first. `since` and `before` go by the time of the review."""

    def read() -> Json:
        with service.database.read() as connection:
            found, cursor = reviews.list_reviews(connection, caller, query)
        return Json({"reviews": [review_reply(*one) for one in found], "next_cursor": cursor})

    return await in_thread(read)
