"""The request path's inserts: the only code that differs between the two databases.

Rows are named tuples whose fields are columns of the table.
"""

import asyncio
import contextlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, Protocol

import asyncpg
import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from counterlend.database.connection import (
    FORCE_DURABLE,
    WAIT_SECONDS,
    Database,
    DatabaseUnavailableError,
)
from counterlend.database.decision_tables import IS_QUEUED, budget_leases, decisions, holdout_draws

# asyncpg would send any other libpq option to the server as a setting, and be refused.
_ASYNCPG_OPTIONS = {
    *("host", "port", "user", "password", "passfile", "dbname", "service", "options"),
    *("sslmode", "sslcert", "sslkey", "sslrootcert", "sslcrl", "sslpassword"),
    *("target_session_attrs", "application_name"),
}
_POSTGRESQL = sa.make_url("postgresql+asyncpg://").get_dialect()()
# The fields, and whether there are several rows.
type _Shape = tuple[tuple[str, ...], bool]


class RolledBackError(Exception):
    """Nothing was stored: a budget lease was taken back, or two inserts deadlocked."""


class Appender(Protocol):
    """Each call is one durable transaction. Make one call at a time."""

    async def append(self, table: sa.Table, rows: Sequence[Any]) -> None: ...

    async def append_decisions(self, rows: Sequence[Any], draws: Sequence[Any]) -> set[str]:
        """Store the decisions that break no unique index, log their draws, and debit the leases.

        A revision takes the one before out of the queue. Returns the ids that were stored.
        """

    async def close(self) -> None: ...


def make_appender(database: Database) -> Appender:
    return _SqliteAppender(database) if database.is_sqlite else _PostgresqlAppender(database)


class _SqliteAppender:
    _NEW_DECISIONS = sqlite.insert(decisions).on_conflict_do_nothing().returning(decisions.c.id)
    _DEBIT = (
        sa.update(budget_leases)
        .where(budget_leases.c.id == sa.bindparam("lease"))
        .values(remaining=budget_leases.c.remaining - sa.bindparam("debit"))
    )

    _DEQUEUE = (
        sa.update(decisions)
        .where(decisions.c.application_key == sa.bindparam("key"), IS_QUEUED)
        .where(decisions.c.sequence == sa.bindparam("replaced"))
        .values(dequeued_at=sa.bindparam("now"))
    )

    def __init__(self, database: Database) -> None:
        self._database = database
        self._thread = ThreadPoolExecutor(1, "appender")

    async def append(self, table: sa.Table, rows: Sequence[Any]) -> None:
        await asyncio.wrap_future(self._thread.submit(self._append, table, rows))

    async def append_decisions(self, rows: Sequence[Any], draws: Sequence[Any]) -> set[str]:
        try:
            return await asyncio.wrap_future(self._thread.submit(self._decisions, rows, draws))
        except sa.exc.IntegrityError as error:
            if "not_overspent" in str(error.orig):
                raise RolledBackError from error
            raise

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown)

    def _append(self, table: sa.Table, rows: Sequence[Any]) -> None:
        with self._database.write() as connection:
            connection.execute(sa.insert(table), [row._asdict() for row in rows])

    def _decisions(self, rows: Sequence[Any], draws: Sequence[Any]) -> set[str]:
        with self._database.write() as connection:
            stored = set(connection.scalars(self._NEW_DECISIONS, [row._asdict() for row in rows]))
            if logged := [draw for draw in draws if draw.decision_id in stored]:
                connection.execute(sa.insert(holdout_draws), [draw._asdict() for draw in logged])
            if debits := [{"lease": d.lease_id, "debit": d.debit} for d in logged if d.debit]:
                connection.execute(self._DEBIT, debits)
            if revised := [
                {"key": row.application_key, "replaced": row.sequence - 1, "now": row.recorded_at}
                for row in rows
                if row.sequence > 1 and row.id in stored
            ]:
                connection.execute(self._DEQUEUE, revised)
        return stored


