"""Thousands of rows in or out in one call, below SQLAlchemy's cost per row."""

import contextlib
import itertools
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.pq import ExecStatus

from counterlend.database.columns import Instant
from counterlend.database.connection import DatabaseUnavailableError

type Rows = Collection[tuple[Any, ...]]
_ROWS_PER_STATEMENT = 256


@contextlib.contextmanager
def driver_cursor(connection: sa.Connection) -> Iterator[Any]:
    """The driver's own cursor, inside the connection's transaction."""
    try:
        with contextlib.closing(connection.connection.cursor()) as cursor:
            yield cursor
    except (psycopg.OperationalError, psycopg.InternalError, sqlite3.OperationalError) as error:
        raise DatabaseUnavailableError(str(error).partition("\n")[0]) from error


def insert_rows(connection: sa.Connection, columns: Sequence[sa.Column[Any]], rows: Rows) -> None:
    into = f"{columns[0].table.name} ({_names(columns)})"
    with driver_cursor(connection) as cursor:
        if connection.dialect.name == "sqlite":
            for values, cells in _as_values(connection.dialect, columns, rows):
                cursor.execute(f"INSERT INTO {into} {values}", cells)
            return
        with cursor.copy(f"COPY {into} FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(_type_names(connection.dialect, columns))
            for row in rows:
                copy.write_row(row)


def copy_out(cursor: psycopg.Cursor[Any], query: str, rows: int) -> Iterator[bytearray]:
    """PostgreSQL only: the query's result as CSV, this many rows at a time.

    It calls libpq directly, since psycopg's own loop costs more for a row than the server does.
    """
    libpq, text = cursor.connection.pgconn, bytearray()
    result = libpq.exec_(f"COPY ({query}) TO STDOUT (FORMAT CSV, ENCODING UTF8)".encode())
    while result.status == ExecStatus.COPY_OUT:
        for _ in range(rows):
            size, row = libpq.get_copy_data(0)
            if size < 0:
                [result] = iter(libpq.get_result, None)
                break
            text += row
        if text:
            yield text
            text = bytearray()
    if result.status != ExecStatus.COMMAND_OK:
        raise psycopg.errors.error_from_result(result)


def find_rows(
    connection: sa.Connection,
    columns: Sequence[sa.Column[Any]],
    by: Sequence[sa.Column[Any]],
    keys: Rows,
) -> list[tuple[Any, ...]]:
    """The rows whose `by` columns, with which an index must begin, equal one of the distinct keys.

    Each statement forces one probe of that index per key. A planner that went by the statistics of
    a growing table would scan it.
    """
    if not keys:
        return []
    table, dialect = columns[0].table.name, connection.dialect
    match = " AND ".join(f"{column.name} = column{n}" for n, column in enumerate(by, 1))
    with driver_cursor(connection) as cursor:
        if dialect.name == "sqlite":
            found = []
            for values, cells in _as_values(dialect, by, keys):
                query = f"SELECT {_names(columns)} FROM ({values}) CROSS JOIN {table} ON {match}"
                found += cursor.execute(query, cells).fetchall()
            return [*_for_sqlite(dialect, columns, found, reading=True)]
        arrays = ", ".join(f"%b::{name}[]" for name in _type_names(dialect, by))
        aliases = ", ".join(f"column{n + 1}" for n in range(len(by)))
        cursor.execute(
            f"SELECT found.* FROM unnest({arrays}) AS wanted ({aliases}), "
            f"LATERAL (SELECT {_names(columns)} FROM {table} WHERE {match} OFFSET 0) AS found",
            [list(values) for values in zip(*keys, strict=True)],
            binary=True,
        )
        return list(cursor.fetchall())


def _names(columns: Sequence[sa.Column[Any]]) -> str:
    return ", ".join(column.name for column in columns)


def _as_values(
    dialect: sa.Dialect, columns: Sequence[sa.Column[Any]], rows: Rows
) -> Iterator[tuple[str, list[Any]]]:
    """SQLite's VALUES clauses, with their cells. Few lengths occur, so each is compiled once."""
    marks, left = f"({', '.join('?' * len(columns))})", len(rows)
    converted = _for_sqlite(dialect, columns, rows, reading=False)
    while left:
        count = min(_ROWS_PER_STATEMENT, 1 << left.bit_length() - 1)
        cells = [*itertools.chain.from_iterable(itertools.islice(converted, count))]
        yield f"VALUES {', '.join([marks] * count)}", cells
        left -= count


def _type_names(dialect: sa.Dialect, columns: Sequence[sa.Column[Any]]) -> list[str]:
    return [column.type.compile(dialect).lower() for column in columns]


def _for_sqlite(
    dialect: sa.Dialect, columns: Sequence[sa.Column[Any]], rows: Rows, *, reading: bool
) -> Iterator[tuple[Any, ...]]:
    """SQLite holds dates and times as text, in SQLAlchemy's spelling."""
    by_column: list[Any] = list(zip(*rows, strict=True))
    for index, column in enumerate(columns if rows else ()):
        if isinstance(column.type, sa.Date | Instant):
            kind = column.type.dialect_impl(dialect)
            convert = (
                kind.result_processor(dialect, None) if reading else kind.bind_processor(dialect)
            )
            assert convert is not None
            by_column[index] = map(cache(convert), by_column[index])
    return zip(*by_column, strict=True)
