"""A decision as callers see it. The models describe it to OpenAPI; `reply` builds it, faster."""

import uuid
from datetime import datetime
from typing import Any, Literal

from orjson import Fragment
from pydantic import BaseModel, Field

from counterlend.api.problems import Problem
from counterlend.api.review_replies import FinalReply, ReviewReply
from counterlend.decisions.records import Decision
from counterlend.keys.roles import Caller
from counterlend_models.assessment import Reason, Verdict


class HoldoutPart(BaseModel):
    drawn: bool
    overrode: bool
    probability: float = Field(description="The chance of a draw that really applied.")
    policy_decision: Verdict


class DecisionReply(BaseModel):
    decision_id: uuid.UUID | None = Field(description="Null for a dry run.")
    product: str
    application_id: str | None = Field(description="Null once erased.")
    revision: int
    decision: Verdict
    pd: float
    score: int
    expected_loss: float | None
    reasons: list[Reason]
    warnings: list[str]
    model_version: int
    policy_version: int
    mode: Literal["live", "shadow"] = Field(description="Do not act on a shadow decision.")
    decided_at: datetime
    holdout: HoldoutPart | None = Field(default=None, description="Analyst and admin keys only.")


class DecisionRecord(DecisionReply):
    applicant_id: str | None
    features: dict[str, Any]
    groups: dict[str, str] | None = Field(default=None, description="Analyst and admin keys only.")
    raw_score: float = Field(description="The model's log-odds, before calibration.")
    bias: float
    contributions: dict[str, float] = Field(description="With `bias`, they sum to `raw_score`.")
    reviews: list[ReviewReply] = Field(description="Of this revision, oldest first.")
    final: FinalReply


class DecisionPage(BaseModel):
    decisions: list[DecisionReply]
    next_cursor: uuid.UUID | None


class RefusedRow(BaseModel):
    error: Problem


class BatchReply(BaseModel):
    results: list[DecisionReply | RefusedRow] = Field(description="In the order sent.")


class HoldoutDraw(BaseModel):
    decision_id: uuid.UUID
    product: str
    application_id: str | None
    revision: int
    pd: float
    amount: float | None
    probability: float
    policy_decision: Verdict
    overrode: bool
    charged: float | None = Field(description="To the budget, once for each application.")
    decided_at: datetime


class HoldoutPage(BaseModel):
    draws: list[HoldoutDraw]
    next_cursor: uuid.UUID | None


def reply(decision: Decision, caller: Caller, *, stored: bool = True) -> dict[str, Any]:
    body: dict[str, Any] = {
        "decision_id": decision.id if stored else None,
        "product": decision.product,
        "application_id": decision.application_id,
        "revision": decision.revision,
        "decision": decision.decision,
        "pd": decision.pd,
        "score": decision.score,
        "expected_loss": decision.expected_loss,
        "reasons": [] if decision.decision == "approve" else Fragment(decision.reasons or "[]"),
        "warnings": Fragment(decision.warnings or "[]"),
        "model_version": decision.model_version,
        "policy_version": decision.policy_version,
        "mode": decision.mode,
        "decided_at": decision.recorded_at,
    }
    if caller.sees_holdout:
        body["holdout"] = {
            "drawn": decision.drawn,
            "overrode": decision.decision != decision.policy_decision,
            "probability": decision.probability,
            "policy_decision": decision.policy_decision,
        }
    return body
