"""The identification registry: each estimate in use, what it assumes, and whether that still holds.

Workers read it, so nothing here imports an estimator.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Annotated

import sqlalchemy as sa
from pydantic import BaseModel, Field

from counterlend.database.actions import Actor
from counterlend.database.connection import Database
from counterlend.database.identification_tables import identification_checks, registered_estimates
from counterlend.database.locks import take_turn
from counterlend.database.statements import insert_into
from counterlend.errors import ConflictError, InvalidInputError, NotFoundError
from counterlend.evaluation.questions import Question
from counterlend.releases.release import Release, live_release
from counterlend_models.documents import Document
from counterlend_models.evaluation.results import Check, Design, Evaluation, Status
from counterlend_models.features import Sentence
from counterlend_models.product import ProductName

MAX_REGISTERED = 20
HOLDOUT, EFFECT = "holdout", "effect:"
LIVE_CHECKS = {"dml": "overlap", "iv": "first_stage", "did": "placebo", "rdd": "density"}
# Checks are repeated all year, and a report's 5% would raise an alert on most sound estimates.
ALERT_LEVEL = 0.001


class Registration(Document):
    product: ProductName
    name: ProductName
    assumption: Sentence | None = None


class Entry(BaseModel):
    name: str
    design: Design
    reading: str = Field(description="The estimate, as it was when registered.")
    assumption: str
    registered_by: str
    check: str
    status: Status = "untested"
    check_reading: str = "Not checked yet."
    statistic: float | None = None
    p_value: float | None = None
    checked_at: datetime | None = None
    subject: Annotated[str, Field(exclude=True)]
    question: Annotated[Question | None, Field(exclude=True)] = None


def list_entries(connection: sa.Connection, release: Release) -> list[Entry]:
    name = release.product.name
    results = {
        row.subject: {
            "check_reading": row.reading,
            **{key: getattr(row, key) for key in ("status", "statistic", "p_value", "checked_at")},
        }
        for row in connection.execute(sa.select(identification_checks).filter_by(product=name))
    }
    entries = [*_of_release(release), *_registered(connection, name)]
    return [entry.model_copy(update=results.get(entry.subject)) for entry in entries]


def register(
    database: Database, actor: Actor, asked: Registration, question: Question, result: Evaluation
) -> None:
    """Takes the place of an earlier one with the same name."""
    if asked.name == HOLDOUT:
        raise InvalidInputError("The holdout registers itself. Choose another name.")
    # The check moves with the data, and needs no breakdowns.
    repeated = question.model_copy(update={"as_of": None, "learner": None, "by": []})
    with database.write() as connection:
        take_turn(connection, f"estimates {asked.product}")
        live_release(connection, asked.product)
        _retire(connection, actor, asked.product, asked.name)
        if len(list(_registered(connection, asked.product))) >= MAX_REGISTERED:
            raise ConflictError(
                f"A product may have {MAX_REGISTERED} registered estimates. Retire one first."
            )
        row = sa.insert(registered_estimates).values(
            recorded_at=actor.clock(),
            product=asked.product,
            name=asked.name,
            actor=actor.name,
            question=repeated.model_dump_json(exclude_defaults=True),
            assumption=asked.assumption or result.assumption,
            reading=result.reading,
        )
        number = connection.scalar(row.returning(registered_estimates.c.id))
        store_check(
            connection, asked.product, f"registered {number}", live_check(result), actor.clock()
        )
        actor.record(connection, "estimate registered", asked.product, name=asked.name)


def retire(database: Database, actor: Actor, product: str, name: str) -> None:
    with database.write() as connection:
        if not _retire(connection, actor, product, name):
            raise NotFoundError(
                f"Nobody has registered {name!r} for {product!r}. The holdout and the model's "
                "effects leave the registry with their release."
            )
        actor.record(connection, "estimate retired", product, name=name)


def live_check(result: Evaluation) -> Check:
    check = result.check(LIVE_CHECKS[result.design])
    if check.status == "failed" and not (check.material and (check.p_value or 0) < ALERT_LEVEL):
        return replace(
            check, status="passed", reading=f"{check.reading} That is too slight for an alert."
        )
    return check


def store_check(
    connection: sa.Connection, product: str, subject: str, check: Check, now: datetime
) -> None:
    found = {key: getattr(check, key) for key in ("status", "reading", "statistic", "p_value")}
    row = insert_into(connection, identification_checks).values(
        product=product, subject=subject, checked_at=now, **found
    )
    connection.execute(
        row.on_conflict_do_update(
            index_elements=["product", "subject"], set_=found | {"checked_at": now}
        )
    )


def _retire(connection: sa.Connection, actor: Actor, product: str, name: str) -> bool:
    standing = sa.update(registered_estimates).filter_by(
        product=product, name=name, retired_at=None
    )
    return bool(connection.execute(standing.values(retired_at=actor.clock())).rowcount)


def _of_release(release: Release) -> Iterator[Entry]:
    if release.product.holdout.is_on:
        yield Entry(
            name=HOLDOUT,
            design="holdout",
            reading="The default rate of declined applicants, in the holdout report.",
            assumption="Applicants are drawn at random, with the probabilities that were logged.",
            registered_by=f"policy {release.policy_version}",
            check="draws",
            subject=HOLDOUT,
        )
    for name, effect in release.bundle.effects.fitted.items():
        yield Entry(
            name=EFFECT + name,
            design="dml",
            reading=effect.reading,
            assumption=effect.assumption,
            registered_by=f"model {release.model_version}",
            check="overlap",
            subject=f"model {release.model_version} {name}",
        )


def _registered(connection: sa.Connection, product: str) -> Iterator[Entry]:
    query = sa.select(registered_estimates).filter_by(product=product, retired_at=None)
    for row in connection.execute(query.order_by(registered_estimates.c.id)).all():
        question = Question.model_validate_json(row.question)
        yield Entry(
            name=row.name,
            design=question.design,
            reading=row.reading,
            assumption=row.assumption,
            registered_by=row.actor,
            check=LIVE_CHECKS[question.design],
            subject=f"registered {row.id}",
            question=question,
        )
