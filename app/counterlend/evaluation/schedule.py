"""When each product's live checks are due."""

from datetime import datetime, timedelta

import sqlalchemy as sa

from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.database.control_tables import products
from counterlend.jobs.queue import submit

EVERY = timedelta(hours=6)
# A server that has just started has better uses for its cores.
AFTER_START = timedelta(minutes=1)


class CheckSchedule:
    """Asks for a product's checks after each release, and then at intervals."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock, self._start = database, clock, clock() + AFTER_START
        self._due: dict[int, datetime] = {}

    def submit_due(self) -> None:
        live = sa.select(products.c.name, products.c.live_release_id)
        with self._database.read() as connection:
            found = connection.execute(live.where(products.c.live_release_id.is_not(None))).all()
        for name, release in found:
            if (now := self._clock()) >= self._due.get(release, self._start):
                submit(self._database, self._clock, "identification", name, {})
                self._due[release] = now + EVERY
