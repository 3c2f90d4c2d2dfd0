"""Move a SQLite database into an empty PostgreSQL one: all of it, or nothing."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from counterlend.backups.copying import compare, continue_sequences, copy_table
from counterlend.backups.sqlite_files import opened
from counterlend.database.actions import Actor
from counterlend.database.connection import WAIT_SECONDS, Database
from counterlend.database.console_tables import sessions
from counterlend.database.migrate import VERSION_TABLE, migrate
from counterlend.disk import sync
from counterlend.errors import ConflictError, InvalidInputError, NotFoundError
from counterlend.settings import Settings

_STATEMENT_SECONDS = 6 * 3_600
# A sign-in to the console holds for the database that granted it.
_LEFT_BEHIND = {VERSION_TABLE, sessions.name}


@dataclass(frozen=True, slots=True)
class Moved:
    rows: dict[str, int]
    retired_as: str


def move_to_postgresql(
    file: Path, settings: Settings, actor: Actor, progress: Callable[[str], None]
) -> Moved:
    """Afterwards the file is renamed, or a server left on it would spend the budget again."""
    file = file.resolve()
    retired = file.with_name(f"{file.name}.moved-{actor.clock():%Y%m%dT%H%M%SZ}")
    with contextlib.closing(Database(settings)) as new:
        if new.is_sqlite:
            raise InvalidInputError(
                "Set COUNTERLEND_DATABASE_URL to the empty PostgreSQL database to move to."
            )
        _check_is_ours(file)
        url = sa.URL.create("sqlite", database=str(file)).render_as_string()
        old = Database(Settings(settings.home, url))
        with contextlib.closing(old), old.exclusive():
            migrate(old)
            migrate(new)
            with _alone(old) as source, new.write(_STATEMENT_SECONDS) as target:
                rows = _copy_all(source, target, progress)
                actor.record(target, "database moved", rows=rows)
            file.rename(retired)
            sync(file.parent)
    return Moved(rows, str(retired))


def _check_is_ours(file: Path) -> None:
    if not file.is_file():
        raise NotFoundError(f"There is no database at {file}. Check COUNTERLEND_HOME or --from.")
    with opened(file) as connection:
        query = "SELECT 1 FROM sqlite_master WHERE name = ?"
        if not connection.execute(query, [VERSION_TABLE]).fetchone():
            raise InvalidInputError(f"{file} is not a Counterlend database.")


@contextlib.contextmanager
def _alone(database: Database) -> Iterator[sa.Connection]:
    """The only connection to the file. Closing it folds the write-ahead log into the file."""
    database.close()
    with contextlib.closing(database), database.engine.connect() as connection:
        try:
            connection.exec_driver_sql("PRAGMA locking_mode = EXCLUSIVE")
            connection.exec_driver_sql("BEGIN EXCLUSIVE")
        except sa.exc.OperationalError:
            raise ConflictError(
                f"{database.url.database} is in use. Stop the service first: what it decided "
                "after the move would be left behind."
            ) from None
        yield connection


def _copy_all(
    source: sa.Connection, target: sa.Connection, progress: Callable[[str], None]
) -> dict[str, int]:
    # SQLite holds UTC times with no offset, and floats must be read back to the last digit.
    for setting in (
        "timezone = 'UTC'",
        "extra_float_digits = 3",
        f"lock_timeout = '{WAIT_SECONDS}s'",
    ):
        target.exec_driver_sql(f"SET LOCAL {setting}")
    tables, quote = _tables(source, target), target.dialect.identifier_preparer.format_table
    target.exec_driver_sql(f"LOCK TABLE {', '.join(map(quote, tables))}")
    if used := [t.name for t in tables if target.scalar(sa.select(sa.exists().select_from(t)))]:
        raise ConflictError(
            f"The PostgreSQL database already has rows in {', '.join(used)}. Move to a new "
            "database, before any server is started on it."
        )
    rows = {}
    for table in tables:
        progress(f"Copying and checking {table.name}")
        copy_table(source, target, table)
        continue_sequences(target, table)
        rows[table.name] = compare(source, target, table)
        target.exec_driver_sql(f"ANALYZE {quote(table)}")
    return rows


def _tables(source: sa.Connection, target: sa.Connection) -> list[sa.Table]:
    """Whatever the file holds, as PostgreSQL defines it, with each table after those it cites."""
    inspector, found = sa.inspect(source), sa.MetaData()
    names = set(inspector.get_table_names()) - _LEFT_BEHIND
    found.reflect(target, only=lambda name, _: name in names)
    for name in sorted(names):
        columns = {column["name"] for column in inspector.get_columns(name)}
        if name not in found.tables or columns != set(found.tables[name].c.keys()):
            raise ConflictError(
                f"The table {name} was added or changed outside Counterlend. Create the same in "
                "PostgreSQL, or undo that in SQLite. Nothing was moved."
            )
    return found.sorted_tables
