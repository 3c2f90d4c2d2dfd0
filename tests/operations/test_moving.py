"""From SQLite to PostgreSQL."""

import contextlib
import sqlite3
from datetime import UTC, date, datetime

import psycopg
import pytest
import sqlalchemy as sa

from counterlend.backups.moving import move_to_postgresql
from counterlend.clock import system_clock
from counterlend.database.actions import Actor
from counterlend.database.columns import Instant, SerialId, TextUuid
from counterlend.database.migrate import open_database
from counterlend.database.secrets import load_secret
from counterlend.errors import ConflictError, CounterlendError, InvalidInputError, NotFoundError
from counterlend.settings import Settings
from tests.support.bank import Bank
from tests.support.continuity import Continuity
from tests.support.processes import run_json

# A table that the move has never heard of, with a column of each type.
LATER = sa.Table(
    "order",
    sa.MetaData(),
    sa.Column("id", SerialId, primary_key=True),
    sa.Column("uuid", TextUuid),
    sa.Column("at", Instant),
    sa.Column("on", sa.Date),
    sa.Column("flag", sa.Boolean),
    sa.Column("number", sa.Double),
    sa.Column("text", sa.Text),
    sa.Column("bytes", sa.LargeBinary),
    sa.Column("detail", sa.JSON(none_as_null=True)),
)
AWKWARD = {
    "uuid": "00000000-0000-4000-8000-000000001e10",
    "at": datetime(2026, 3, 8, 7, 30, 0, 1, tzinfo=UTC),
    "on": date(2024, 2, 29),
    "flag": False,
    "number": 0.1 + 0.2,
    "text": "\\N\t\r\n\\.\n'é😀",
    "bytes": bytes(range(256)),
    "detail": {"b": [1.0, None, 'é"\\'], "a": 1e-300},
}


@pytest.fixture
def target(postgres, tmp_path):
    """A database whose own defaults would shift times and round floats."""
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as connection:
        for setting in ("timezone = 'America/New_York'", "extra_float_digits = 0"):
            connection.execute(f"ALTER DATABASE {connection.info.dbname} SET {setting}")
    return Settings(tmp_path / "home", url)


@pytest.fixture
def source(tmp_path):
    with writing(Settings(tmp_path / "home")) as connection:
        connection.exec_driver_sql("INSERT INTO secrets VALUES ('draws', x'00ff')")
    return tmp_path / "home/counterlend.db"


@contextlib.contextmanager
def writing(settings):
    with contextlib.closing(open_database(settings)) as database, database.write() as connection:
        yield connection


def move(file, settings):
    return move_to_postgresql(file, settings, Actor("test", system_clock), lambda _: None)


def add_later_table(target, rows):
    with writing(target) as connection:
        LATER.create(connection)
    with writing(Settings(target.home)) as connection:
        LATER.create(connection)
        connection.execute(sa.insert(LATER), rows)


def assert_nothing_moved(source, target):
    assert source.exists()
    with writing(target) as connection:
        assert not connection.exec_driver_sql("SELECT * FROM secrets WHERE name = 'draws'").all()


def test_the_service_carries_on_in_postgresql(postgres, tmp_path, bundle):
    new = Settings(tmp_path / "home", postgres.new_database())
    with Bank(Settings(new.home), bundle) as bank:
        continuity = Continuity(bank)
    moved = run_json(new, "move-to-postgresql")
    assert (moved["rows"]["decisions"], moved["rows"]["holdout_draws"]) == (4, 4)
    continuity.check(new)
    assert not (new.home / "counterlend.db").exists()
    with contextlib.closing(sqlite3.connect(moved["retired_as"])) as retired:
        assert retired.execute("SELECT count(*) FROM decisions").fetchone() == (4,)


def test_any_table_moves_value_for_value_and_its_ids_go_on(source, target):
    # More than one COPY's worth.
    rows = [AWKWARD, AWKWARD | {"text": "", "bytes": b""}, *[dict.fromkeys(AWKWARD)] * 5_100]
    add_later_table(target, rows)
    assert move(source, target).rows["order"] == len(rows)
    with writing(target) as connection:
        connection.exec_driver_sql("SET extra_float_digits = 3")
        found = connection.execute(sa.select(LATER).order_by(LATER.c.id)).mappings()
        assert [*found] == [row | {"id": number} for number, row in enumerate(rows, 1)]
        assert connection.scalar(sa.insert(LATER).returning(LATER.c.id)) == len(rows) + 1


def test_a_copy_that_differs_is_undone(source, target):
    add_later_table(target, [AWKWARD])
    with writing(target) as connection:
        connection.exec_driver_sql('ALTER TABLE "order" ALTER number TYPE real')
    with pytest.raises(CounterlendError, match="copy of order differs"):
        move(source, target)
    assert_nothing_moved(source, target)


def test_a_refused_row_is_not_quoted(source, target):
    add_later_table(target, [AWKWARD | {"text": "Zebulon\0"}])
    with pytest.raises(CounterlendError, match="refused a row of order") as refusal:
        move(source, target)
    assert "Zebulon" not in str(refusal.value)
    assert_nothing_moved(source, target)


def test_an_unknown_table_is_not_left_behind(source, target):
    with writing(Settings(target.home)) as connection:
        LATER.create(connection)
    with pytest.raises(ConflictError, match="table order"):
        move(source, target)
    assert_nothing_moved(source, target)


def test_a_database_that_a_server_has_used_is_no_target(source, target):
    with contextlib.closing(open_database(target)) as database:
        load_secret(database, "another")
    with pytest.raises(ConflictError, match="already has rows in secrets"):
        move(source, target)
    assert_nothing_moved(source, target)


def test_a_file_in_use_is_not_moved(sqlite_bank, target):
    sqlite_bank.decide()
    with pytest.raises(ConflictError, match="Stop the service"):
        move(target.home / "counterlend.db", target)
    assert sqlite_bank.decide()["decision_id"]


def test_a_wrong_file_or_target_is_named(source, target, tmp_path):
    with pytest.raises(InvalidInputError, match="COUNTERLEND_DATABASE_URL"):
        move(source, Settings(target.home))
    with pytest.raises(NotFoundError, match="no database"):
        move(tmp_path / "other.db", target)
    (tmp_path / "other.db").touch()
    with pytest.raises(InvalidInputError, match="not a Counterlend database"):
        move(tmp_path / "other.db", target)
