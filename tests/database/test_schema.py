import importlib
import pkgutil
import stat
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st

import counterlend.database
from counterlend.clock import ManualClock
from counterlend.database.columns import metadata
from counterlend.database.connection import Database
from counterlend.database.control_tables import leases
from counterlend.database.ids import first_id_at, new_ids
from counterlend.database.leases import Lease
from counterlend.database.migrate import VERSION_TABLE, migrate, open_database
from counterlend.database.secrets import load_secret
from counterlend.errors import ConflictError, InvalidInputError
from counterlend.settings import Settings

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


@pytest.fixture
def database(settings):
    database = open_database(settings)
    yield database
    database.close()


def test_the_migrations_build_exactly_the_declared_tables(database):
    for module in pkgutil.iter_modules(counterlend.database.__path__, "counterlend.database."):
        importlib.import_module(module.name)
    with database.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def test_an_interrupted_upgrade_changes_nothing_and_can_be_repeated(settings):
    database = Database(settings)

    def fail_late(connection, cursor, statement, *_):
        if "CREATE TABLE releases" in statement:
            raise KeyboardInterrupt

    sa.event.listen(database.engine, "before_cursor_execute", fail_late)
    with pytest.raises(KeyboardInterrupt):
        migrate(database)
    assert sa.inspect(database.engine).get_table_names() == []
    sa.event.remove(database.engine, "before_cursor_execute", fail_late)
    migrate(database)
    assert "releases" in sa.inspect(database.engine).get_table_names()
    database.close()


def test_a_database_from_a_newer_version_is_left_alone(database):
    with database.write() as connection:
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(ConflictError, match="newer"):
        migrate(database)


def test_racing_processes_agree_on_one_secret(database):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: load_secret(database, "race"), range(4)))) == 1


def test_a_lease_has_one_holder_until_it_runs_out_or_is_released(database):
    clock = ManualClock(NOON.astimezone(timezone(timedelta(hours=-5))))
    one, other = (Lease(database, clock, "job", seconds=10) for _ in range(2))
    assert [one.acquire(), other.acquire(), one.acquire()] == [True, False, True]
    with database.read() as connection:
        assert connection.scalar(sa.select(leases.c.expires_at)) == NOON + timedelta(seconds=10)
    clock.now += timedelta(seconds=10)
    assert [other.acquire(), one.acquire()] == [True, False]
    one.release()
    assert not one.acquire()
    other.release()
    assert one.acquire()


def test_the_home_folder_is_private_and_a_bad_url_is_not_echoed(tmp_path):
    open_database(Settings(tmp_path / "home")).close()
    assert stat.S_IMODE((tmp_path / "home").stat().st_mode) == 0o700
    for url in "mysql://me:hunter2@db/x", "hunter2", "sqlite://":
        with pytest.raises(InvalidInputError, match="COUNTERLEND_DATABASE_URL") as error:
            Database(Settings(tmp_path, url))
        assert "hunter2" not in str(error.value)


@given(st.lists(st.integers(0, 10**15), min_size=2, max_size=2, unique=True).map(sorted))
def test_ids_are_uuids_that_sort_by_time(microseconds):
    earlier, later = (NOON + timedelta(microseconds=count) for count in microseconds)
    (first,), (second,) = new_ids(earlier, 1), new_ids(later, 1)
    assert first < first_id_at(later) <= second
    several = new_ids(later, 20)
    assert several == sorted(set(several))
    assert (str(uuid.UUID(first)), uuid.UUID(first).version) == (first, 7)
