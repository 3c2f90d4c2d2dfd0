"""A lock that one process holds for a while. A session lock would fail behind PgBouncer."""

import contextlib
import uuid
from datetime import timedelta

import sqlalchemy as sa

from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.database.control_tables import leases
from counterlend.database.statements import insert_into
from counterlend.errors import UnavailableError


class Lease:
    def __init__(self, database: Database, clock: Clock, name: str, *, seconds: float) -> None:
        self._database, self._clock, self._name = database, clock, name
        self._length = timedelta(seconds=seconds)
        self._holder = uuid.uuid4().hex

    def acquire(self) -> bool:
        """Take the lease if it is free, or renew it if it is ours."""
        now = self._clock()
        ours = {"holder": self._holder, "expires_at": now + self._length}
        with self._database.write() as connection:
            statement = (
                insert_into(connection, leases)
                .values(name=self._name, **ours)
                .on_conflict_do_update(
                    index_elements=["name"],
                    set_=ours,
                    where=(leases.c.holder == self._holder) | (leases.c.expires_at <= now),
                )
            )
            return connection.scalar(statement.returning(leases.c.name)) is not None

    def release(self) -> None:
        ours = (leases.c.name == self._name) & (leases.c.holder == self._holder)
        # With the database down, the lease runs out by itself.
        with contextlib.suppress(UnavailableError), self._database.write() as connection:
            connection.execute(sa.delete(leases).where(ours))
