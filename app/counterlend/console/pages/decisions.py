"""Searching the decisions, and the underwriters' queue."""

import contextlib
import uuid
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated

from pydantic import BaseModel, Field
from starlette.responses import Response

from counterlend.console.routing import READERS, Pages
from counterlend.console.visits import View, Visit, go_to
from counterlend.decisions.application import Identifier
from counterlend.decisions.reading import DecisionQuery, PageQuery, get_decision, list_decisions
from counterlend.decisions.reviews import last_reviews, list_referrals
from counterlend.errors import InvalidInputError, NotFoundError
from counterlend.validation import validated
from counterlend_models.assessment import Verdict

_ROWS = 25
_Day = Annotated[date, Field(ge=date(1970, 1, 1), le=date(9000, 1, 1))]

pages = Pages()


class _Search(BaseModel):
    id: Identifier | None = None  # of an application, an applicant or a decision
    decision: Verdict | None = None
    first_day: _Day | None = None
    last_day: _Day | None = None
    cursor: uuid.UUID | None = None


@pages.get("/decisions", *READERS)
def search(visit: Visit) -> View | Response:
    try:
        asked = validated(_Search, **_fields(visit))
    except InvalidInputError as error:
        return View("decisions.html", {"fault": str(error), "found": []}, status=422)
    query = DecisionQuery(
        product=visit.name,
        decision=asked.decision,
        since=asked.first_day and _start_of(asked.first_day),
        before=asked.last_day and _start_of(asked.last_day + timedelta(days=1)),
        cursor=asked.cursor,
        limit=_ROWS,
    )
    changes = [{key: asked.id} for key in ("application_id", "applicant_id")] if asked.id else [{}]
    caller, identities = visit.caller, visit.service.desk.identities
    with visit.service.database.read() as connection:
        with contextlib.suppress(ValueError, NotFoundError):
            one = get_decision(connection, caller, uuid.UUID(asked.id or ""))
            return go_to(f"/products/{one.product}/decisions/{one.id}")
        lists = [
            list_decisions(connection, caller, query.model_copy(update=change), identities)
            for change in changes
        ]
        merged = sorted({one.id: one for rows, _ in lists for one in rows}.items(), reverse=True)
        found = [one for _, one in merged[:_ROWS]]
        reviews = last_reviews(connection, [one.id for one in found])
    more = len(merged) > _ROWS or any(cursor for _, cursor in lists)
    context = {"fault": None, "found": found, "reviews": reviews}
    return View("decisions.html", context | {"cursor": found[-1].id if more else None})


@pages.get("/queue", *READERS)
def queue(visit: Visit) -> View:
    query = validated(PageQuery, product=visit.name, limit=_ROWS, cursor=visit.query.get("cursor"))
    with visit.service.database.read() as connection:
        found, cursor = list_referrals(connection, visit.caller, query)
    return View("queue.html", {"found": found, "cursor": cursor, "now": visit.service.clock()})


def _fields(visit: Visit) -> dict[str, str]:
    return {key: text for key, text in visit.query.items() if key in _Search.model_fields}


def _start_of(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)
