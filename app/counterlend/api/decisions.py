"""Routes that make and read decisions."""

import asyncio
import dataclasses
import uuid
from collections import defaultdict
from typing import Annotated, Any

from fastapi import APIRouter, Query
from orjson import Fragment
from pydantic import BaseModel, ConfigDict, Field, SkipValidation, ValidationError

from counterlend.api import decision_replies as replies
from counterlend.api.problems import documented, problem
from counterlend.api.review_replies import final_reply, review_reply
from counterlend.api.routing import MAX_BULK_BODY, Json, Shortcut, TheCaller, TheService, allow
from counterlend.database.threads import in_thread
from counterlend.decisions import reading
from counterlend.decisions.application import Application
from counterlend.decisions.reviews import final_of, reviews_of
from counterlend.errors import CounterlendError, UnavailableError
from counterlend.keys.roles import Role
from counterlend.validation import invalid_field

MAX_BATCH = 5_000
MAX_BATCH_REVISIONS = 20  # each waits for the commit of the one before
_DECIDERS = Role.ORIGINATION, Role.ANALYST
_READERS = Role.ORIGINATION, Role.UNDERWRITER, Role.ANALYST

router = APIRouter(tags=["Decisions"])


class Batch(BaseModel):
    model_config = ConfigDict(extra="forbid")

    # A bad row is let through as it came, so that it does not fail its neighbours.
    applications: list[
        Annotated[Application | SkipValidation[Application], Field(union_mode="left_to_right")]
    ] = Field(min_length=1, max_length=MAX_BATCH)


@router.post(
    "/v1/decisions",
    dependencies=allow(*_DECIDERS),
    response_model=replies.DecisionReply,
    responses=documented(409, 410),
)
async def decide(application: Application, caller: TheCaller, service: TheService) -> Json:
    """Decide an application. Sending it again returns the stored decision, so retry freely."""
    await service.learn_of(application.product)
    decision = await service.desk.decide(application, caller)
    return Json(replies.reply(decision, caller, stored=not application.dry_run))


@router.post(
    "/v1/decisions/batch", dependencies=allow(*_DECIDERS), response_model=replies.BatchReply
)
async def decide_batch(batch: Batch, caller: TheCaller, service: TheService) -> Json:
    """Decide many applications, with an answer or an error for each."""
    rows = [row if type(row) is Application else _validated(row) for row in batch.applications]
    if {row.product for row in rows if isinstance(row, Application)} - {*service.catalogue.live}:
        await service.catch_up()
    waiting: list[asyncio.Future[Any]] = []
    revisions: dict[tuple[str, str], set[int]] = defaultdict(set)
    for row in rows:
        try:
            if isinstance(row, ValidationError):
                raise row
            sent = revisions[row.product, row.application_id]
            sent.add(row.revision)
            if len(sent) > MAX_BATCH_REVISIONS:
                limit = f"A batch may hold {MAX_BATCH_REVISIONS} revisions of one application."
                raise invalid_field("revision", limit)
            waiting.append(service.desk.decide(row, caller))
        except (CounterlendError, ValidationError) as error:
            waiting.append(asyncio.get_running_loop().create_future())
            waiting[-1].set_result(error)
    # Rows are settled in groups, so this sleeps rarely, where `gather` would be woken for each.
    results: list[Any] = []
    for future in waiting:
        try:
            results.append(await future)
        except Exception as error:
            results.append(error)
    outages = [result for result in results if isinstance(result, UnavailableError)]
    if outages and all(isinstance(result, Exception) for result in results):
        raise outages[0]
    answers = [
        {"error": problem(result)}
        if isinstance(result, BaseException)
        else replies.reply(result, caller, stored=not getattr(row, "dry_run", False))
        for row, result in zip(rows, results, strict=True)
    ]
    return Json({"results": answers})


def _validated(row: object) -> Application | ValidationError:
    try:
        return Application.model_validate(row)
    except ValidationError as error:
        return error


@router.get("/v1/decisions", dependencies=allow(*_READERS), response_model=replies.DecisionPage)
async def list_decisions(
    query: Annotated[reading.DecisionQuery, Query()], caller: TheCaller, service: TheService
) -> Json:
    """Stored decisions, newest first. An underwriter sees only referrals and declines."""

    def read() -> Json:
        with service.database.read() as connection:
            found, cursor = reading.list_decisions(
                connection, caller, query, service.desk.identities
            )
        page = [replies.reply(decision, caller) for decision in found]
        return Json({"decisions": page, "next_cursor": cursor})

    return await in_thread(read)


@router.get(
    "/v1/decisions/{decision_id}",
    dependencies=allow(*_READERS),
    response_model=replies.DecisionRecord,
    responses=documented(410),
)
async def get_decision(decision_id: uuid.UUID, caller: TheCaller, service: TheService) -> Json:
    """One decision, with its inputs, every feature's contribution, its reviews and what stands."""

    def read() -> Json:
        with service.database.read() as connection:
            decision = reading.get_decision(connection, caller, decision_id)
            reviews, final = reviews_of(connection, decision.id), final_of(connection, decision)
        release = service.catalogue.archive.get(decision.release_id)
        record = replies.reply(decision, caller) | {
            "applicant_id": decision.applicant_id,
            "features": Fragment(decision.features or "{}"),
            **dataclasses.asdict(reading.explain(decision, release)),
            "reviews": [review_reply(review, decision.application_id) for review in reviews],
            "final": final_reply(final),
        }
        # Those who decide on a loan are not shown protected attributes.
        if caller.sees_holdout:
            record["groups"] = Fragment(decision.groups or "{}")
        return Json(record)

    return await in_thread(read)


@router.get("/v1/holdout", dependencies=allow(Role.ANALYST), response_model=replies.HoldoutPage)
async def list_holdout_draws(
    query: Annotated[reading.PageQuery, Query()], caller: TheCaller, service: TheService
) -> Json:
    """The holdout's own log: every draw, newest first."""

    def read() -> Json:
        with service.database.read() as connection:
            draws, cursor = reading.list_draws(connection, caller, query)
        return Json({"draws": draws, "next_cursor": cursor})

    return await in_thread(read)


shortcuts = [
    Shortcut("/v1/decisions", Application, _DECIDERS, decide),
    Shortcut("/v1/decisions/batch", Batch, _DECIDERS, decide_batch, MAX_BULK_BODY),
]
