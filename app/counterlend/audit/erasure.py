"""Blank personal data: one subject's on request, and everyone's after the retention period.

PD, amount, decision, draw, release and the keyed hashes stay, so totals and tickets are unchanged.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa
from dateutil.relativedelta import relativedelta

from counterlend.audit.holds import IN_FORCE, NAMES_THE_SUBJECT, TURN, is_held
from counterlend.audit.subjects import Subject, applications_of, asked_about
from counterlend.database.actions import Actor
from counterlend.database.audit_tables import legal_holds
from counterlend.database.connection import Database
from counterlend.database.decision_tables import counterfactuals, decisions
from counterlend.database.ids import first_id_at
from counterlend.database.job_tables import jobs
from counterlend.database.locks import take_turn
from counterlend.database.outcome_tables import reviews
from counterlend.database.scrubbing import scrub
from counterlend.database.statements import in_order_of_id
from counterlend.decisions.application import Identities
from counterlend.errors import ConflictError
from counterlend.keys.roles import Caller
from counterlend.releases.release import live_release
from counterlend_models.wording import counted

# Small enough that a transaction does not hold up decisions on SQLite.
_BLOCK_ROWS = 1_000
_SECONDS = 60


@dataclass(slots=True)
class Erased:
    decisions: int = 0
    reviews: int = 0
    counterfactuals: int = 0

    def __str__(self) -> str:
        return (
            f"{counted(self.decisions, 'decision')}, {counted(self.reviews, 'review')} and "
            f"{counted(self.counterfactuals, 'counterfactual')}"
        )


@dataclass(slots=True)
class Purged(Erased):
    held: int = 0  # applications that were due, and are under a legal hold
    before: datetime | None = None


def erase_subject(
    database: Database, actor: Actor, subject: Subject, caller: Caller | None = None
) -> Erased:
    identities, erased, now = Identities.load(database), Erased(), actor.clock()
    with database.read(_SECONDS) as connection:
        keys = applications_of(connection, subject, identities, caller)
        asked = connection.scalars(sa.select(counterfactuals.c.id).where(asked_about(keys))).all()
    with database.write(_SECONDS) as connection:
        take_turn(connection, TURN)
        if _held(connection, keys):
            raise ConflictError(
                "These records are under a legal hold, so nothing was erased. "
                "See `counterlend hold list`."
            )
        # Another applicant with the very same features may be under a hold.
        theirs = counterfactuals.c.id.in_(asked) & ~sa.func.coalesce(_about_held(), False)
        erased.counterfactuals = _blank(connection, counterfactuals, theirs, now)
        _erase_applications(connection, keys, now, erased)
        # A finished report may name a group that only this applicant was in.
        connection.execute(sa.delete(jobs).where(jobs.c.finished_at.is_not(None)))
        actor.record(connection, "erased", subject.product, decisions=erased.decisions)
    scrub(database)
    return erased


def purge(
    database: Database, actor: Actor, product: str, *, dry_run: bool = False, force: bool = False
) -> Purged:
    """Erase the applications whose last decision or review is older than the retention period."""
    now = actor.clock()
    with database.read() as connection:
        live = live_release(connection, product).product
    months, horizon = live.retention.months, live.outcome.horizon_months
    if months <= horizon and not force:
        raise ConflictError(
            f"retention.months is {months} and outcome.horizon_months is {horizon}, so loans would "
            "be erased before anything is learned from them. Nothing was erased. Lengthen the "
            "retention with `policy apply`, or add --force."
        )
    before = now - relativedelta(months=months)
    purged, after = Purged(before=before), first_id_at(datetime.min.replace(tzinfo=now.tzinfo))
    transaction = database.read if dry_run else database.write
    while True:
        with database.read(_SECONDS) as connection:
            due = connection.execute(_due(connection, product, before, after)).all()
        if not due:
            break
        keys, after = [row.application_key for row in due], due[-1].id
        with transaction(_SECONDS) as connection:
            take_turn(connection, TURN)
            held = _held(connection, keys)
            purged.held += len(held)
            free = [key for key in keys if key not in held]
            _erase_applications(connection, free, None if dry_run else now, purged)
    purged.counterfactuals += _purge_unattached(database, product, before, None if dry_run else now)
    if not dry_run:
        with database.write() as connection:
            actor.record(connection, "purged", product, decisions=purged.decisions)
        scrub(database)
    return purged


def _due(
    connection: sa.Connection, product: str, before: datetime, after: str
) -> sa.Select[str, bytes]:
    """One row for each application that has had no decision or review since `before`."""
    row, other = decisions.c, decisions.alias("other")
    reviewed = sa.exists().where(
        reviews.c.decision_id == other.c.id, reviews.c.recorded_at >= before
    )
    active = sa.exists().where(
        other.c.application_key == row.application_key, (other.c.recorded_at >= before) | reviewed
    )
    # Not simply the first revision: a later one may have been stored just as that was erased.
    earlier = sa.exists().where(
        other.c.application_key == row.application_key,
        other.c.sequence < row.sequence,
        other.c.erased_at.is_(None),
    )
    due = sa.select(row.id, row.application_key).where(
        row.id > after, row.id < first_id_at(before), row.erased_at.is_(None), ~active, ~earlier
    )
    return in_order_of_id(connection, due, row.id, product).limit(_BLOCK_ROWS)


def _purge_unattached(
    database: Database, product: str, before: datetime, now: datetime | None
) -> int:
    """Questions that named no decision could be anyone's, so any hold on the product keeps them."""
    row, count, after = counterfactuals.c, 0, ""
    on_hold = sa.exists().where(IN_FORCE, legal_holds.c.product == product)
    old = sa.select(row.id).where(row.product == product, row.id < first_id_at(before), ~on_hold)
    old = old.where(row.decision_id.is_(None), row.erased_at.is_(None)).order_by(row.id)
    while True:
        with database.read(_SECONDS) as connection:
            block = old.where(row.id > after) if after else old
            ids = connection.scalars(block.limit(_BLOCK_ROWS)).all()
        if not ids:
            return count
        with (database.write if now else database.read)(_SECONDS) as connection:
            take_turn(connection, TURN)
            count += _blank(connection, counterfactuals, row.id.in_(ids) & ~on_hold, now)
        after = ids[-1]


