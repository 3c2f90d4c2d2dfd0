"""Bring a database to the current schema."""

from importlib import resources

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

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


def alembic_config() -> Config:
    config = Config(attributes={"version_table": VERSION_TABLE})
    location = str(resources.files("counterlend_migrations"))
    config.set_main_option("script_location", location.replace("%", "%%"))
    return config


def migrate(database: Database) -> None:
    """Safe to run from many processes at once; an interrupted upgrade changes nothing."""
    config = alembic_config()
    scripts = ScriptDirectory.from_config(config)
    # The lock keeps the first connection to a new file from racing another's switch to WAL.
    with database.exclusive(_SECONDS):
        with database.read() as connection:
            context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
            current = context.get_current_revision()
        if current == scripts.get_current_head():
            return
        if current not in {None, *(script.revision for script in scripts.walk_revisions())}:
            raise ConflictError("A newer Counterlend wrote this database. Upgrade Counterlend.")
        if database.is_sqlite:
            with database.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with database.write(_SECONDS) as connection:
            if not database.is_sqlite:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
