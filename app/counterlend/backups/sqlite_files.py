"""SQLite databases, handled as whole files."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from counterlend.database.connection import Database
from counterlend.errors import CounterlendError, InvalidInputError


def file_of(database: Database) -> Path:
    if not database.is_sqlite:
        raise InvalidInputError(
            "COUNTERLEND_DATABASE_URL names PostgreSQL, which is backed up with pg_dump and "
            "restored with pg_restore. See docs/operations.md."
        )
    return Path(str(database.url.database)).resolve()


@contextlib.contextmanager
def opened(file: Path) -> Iterator[sqlite3.Connection]:
    """An existing file. What was written to it is committed on the way out."""
    try:
        connection = sqlite3.connect(f"{file.as_uri()}?mode=rw", uri=True, timeout=30)
        with contextlib.closing(connection), connection:
            yield connection
    except sqlite3.DatabaseError as error:
        raise CounterlendError(f"SQLite failed while working on {file.name}: {error}.") from error


def snapshot(file: Path, copy: Path) -> Path:
    """Copy one instant of a database in use, without its free pages or holding up its writers."""
    with opened(file) as connection:
        connection.execute("VACUUM INTO ?", [str(copy)])
    check(copy)
    return copy


def check(file: Path) -> None:
    with opened(file) as connection:
        # It looks up every row in every index, and two of those are in no order.
        connection.execute("PRAGMA cache_size = -500000")
        if connection.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
            raise CounterlendError(f"{file.name} is damaged: it fails SQLite's integrity check.")
