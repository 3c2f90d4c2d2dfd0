"""Remove what was erased from SQLite's files."""

import time

from counterlend.database.connection import Database
from counterlend.errors import UnavailableError

_ATTEMPTS = 10


def scrub(database: Database) -> None:
    """`secure_delete` has zeroed the pages, but the write-ahead log still holds their old form."""
    if not database.is_sqlite:
        return
    for _ in range(_ATTEMPTS):
        with database.exclusive(), database.engine.connect() as connection:
            # It waits for readers while it keeps writers out, so it may not wait long.
            connection.exec_driver_sql("PRAGMA busy_timeout = 200")
            blocked = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            connection.invalidate()
        if not blocked:
            return
        time.sleep(1)
    raise UnavailableError(
        "The records are erased, but a long read keeps their old form in SQLite's write-ahead "
        "log. Run this again when it has ended."
    )
