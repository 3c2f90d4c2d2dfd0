"""Bring a database to the current schema."""

from importlib import resources

import sqlalchemy as sa

from counterlend.database.connection import Database
from counterlend.errors import ConflictError
from counterlend.settings import Settings

# MLflow uses Alembic's default name, and someone may point both at one database.
VERSION_TABLE = "counterlend_version"
_ADVISORY_LOCK = 0x636F756E746572
_SECONDS = 3_600


def open_database(settings: Settings) -> Database:
    database = Database(settings)
    migrate(database)
    return database


def migrate(database: Database) -> None:
    """Safe to run from many processes at once; an interrupted upgrade changes nothing."""
    # Each script's name begins with its revision. Asking Alembic would slow every command.
    scripts = resources.files("counterlend_migrations")
    names = (script.name for script in (scripts / "versions").iterdir())
    known = sorted(name.partition("_")[0] for name in names if name[0].isdigit())
    # The lock keeps the first connection to a new file from racing another's switch to WAL.
    with database.exclusive(_SECONDS):
        current = _revision(database)
        if current == known[-1]:
            return
        if current not in {None, *known}:
            raise ConflictError("A newer Counterlend wrote this database. Upgrade Counterlend.")
        _upgrade(database, str(scripts))


def _revision(database: Database) -> str | None:
    with database.read() as connection:
        if not sa.inspect(connection).has_table(VERSION_TABLE):
            return None
        return connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()


def _upgrade(database: Database, scripts: str) -> None:
    from alembic import command
    from alembic.config import Config

    if database.is_sqlite:
        with database.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    with database.write(_SECONDS) as connection:
        if not database.is_sqlite:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
        config = Config(attributes={"version_table": VERSION_TABLE, "connection": connection})
        config.set_main_option("script_location", scripts.replace("%", "%%"))
        command.upgrade(config, "head")
