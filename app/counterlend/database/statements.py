"""Statements that both databases understand, but SQLAlchemy spells per dialect."""

from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from counterlend.clock import system_clock


def insert_into(connection: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """An insert that offers `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def shared_time(connection: sa.Connection) -> datetime:
    """The database's own clock. Every process that shares a SQLite file is on this machine."""
    if connection.dialect.name == "sqlite":
        return system_clock()
    now: datetime = connection.execute(sa.select(sa.func.clock_timestamp())).scalar_one()
    return now


def of_product(
    connection: sa.Connection, column: sa.ColumnElement[str], name: str
) -> sa.ColumnElement[bool]:
    """For a read in order of the product and then the id, so that it takes the index on both."""
    if connection.dialect.name == "sqlite":
        return column == name
    # Given `=`, PostgreSQL may walk the primary key, past every row of a busier product.
    return column == sa.any_(postgresql.array([name]))
