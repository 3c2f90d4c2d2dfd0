"""Reviews and final decisions as callers see them."""

import uuid
from datetime import datetime
from typing import Any, Literal

from orjson import Fragment
from pydantic import BaseModel, Field

from counterlend.decisions.reviews import Final, Kind, Review
from counterlend_models.assessment import Reason, Verdict


class ReviewReply(BaseModel):
    review_id: uuid.UUID
    decision_id: uuid.UUID
    product: str
    application_id: str | None = Field(description="Null once erased.")
    kind: Kind
    decision: Literal["approve", "decline"]
    amount: float | None
    reasons: list[Reason]
    reviewer: str
    note: str | None
    reviewed_at: datetime


class FinalReply(BaseModel):
    decision: Verdict = Field(description="`refer` for as long as the referral waits.")
    amount: float | None = Field(description="What is approved.")
    reasons: list[Reason] = Field(
        description="Of whoever made this decision. None for an approval."
    )
    decision_id: uuid.UUID = Field(description="Of the application's latest revision.")
    revision: int
    review_id: uuid.UUID | None = Field(description="Null where the service's decision stands.")
    decided_at: datetime


def review_reply(review: Review, application_id: str | None) -> dict[str, Any]:
    return {
        "review_id": review.id,
        "decision_id": review.decision_id,
        "product": review.product,
        "application_id": application_id,
        "kind": review.kind,
        "decision": review.decision,
        "amount": review.amount,
        "reasons": Fragment(review.reasons or "[]"),
        "reviewer": review.reviewer,
        "note": review.note,
        "reviewed_at": review.recorded_at,
    }


def final_reply(final: Final) -> dict[str, Any]:
    last = final.review or final.latest
    return {
        "decision": final.decision,
        "amount": final.amount,
        # A holdout loan is stored with the policy's reasons, which would give it away.
        "reasons": [] if final.decision == "approve" else Fragment(last.reasons or "[]"),
        "decision_id": final.latest.id,
        "revision": final.latest.revision,
        "review_id": final.review and final.review.id,
        "decided_at": last.recorded_at,
    }
