"""Transactions, with a limit on every wait."""

import contextlib
import sqlite3
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import sqlalchemy as sa

from counterlend.errors import InvalidInputError, UnavailableError
from counterlend.settings import Settings

WAIT_SECONDS = 3
POOL_SIZE = 4
# Settings are local to the transaction, because PgBouncer shares sessions between clients.
# A server set to acknowledge commits before they reach its disk is overruled.
FORCE_DURABLE = (
    "CASE WHEN current_setting('synchronous_commit') = 'off' "
    "THEN set_config('synchronous_commit', 'on', true) END"
)
_BEGIN_ON_POSTGRESQL = sa.text(
    "SELECT set_config('statement_timeout', :limit, true), "
    f"set_config('idle_in_transaction_session_timeout', :idle, true), {FORCE_DURABLE}"
)


class DatabaseUnavailableError(UnavailableError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"The database is unavailable ({cause}). It is safe to try again.")


class Database:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.url = _parse_url(settings)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        arguments: dict[str, Any] = (
            {"timeout": WAIT_SECONDS, "isolation_level": None}
            if self.is_sqlite
            else {
                "connect_timeout": WAIT_SECONDS,
                "tcp_user_timeout": 10_000,
                "prepare_threshold": None,
            }
        )
        self.engine = sa.create_engine(
            self.url,
            connect_args=arguments,
            hide_parameters=True,
            pool_pre_ping=not self.is_sqlite,
            pool_size=POOL_SIZE,
            max_overflow=POOL_SIZE,
            pool_timeout=WAIT_SECONDS,
        )
        weakref.finalize(self, self.engine.dispose)
        if self.is_sqlite:
            # Before 3.51.3, SQLite can lose commits when two connections write and checkpoint at
            # once. One lock around every write avoids that.
            self._file_lock = filelock.FileLock(f"{Path(str(self.url.database)).resolve()}.lock")
            sa.event.listen(self.engine, "connect", _configure_sqlite)

    @contextlib.contextmanager
    def read(self, seconds: float = WAIT_SECONDS) -> Iterator[sa.Connection]:
        """A transaction that is rolled back. `seconds` limits each statement on PostgreSQL."""
        with _outages_named(), self.engine.connect() as connection:
            self._begin(connection, "BEGIN", seconds)
            yield connection

    @contextlib.contextmanager
    def write(self, seconds: float = WAIT_SECONDS) -> Iterator[sa.Connection]:
        """A transaction that is durably committed on the way out."""
        with _outages_named(), self.exclusive(seconds), self.engine.begin() as connection:
            self._begin(connection, "BEGIN IMMEDIATE", seconds)
            yield connection

    @contextlib.contextmanager
    def exclusive(self, seconds: float = WAIT_SECONDS) -> Iterator[None]:
        """On SQLite, keep every other writer out."""
        if not self.is_sqlite:
            yield
            return
        with _outages_named(), self._file_lock.acquire(timeout=seconds, poll_interval=0.0005):
            yield

    def close(self) -> None:
        self.engine.dispose()

    def _begin(self, connection: sa.Connection, on_sqlite: str, seconds: float) -> None:
        if self.is_sqlite:
            connection.exec_driver_sql(on_sqlite)
        else:
            # The idle limit frees the locks of a process that froze in mid-transaction.
            limits = {"limit": f"{seconds * 1000:.0f}", "idle": f"{seconds * 5000:.0f}"}
            connection.execute(_BEGIN_ON_POSTGRESQL, limits)


def _parse_url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        return sa.URL.create("sqlite", database=str(settings.in_home("counterlend.db")))
    with contextlib.suppress(sa.exc.ArgumentError, ValueError):
        url = sa.make_url(settings.database_url)
        if url.get_backend_name() in ("postgresql", "postgres"):
            return url.set(drivername="postgresql+psycopg")
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            return url.set(drivername="sqlite")
    raise InvalidInputError(
        "COUNTERLEND_DATABASE_URL must look like postgresql://user:password@host/name "
        "or sqlite:///path/to/file."
    )


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    for setting in ("synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {setting}")


@contextlib.contextmanager
def _outages_named() -> Iterator[None]:
    try:
        yield
    except (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError) as error:
        # These describe the server or the connection. Their later lines may quote a row.
        raise DatabaseUnavailableError(str(error.orig).partition("\n")[0]) from error
    except (sa.exc.TimeoutError, filelock.Timeout) as error:
        raise DatabaseUnavailableError("it is busy") from error