def _about_held() -> sa.ColumnElement[bool]:
    row = decisions.c
    held = sa.select(row.product, row.features).join_from(legal_holds, decisions, NAMES_THE_SUBJECT)
    return sa.tuple_(counterfactuals.c.product, counterfactuals.c.features).in_(
        held.where(IN_FORCE)
    )


def _held(connection: sa.Connection, keys: Sequence[bytes]) -> set[bytes]:
    key = decisions.c.application_key
    return set(connection.scalars(sa.select(key).where(key.in_(keys), is_held())))


def _erase_applications(
    connection: sa.Connection, keys: Sequence[bytes], now: datetime | None, erased: Erased
) -> None:
    theirs = decisions.c.application_key.in_(keys)
    ids = sa.select(decisions.c.id).where(theirs)
    erased.decisions += _blank(connection, decisions, theirs, now)
    erased.reviews += _blank(connection, reviews, reviews.c.decision_id.in_(ids), now)
    erased.counterfactuals += _blank(
        connection, counterfactuals, counterfactuals.c.decision_id.in_(ids), now
    )


def _blank(
    connection: sa.Connection, table: sa.Table, chosen: sa.ColumnElement[bool], now: datetime | None
) -> int:
    """Returns how many rows were blanked; with no time given, how many would be."""
    rows = chosen & table.c.erased_at.is_(None)
    if now is None:
        return connection.execute(sa.select(sa.func.count()).where(rows)).scalar_one()
    personal = {column.name: None for column in table.c if column.info.get("personal")}
    return connection.execute(
        sa.update(table).where(rows).values(erased_at=now, **personal)
    ).rowcount
