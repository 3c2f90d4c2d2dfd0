"""People's decisions on applications. The service's own decision stays as it was made."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal, NamedTuple, Self

import orjson
import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field, model_validator

from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.database.decision_tables import IS_QUEUED, decisions
from counterlend.database.ids import new_ids
from counterlend.database.locks import take_turn
from counterlend.database.outcome_tables import reviews
from counterlend.decisions.application import Identifier
from counterlend.decisions.reading import (
    PageQuery,
    get_decision,
    later_revision,
    page,
    products_asked,
    visible_to,
)
from counterlend.decisions.records import SELECT_DECISIONS, Decision
from counterlend.errors import ConflictError
from counterlend.keys.roles import Caller
from counterlend.validation import invalid_field
from counterlend_models.assessment import Verdict
from counterlend_models.features import NOT_BLANK
from counterlend_models.product import Money

MAX_REVIEWS = 100
type Kind = Literal["referral", "override", "appeal"]


class ReviewReason(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    code: Identifier = Field(default="other", description="The lender's own, for counting.")
    text: str = Field(max_length=500, pattern=NOT_BLANK)

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: object) -> object:
        return {"text": given} if isinstance(given, str) else given


class ReviewRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    decision: Literal["approve", "decline"]
    reasons: list[ReviewReason] = Field(min_length=1, max_length=10)
    reviewer: Identifier | None = Field(default=None, description="By default, the key's name.")
    kind: Kind | None = Field(
        default=None, description="By default, `referral` for a referral and otherwise `override`."
    )
    amount: Money | None = Field(default=None, description="Approved in place of the amount asked.")
    note: Annotated[str, Field(max_length=5_000, pattern=r"^[^\x00]*$")] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.amount is not None and self.decision != "approve":
            raise ValueError("Only an approval takes an amount.")
        return self


class Review(NamedTuple):
    id: str
    recorded_at: datetime
    product: str
    decision_id: str
    sequence: int
    # What the reviewer sent.
    kind: Kind
    decision: Verdict
    amount: float | None
    key_id: str
    reviewer: str
    reasons: str | None  # JSON. Erasure blanks it, and the note.
    note: str | None

    def repeats(self, other: Review) -> bool:
        start = self._fields.index("kind")
        return self[start:] == other[start:]


_SELECT_REVIEWS = sa.select(*(reviews.c[name] for name in Review._fields))
_REVIEWS_OF = _SELECT_REVIEWS.filter_by(decision_id=sa.bindparam("id")).order_by(reviews.c.sequence)
_LATEST_REVISION = (
    SELECT_DECISIONS.filter_by(application_key=sa.bindparam("key"))
    .order_by(decisions.c.sequence.desc())
    .limit(1)
)
_NEW_REVIEW = sa.insert(reviews)
_DEQUEUE = (
    sa.update(decisions)
    .where(decisions.c.id == sa.bindparam("reviewed"), IS_QUEUED)
    .values(dequeued_at=sa.bindparam("now"))
)


@dataclass(frozen=True, slots=True)
class Final:
    """Where an application stands: its latest revision, and the last review of that."""

    latest: Decision
    review: Review | None

    @property
    def decision(self) -> Verdict:
        return (self.review or self.latest).decision

    @property
    def amount(self) -> float | None:
        """What is approved."""
        if self.decision != "approve":
            return None
        changed = self.review.amount if self.review else None
        return self.latest.amount if changed is None else changed


def reviews_of(connection: sa.Connection, decision_id: str) -> list[Review]:
    return [Review(*row) for row in connection.execute(_REVIEWS_OF, {"id": decision_id})]


def last_reviews(connection: sa.Connection, decision_ids: Sequence[str]) -> dict[str, Review]:
    query = _SELECT_REVIEWS.where(reviews.c.decision_id.in_(decision_ids))
    rows = connection.execute(query.order_by(reviews.c.sequence))
    return {row.decision_id: Review(*row) for row in rows}


def final_of(connection: sa.Connection, decision: Decision) -> Final:
    newest = connection.execute(_LATEST_REVISION, {"key": decision.application_key})
    latest = Decision(*newest.one())
    return Final(latest, next(reversed(reviews_of(connection, latest.id)), None))


def record_review(
    database: Database, clock: Clock, caller: Caller, decision_id: uuid.UUID, asked: ReviewRequest
) -> tuple[Review, Final]:
    """A repeat of the last review returns the stored one."""
    with database.write() as connection:
        take_turn(connection, f"reviews {decision_id}")
        decision = get_decision(connection, caller, decision_id)
        earlier, now = reviews_of(connection, decision.id), clock()
        final = final_of(connection, decision)
        review = Review(
            id=new_ids(now, 1)[0],
            recorded_at=now,
            product=decision.product,
            decision_id=decision.id,
            sequence=len(earlier) + 1,
            kind=asked.kind or ("referral" if decision.decision == "refer" else "override"),
            decision=asked.decision,
            amount=asked.amount,
            key_id=caller.key_id,
            reviewer=asked.reviewer or caller.name,
            reasons=orjson.dumps([dict(reason) for reason in asked.reasons]).decode(),
            note=asked.note,
        )
        if earlier and review.repeats(earlier[-1]):
            return earlier[-1], final
        _check(review, earlier, final)
        connection.execute(_NEW_REVIEW, review._asdict())
        connection.execute(_DEQUEUE, {"reviewed": decision.id, "now": now})
    return review, Final(decision, review)


def _check(review: Review, earlier: Sequence[Review], final: Final) -> None:
    latest, after = final.latest, Final(final.latest, review)
    if latest.id != review.decision_id:
        raise ConflictError(f"Revision {latest.revision} replaced this one. Review {latest.id}.")
    if latest.mode == "shadow":
        raise ConflictError("A shadow decision is not acted on, so it takes no review.")
    if review.amount is not None and latest.amount is not None and review.amount > latest.amount:
        raise invalid_field("amount", "It is above the amount asked for, which takes a revision.")
    if len(earlier) >= MAX_REVIEWS:
        raise ConflictError(f"A decision may have at most {MAX_REVIEWS} reviews.")
    if (final.decision == "refer") != (review.kind == "referral"):
        if final.decision == "refer":
            raise invalid_field("kind", "This referral is still open, so its kind is referral.")
        raise ConflictError(
            f"No referral is open: the final decision is {final.decision}. To change it, send the "
            "kind override or appeal."
        )
    if review.kind == "appeal" and final.decision != "decline":
        raise ConflictError("Only a decline can be appealed.")
    if review.kind == "override" and (after.decision, after.amount) == (
        final.decision,
        final.amount,
    ):
        raise ConflictError(
            f"The final decision is already {final.decision}, so this overrides nothing."
        )


def list_referrals(
    connection: sa.Connection, caller: Caller, query: PageQuery
) -> tuple[list[Decision], str | None]:
    """The referrals that nobody has reviewed and no revision has replaced, oldest first.

    Every role may see such a decision.
    """
    waiting = SELECT_DECISIONS.where(
        IS_QUEUED,
        ~sa.exists().where(reviews.c.decision_id == decisions.c.id),
        ~later_revision(),
    )
    names = products_asked(connection, caller, query)
    rows, cursor = page(connection, waiting, names, query, newest_first=False)
    return [Decision(*row) for row in rows], cursor


def list_reviews(
    connection: sa.Connection, caller: Caller, query: PageQuery
) -> tuple[list[tuple[Review, str | None]], str | None]:
    """Each with its application's id, newest first."""
    joined = _SELECT_REVIEWS.add_columns(decisions.c.application_id).join_from(
        reviews, decisions, decisions.c.id == reviews.c.decision_id
    )
    names = products_asked(connection, caller, query)
    rows, cursor = page(connection, joined.where(visible_to(caller.role)), names, query)
    return [(Review(*row[:-1]), row[-1]) for row in rows], cursor