class _PostgresqlAppender:
    """One statement and one round trip for a whole group of rows."""

    def __init__(self, database: Database) -> None:
        url = database.url
        options = {name: value for name, value in url.query.items() if name in _ASYNCPG_OPTIONS}
        self._dsn = url.set(drivername="postgresql", query=options).render_as_string(False)
        self._cache_size = 16 if database.settings.prepared_statements else 0
        self._connection: asyncpg.Connection | None = None
        self._described: set[str] = set()
        self._endings: set[asyncio.Task[None]] = set()

    async def append(self, table: sa.Table, rows: Sequence[Any]) -> None:
        await self._run(_append_sql(table, _shape(rows)), *_parameters(rows))

    async def append_decisions(self, rows: Sequence[Any], draws: Sequence[Any]) -> set[str]:
        revises = any(row.sequence > 1 for row in rows)
        sql = _decisions_sql(_shape(rows), _shape(draws) if draws else None, revises)
        parameters = [*_parameters(rows), *(_parameters(draws) if draws else ())]
        return set(((await self._run(sql, *parameters))[0] or "").split())

    async def close(self) -> None:
        if self._connection is not None:
            self._connection.terminate()
            self._connection = None

    async def _run(self, sql: str, *parameters: Any) -> Any:
        try:
            if self._connection is None or self._connection.is_closed():
                self._connection = await asyncpg.connect(
                    self._dsn, timeout=WAIT_SECONDS, statement_cache_size=self._cache_size
                )
                self._described.clear()
            if not self._cache_size and sql not in self._described:
                await _look_up_types(self._connection, sql)
                self._described.add(sql)
            # `fetch` returns once the server is ready for another query, so after the commit.
            return (await self._connection.fetch(sql, *parameters))[0]
        except (asyncpg.CheckViolationError, asyncpg.DeadlockDetectedError) as error:
            raise RolledBackError from error
        except (
            asyncpg.DuplicatePreparedStatementError,
            asyncpg.InvalidSQLStatementNameError,
        ) as error:
            await self.close()
            advice = "behind a pooler, set COUNTERLEND_PREPARED_STATEMENTS=false"
            raise DatabaseUnavailableError(advice) from error
        except (
            asyncpg.PostgresError,
            asyncpg.InterfaceError,
            asyncpg.InternalClientError,
            OSError,
        ) as error:
            await self.close()
            raise DatabaseUnavailableError(type(error).__name__) from error
        except asyncio.CancelledError:
            if self._connection is not None:
                ending = asyncio.create_task(_cancel_and_close(self._connection))
                self._endings.add(ending)
                ending.add_done_callback(self._endings.discard)
                self._connection = None
            raise


async def _look_up_types(connection: asyncpg.Connection, sql: str) -> None:
    """asyncpg turns JIT off around this lookup, which takes seconds with it on.

    Only a transaction keeps those steps on one session of a pooler. After a failure the connection
    is closed, so nothing waits for a rollback.
    """
    await connection.execute("BEGIN")
    await connection.prepare(sql)
    await connection.execute("COMMIT")


async def _cancel_and_close(connection: asyncpg.Connection) -> None:
    """Merely hanging up would leave the server waiting on the statement, one backend each time."""
    try:
        with contextlib.suppress(Exception):
            await asyncio.wait_for(connection.close(), WAIT_SECONDS)
    finally:
        connection.terminate()


def _shape(rows: Sequence[Any]) -> _Shape:
    return rows[0]._fields, len(rows) > 1


def _parameters(rows: Sequence[Any]) -> Sequence[Any]:
    """One array of rows. A lone row goes as plain values, which cost both sides less."""
    return rows[0] if len(rows) == 1 else [rows]


def _insert_sql(table: sa.Table, shape: _Shape, first_parameter: int = 1) -> str:
    """The type `new_<table>` has the rows' fields, in their order."""
    fields, several = shape
    names = ", ".join(f'"{field}"' for field in fields)
    values = ", ".join(
        f"${number}::{table.c[field].type.compile(_POSTGRESQL)}"
        for number, field in enumerate(fields, first_parameter)
    )
    source = f"unnest(${first_parameter}::new_{table.name}[])" if several else f"(SELECT {values})"
    return f"INSERT INTO {table.name} ({names}) SELECT * FROM {source} AS new ({names})"


@cache
def _append_sql(table: sa.Table, shape: _Shape) -> str:
    return f"WITH stored AS ({_insert_sql(table, shape)}) SELECT {FORCE_DURABLE}"


@cache
def _decisions_sql(shape: _Shape, draws: _Shape | None, revises: bool) -> str:
    kept = "id, application_key, sequence, recorded_at" if revises else "id"
    steps = [f"stored AS ({_insert_sql(decisions, shape)} ON CONFLICT DO NOTHING RETURNING {kept})"]
    if revises:
        steps.append(
            """dequeued AS (UPDATE decisions AS old SET dequeued_at = new.recorded_at
                FROM stored AS new WHERE old.application_key = new.application_key
                AND old.sequence = new.sequence - 1 AND old.decision = 'refer'
                AND old.dequeued_at IS NULL)"""
        )
    if draws:
        taken = 1 if shape[1] else len(shape[0])
        steps += [
            f"""logged AS ({_insert_sql(holdout_draws, draws, taken + 1)}
                WHERE decision_id IN (SELECT id FROM stored) RETURNING lease_id, debit)""",
            """debited AS (UPDATE budget_leases SET remaining = remaining - spent.total
                FROM (SELECT lease_id, sum(debit) AS total FROM logged GROUP BY lease_id) AS spent
                WHERE id = spent.lease_id AND spent.total > 0)""",
        ]
    return f"WITH {', '.join(steps)} SELECT string_agg(id::text, ' '), {FORCE_DURABLE} FROM stored"
