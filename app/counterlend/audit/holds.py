"""Legal holds, which stop erasure and the retention purge until they are lifted."""

from typing import Any

import sqlalchemy as sa

from counterlend.audit.subjects import Subject, applications_of, product_names
from counterlend.database.actions import Actor
from counterlend.database.audit_tables import legal_holds
from counterlend.database.connection import Database
from counterlend.database.decision_tables import decisions
from counterlend.database.locks import take_turn
from counterlend.decisions.application import Identities
from counterlend.errors import NotFoundError

# Holds and erasures take turns, so that nothing is erased after its hold was confirmed.
TURN = "erasure"
IN_FORCE = legal_holds.c.lifted_at.is_(None)
NAMES_THE_SUBJECT = (legal_holds.c.subject == decisions.c.applicant_token) | (
    legal_holds.c.subject == decisions.c.application_key
)


def place_hold(database: Database, actor: Actor, target: Subject | str, reason: str) -> list[int]:
    """Hold a subject, or a whole product by its name. Returns an id for each product."""
    identities = Identities.load(database)
    with database.write(60) as connection:
        take_turn(connection, TURN)
        subjects: dict[str, bytes] | dict[str, None]
        if isinstance(target, str):
            subjects = dict.fromkeys(product_names(connection, target))
        else:
            # A mistyped id would hold nothing, and say that it had.
            applications_of(connection, target, identities, None)
            subjects = target.hashes(product_names(connection, target.product), identities)
        new = sa.insert(legal_holds).values(
            actor=actor.name, reason=reason, recorded_at=actor.clock()
        )
        ids = []
        for name, subject in subjects.items():
            placed = new.values(product=name, subject=subject).returning(legal_holds.c.id)
            ids.append(connection.execute(placed).scalar_one())
            actor.record(connection, "hold placed", name, hold=ids[-1])
    return ids


def lift_hold(database: Database, actor: Actor, hold_id: int) -> None:
    lift = sa.update(legal_holds).where(legal_holds.c.id == hold_id, IN_FORCE)
    with database.write() as connection:
        lifted = lift.values(lifted_at=actor.clock(), reason=None).returning(legal_holds.c.product)
        if (product := connection.scalar(lifted)) is None:
            raise NotFoundError("No hold in force has that id. See `counterlend hold list`.")
        actor.record(connection, "hold lifted", product, hold=hold_id)


def list_holds(database: Database) -> list[dict[str, Any]]:
    hold = legal_holds.c
    shown = hold.id, hold.product, hold.subject.is_(None).label("whole_product"), hold.reason
    query = sa.select(*shown, hold.actor, hold.recorded_at).where(IN_FORCE).order_by(hold.id)
    with database.read() as connection:
        return [row._asdict() for row in connection.execute(query)]


def is_held() -> sa.Exists:
    """A condition on a row of `decisions`."""
    hold, row = legal_holds.c, decisions.c
    covers = hold.subject.is_(None) | NAMES_THE_SUBJECT
    return sa.exists().where(IN_FORCE, hold.product == row.product, covers)
