"""Which stored events stand after corrections, and what they say of one loan."""

from datetime import date, datetime
from typing import Any

import numpy as np
import sqlalchemy as sa

from counterlend.database.decision_tables import decisions
from counterlend.database.outcome_tables import outcomes
from counterlend.decisions.records import Decision
from counterlend_models.holdout.labels import BAD, EVENTS, GOOD, LoanEvents, label_loans
from counterlend_models.tape_settings import Outcome


def standing_events(
    *, before: datetime | None = None, screen: bool = False
) -> sa.Select[*tuple[Any, ...]]:
    """The events that no later revision or retraction had superseded. `kind` indexes EVENTS.

    `screen` first lists the loans that have a correction. SQLite has no hash join, so that pays
    when it reads the whole table.
    """
    row, other = outcomes.c, outcomes.alias("correction").c
    is_correction = (other.revision > 1) | other.retracted
    superseded: sa.ColumnElement[bool] = sa.exists().where(
        *(other[name] == row[name] for name in ("application_key", "occurred_on", "event")),
        sa.tuple_(other.revision, other.retracted) > sa.tuple_(row.revision, row.retracted),
        # Implied by the last line, but it tells the planner how few rows can supersede another.
        is_correction,
        sa.true() if before is None else other.recorded_at < before,
    )
    if screen:
        corrected = sa.select(other.application_key).where(is_correction)
        superseded = row.application_key.in_(corrected) & superseded
    kind = sa.case({event: index for index, event in enumerate(EVENTS)}, value=row.event)
    return sa.select(
        row.application_key, kind.label("kind"), row.occurred_on, row.days_past_due, row.amount
    ).where(~row.retracted, ~superseded, sa.true() if before is None else row.recorded_at < before)


def events_of(connection: sa.Connection, decision: Decision) -> list[dict[str, Any]]:
    """The standing events of one application's loan, oldest first."""
    query = standing_events().where(outcomes.c.application_key == decision.application_key)
    rows = connection.execute(query.order_by(outcomes.c.occurred_on, "kind"))
    return [row._asdict() | {"event": EVENTS[row.kind]} for row in rows]


def known_outcome(
    connection: sa.Connection, decision: Decision, outcome: Outcome, today: date
) -> bool | None:
    """True if this decision's loan defaulted within the horizon, False if it is known to be good.

    None while that is open, where no loan was made, and for a revision that a later one replaced,
    as the loan was not made on its terms.
    """
    key = decision.application_key
    rows = connection.execute(standing_events().where(outcomes.c.application_key == key)).all()
    later = (decisions.c.application_key == key) & (decisions.c.sequence > decision.sequence)
    if not rows or connection.scalar(sa.select(sa.exists().where(later))):
        return None
    _, kind, occurred_on, days_past_due, amount = zip(*rows, strict=True)
    labels = label_loans(
        decided_on=np.array([decision.recorded_at.date()], dtype="M8[D]"),
        approved=np.array([True]),
        events=LoanEvents(
            loan=np.zeros(len(rows), dtype=np.int64),
            kind=np.array(kind),
            occurred_on=np.array(occurred_on, dtype="M8[D]"),
            days_past_due=np.array(days_past_due, dtype=float),
            amount=np.array(amount, dtype=float),
        ),
        as_of=today,
        outcome=outcome,
    )
    return {BAD: True, GOOD: False}.get(int(labels.status[0]))
