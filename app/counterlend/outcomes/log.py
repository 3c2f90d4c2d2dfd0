"""Load the decision log, one row per application, labelled by the loan events."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
import sqlalchemy as sa

from counterlend.database.decision_tables import decisions
from counterlend.database.outcome_tables import reviews
from counterlend.database.statements import utc_day
from counterlend.outcomes.frames import APPLICATION_KEY, read_frame
from counterlend.outcomes.inputs import groupings
from counterlend.outcomes.loan_events import load_events
from counterlend.outcomes.period import Period
from counterlend_models.assessment import APPROVE, VERDICTS
from counterlend_models.holdout.labels import LoanEvents, label_loans
from counterlend_models.holdout.log import DecisionLog

_APPLICANT = (
    pl.coalesce("applicant", "application_key")
    .bin.reinterpret(dtype=pl.Int128)
    .cast(pl.Int64, wrap_numerical=True)
)
# Taken from the revision that holds the ticket.
_AS_DRAWN = "decided_on", "pd", "verdict", "ruled", "probability", "drawn"
_SEQUENCE = pl.col("sequence").cast(pl.Int32)


@dataclass(frozen=True, slots=True)
class Loaded:
    log: DecisionLog
    # In the log's order. Extra columns are the latest revision's, unless asked for `as_drawn`.
    # `sequence` numbers that revision, and `drawn_sequence` the one that the log describes.
    frame: pl.DataFrame
    events: LoanEvents | None = None  # when asked for


def load_log(
    connection: sa.Connection,
    period: Period,
    *,
    extra: Sequence[sa.ColumnElement[Any]] = (),
    decoded: Sequence[pl.Expr] = (),
    as_drawn: Sequence[str] = (),
    keep_events: bool = False,
) -> Loaded:
    """`extra` are further columns of the decisions, and `decoded` replace bulky ones.

    Protected attributes are filled in when `groups` is among the columns.
    """
    query = _revisions(connection, period, extra)
    # Few combinations of attributes occur, so each is held once.
    groups = [pl.col("groups").cast(pl.Categorical)] * ("groups" in query.selected_columns)
    decoded = [APPLICATION_KEY, _APPLICANT, _SEQUENCE, *groups, *decoded]
    frame = _one_each(read_frame(connection, query, decoded), as_drawn)
    frame = _with_reviews(frame, _last_reviews(connection, period))
    # Rows come in no fixed order, and a random split or a sum of floats would show it.
    order = frame.select(pl.arg_sort_by("decided_on", "application_key")).to_series()
    frame = pl.DataFrame([frame.drop_in_place(name).gather(order) for name in frame.columns])
    names = *_AS_DRAWN, "amount", "approved", "manual", "applicant"
    events = load_events(connection, period, frame["application_key"], every_report=keep_events)
    columns = {name: frame[name].to_numpy() for name in names}
    log = DecisionLog(
        **columns,
        labels=label_loans(
            decided_on=columns["decided_on"],
            approved=columns["approved"],
            events=events,
            as_of=period.as_of,
            outcome=period.product.outcome,
        ),
        groups=groupings(frame["groups"]) if "groups" in frame else {},
    )
    return Loaded(log, frame, events if keep_events else None)


def _revisions(
    connection: sa.Connection, period: Period, extra: Sequence[sa.ColumnElement[Any]]
) -> sa.Select[*tuple[Any, ...]]:
    row = decisions.c
    verdict = sa.case(
        {name: index for index, name in enumerate(VERDICTS)}, value=row.policy_decision
    )
    return period.decisions(
        *(row.application_key, row.applicant_token.label("applicant"), row.sequence),
        *(row.pd, row.amount, row.ruled, row.probability, row.drawn),
        utc_day(connection, row.recorded_at).label("decided_on"),
        verdict.label("verdict"),
        row.ticket.is_not(None).label("has_ticket"),
        *extra,
    ).where(period.sampled(row.application_key, connection.dialect))


def _one_each(revisions: pl.DataFrame, as_drawn: Sequence[str]) -> pl.DataFrame:
    """Applicants who lose the draw revise more often than those who win it.

    So the latest revision is an effect of the draw, and the one that took the ticket says which
    population an application belongs to. The latest says only what came of it.
    """
    by_policy = pl.col("verdict") == APPROVE
    revisions = revisions.with_columns(
        approved=by_policy | pl.col("drawn"),
        latest_by_policy=by_policy,
        manual=False,
        drawn_sequence="sequence",
    )
    revised_keys = revisions["application_key"].filter(revisions["sequence"] > 1)
    was_revised = revisions["application_key"].is_in(revised_keys.implode())
    revised = revisions.filter(was_revised).sort("sequence")
    latest = revised.unique("application_key", keep="last", maintain_order=True)
    tickets = revised.filter("has_ticket").unique(
        "application_key", keep="first", maintain_order=True
    )
    both = latest.join(tickets, on="application_key", how="left", suffix=" then")
    # A draw that was kept, or the policy's approval both times, is as random as it ever was.
    unchanged = (
        (pl.col("drawn") & pl.col("drawn then"))
        | (by_policy & (pl.col("verdict then") == APPROVE))
        | ~(pl.col("approved") | pl.col("approved then"))
    )
    merged = both.with_columns(
        *(
            pl.when("has_ticket then").then(f"{name} then").otherwise(name).alias(name)
            for name in (*_AS_DRAWN, "drawn_sequence", *as_drawn)
        ),
        manual=pl.col("has_ticket then").fill_null(False) & ~unchanged,
    )
    # A column at a time, so that the whole is never held twice.
    return pl.DataFrame(
        [
            revisions.drop_in_place(name).filter(~was_revised).append(merged[name])
            for name in revisions.columns
        ]
    )


def _last_reviews(connection: sa.Connection, period: Period) -> pl.DataFrame:
    review = reviews.c
    query = (
        sa.select(
            *(decisions.c.application_key, decisions.c.sequence, review.sequence.label("turn")),
            (review.decision == "approve").label("review_approved"),
            review.amount.label("review_amount"),
        )
        .join_from(reviews, decisions, decisions.c.id == review.decision_id)
        .where(review.product == period.product.name, review.recorded_at < period.end)
        .where(period.sampled(decisions.c.application_key, connection.dialect))
    )
    in_order = read_frame(connection, query, [APPLICATION_KEY, _SEQUENCE]).sort("turn").drop("turn")
    return in_order.unique(["application_key", "sequence"], keep="last", maintain_order=True)


def _with_reviews(frame: pl.DataFrame, last_reviews: pl.DataFrame) -> pl.DataFrame:
    """A review of a revision that was then replaced counts for nothing.

    One that approves what the policy approved, for another amount, leaves that approval standing.
    """
    upheld = pl.col("review_approved") & pl.col("latest_by_policy")
    on = ["application_key", "sequence"]
    found = frame.select(on).join(last_reviews, on=on, how="left", maintain_order="left")
    reviewed = frame.hstack(found.drop(on))
    return reviewed.with_columns(
        approved=pl.coalesce("review_approved", "approved"),
        amount=pl.coalesce("review_amount", "amount"),
        manual=pl.col("manual") | (~upheld & pl.col("review_approved").is_not_null()),
    ).drop("review_approved", "review_amount", "latest_by_policy")
