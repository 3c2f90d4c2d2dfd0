"""Answer what-if questions, and store each answer before giving it."""

import uuid
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple, Self

import orjson
import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field, model_validator

from counterlend.clock import Clock
from counterlend.database.appends import make_appender
from counterlend.database.batching import Batcher, Waiting
from counterlend.database.connection import Database
from counterlend.database.decision_tables import counterfactuals
from counterlend.database.ids import new_ids
from counterlend.database.threads import in_thread
from counterlend.decisions.application import Features, canonical
from counterlend.decisions.reading import get_decision
from counterlend.errors import ErasedError, NotFoundError
from counterlend.keys.roles import Caller
from counterlend.outcomes.standing import known_outcome
from counterlend.releases.catalogue import Catalogue
from counterlend.releases.release import Release
from counterlend.validation import invalid_field
from counterlend_models.assessment import Verdict
from counterlend_models.causal.changes import Change
from counterlend_models.causal.interventions import Refusal
from counterlend_models.causal.questions import answer_questions
from counterlend_models.features import Name
from counterlend_models.product import ProductName

MAX_CHANGES = 20


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    product: ProductName
    features: Features | None = None
    decision_id: uuid.UUID | None = Field(
        default=None, description="Asks about a stored decision, under the release that made it."
    )
    intervention: dict[Name, Change] = Field(min_length=1, max_length=MAX_CHANGES)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.features is None) == (self.decision_id is None):
            raise ValueError("Give either features or a decision_id.")
        return self


class StoredAnswer(NamedTuple):
    id: str
    recorded_at: datetime
    product: str
    release_id: int
    key_id: str
    decision_id: str | None
    # JSON. Erasure blanks them.
    answer: str
    features: str | None
    intervention: str | None


@dataclass(frozen=True, slots=True)
class _Asked:
    question: Question
    key_id: str
    release: Release
    features: dict[str, Any]
    defaulted: bool | None = None  # what the loan did, where that is known
    told: Verdict | None = None  # the stored decision, for a caller who may not see the holdout


type _Pending = Waiting[_Asked, StoredAnswer]


def get_answer(
    connection: sa.Connection, caller: Caller, product: str, answer_id: uuid.UUID
) -> StoredAnswer:
    """An analyst's answer may show a holdout loan, so other roles read only their own."""
    query = sa.select(*(counterfactuals.c[name] for name in StoredAnswer._fields))
    own = {} if caller.sees_holdout else {"key_id": caller.key_id}
    row = connection.execute(query.filter_by(id=str(answer_id), product=product, **own)).first()
    if row is None:
        raise NotFoundError("There is no such answer, or this key may not read it.")
    if row.answer is None:
        raise ErasedError
    return StoredAnswer(*row)


class Adviser:
    """One per worker. Answers and stores its concurrent questions together."""

    def __init__(self, database: Database, catalogue: Catalogue, clock: Clock) -> None:
        self._database, self._catalogue, self._clock = database, catalogue, clock
        self._appender = make_appender(database)
        self._batcher = Batcher(self._answer_and_store)

    async def ask(self, question: Question, caller: Caller) -> StoredAnswer:
        caller.require_product(question.product)
        release = self._catalogue.get(question.product).release
        if question.decision_id is None:
            features = release.schema.check(question.features or {})
            asked = _Asked(question, caller.key_id, release, features)
        else:
            asked = await in_thread(self._about_decision, question, question.decision_id, caller)
        return await self._batcher.submit(asked)

    def require_room(self) -> None:
        self._batcher.require_room()

    async def close(self) -> None:
        await self._batcher.drain()
        await self._appender.close()

    def _about_decision(self, question: Question, decision_id: uuid.UUID, caller: Caller) -> _Asked:
        with self._database.read() as connection:
            decision = get_decision(connection, caller, decision_id)
            if decision.product != question.product:
                raise invalid_field("decision_id", "This decision belongs to another product.")
            release, today = self._catalogue.archive.get(decision.release_id), self._clock().date()
            defaulted = known_outcome(connection, decision, release.product.outcome, today)
        features = orjson.loads(decision.features or "{}")
        told = None if caller.sees_holdout else decision.decision
        return _Asked(question, caller.key_id, release, features, defaulted, told)

    async def _answer_and_store(self, group: list[_Pending]) -> None:
        by_release = defaultdict(list)
        for one in group:
            by_release[one.item.release].append(one)
        now = self._clock()
        answered = [pair for items in by_release.items() for pair in _answer(*items, now)]
        if answered:
            await self._appender.append(counterfactuals, [row for _, row in answered])
        for one, row in answered:
            one.settle(row)


def _answer(
    release: Release, group: list[_Pending], now: datetime
) -> list[tuple[_Pending, StoredAnswer]]:
    """Settle the refusals, and return the rest with their rows."""
    results = answer_questions(
        product=release.product,
        model=release.bundle.model,
        effects=release.bundle.effects,
        supplied=release.schema.columns([one.item.features for one in group]),
        interventions=[one.item.question.intervention for one in group],
        outcomes=[one.item.defaulted for one in group],
    )
    answered = []
    for one, result, answer_id in zip(group, results, new_ids(now, len(group)), strict=True):
        if isinstance(result, Refusal):
            one.settle(invalid_field(result.field, result.reason))
            continue
        if one.item.told is not None:
            result = replace(result, decision=one.item.told)
        question = one.item.question
        changes = {name: change.model_dump() for name, change in question.intervention.items()}
        row = StoredAnswer(
            answer_id,
            now,
            question.product,
            release.id,
            one.item.key_id,
            None if question.decision_id is None else str(question.decision_id),
            orjson.dumps(result).decode(),
            None if question.decision_id else canonical(one.item.features),
            orjson.dumps(changes).decode(),
        )
        answered.append((one, row))
    return answered
