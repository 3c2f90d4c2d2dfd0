"""Copy one table from SQLite to PostgreSQL, and prove that the copy is the same."""

import hashlib
import itertools
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg import sql

from counterlend.database.bulk import driver_cursor
from counterlend.database.columns import Instant
from counterlend.errors import CounterlendError

# Each COPY ends before the next begins, so rows cannot pile up in front of a slow server.
_ROWS_PER_COPY = 5_000
_ROWS_PER_FETCH = 250


def copy_table(source: sa.Connection, target: sa.Connection, table: sa.Table) -> None:
    """PostgreSQL parses SQLite's own spelling of each value. `target` must be in UTC."""
    names = [column.name for column in table.c if column.computed is None]
    select = sa.select(sa.table(table.name, *map(sa.column, names)))
    statement = sql.SQL("COPY {} ({}) FROM STDIN").format(
        sql.Identifier(table.name), sql.SQL(", ").join(map(sql.Identifier, names))
    )
    try:
        with driver_cursor(source) as rows, driver_cursor(target) as cursor:
            rows.execute(str(select.compile(source)))
            for first in rows:
                with cursor.copy(statement) as copy:
                    for row in itertools.chain([first], itertools.islice(rows, _ROWS_PER_COPY)):
                        copy.write_row(row)
    except psycopg.Error as error:
        # Its message would quote the row.
        raise CounterlendError(
            f"PostgreSQL refused a row of {table.name} ({type(error).__name__}). Nothing was moved."
        ) from None


def continue_sequences(target: sa.Connection, table: sa.Table) -> None:
    quoted = target.dialect.identifier_preparer.quote(table.name)
    for column in table.c:
        if column.autoincrement is True:
            sequence = sa.func.pg_get_serial_sequence(quoted, column.name)
            target.execute(sa.select(sa.func.setval(sequence, sa.func.max(column))))


def compare(source: sa.Connection, target: sa.Connection, table: sa.Table) -> int:
    """Read both tables as the service would, and return the number of rows if they are equal."""
    columns = (sa.column(column.name, _portable(column.type)) for column in table.c)
    query = sa.select(sa.table(table.name, *columns))
    original = _summary(source, query)
    if original != _summary(target, query):
        raise CounterlendError(
            f"The copy of {table.name} differs from the original. Nothing was moved."
        )
    return original[0]


def _portable(kind: sa.types.TypeEngine[Any]) -> sa.types.TypeEngine[Any]:
    return Instant() if isinstance(kind, sa.DateTime) else kind.as_generic()


def _summary(connection: sa.Connection, query: sa.Select[Any]) -> tuple[int, int]:
    """The count of rows and the sum of their hashes, which needs no common sort order."""
    count = total = 0
    for row in connection.execute(query.execution_options(yield_per=_ROWS_PER_FETCH)):
        count += 1
        total += int.from_bytes(hashlib.sha256(repr(tuple(row)).encode()).digest())
    return count, total
