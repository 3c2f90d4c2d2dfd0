"""Rows of the decision and holdout tables."""

from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from counterlend.database.decision_tables import decisions
from counterlend_models.assessment import Verdict


class Decision(NamedTuple):
    id: str
    recorded_at: datetime
    product: str
    application_key: bytes
    applicant_token: bytes | None
    fingerprint: bytes
    revision: int
    sequence: int
    release_id: int
    model_version: int
    policy_version: int
    key_id: str
    mode: str
    decision: Verdict
    policy_decision: Verdict
    ruled: bool
    pd: float
    score: int
    amount: float | None
    expected_loss: float | None
    ticket: int | None
    probability: float
    drawn: bool
    # Erasure blanks these. The last four are JSON.
    application_id: str | None
    applicant_id: str | None
    features: str | None
    groups: str | None
    reasons: str | None
    warnings: str | None

    @property
    def is_erased(self) -> bool:
        return self.application_id is None


SELECT_DECISIONS = sa.select(*(decisions.c[name] for name in Decision._fields))


class LoggedDraw(NamedTuple):
    decision_id: str
    recorded_at: datetime
    product: str
    probability: float
    policy_decision: Verdict
    charged_cents: int | None
    lease_id: str | None
    debit: int
