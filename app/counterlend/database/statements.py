"""Statements that both databases understand, but SQLAlchemy spells per dialect."""

from datetime import date, datetime
from typing import Any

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


def in_order_of_id[Query: sa.Select[*tuple[Any, ...]]](
    connection: sa.Connection,
    query: Query,
    row_id: sa.ColumnElement[Any],
    product: str,
    *,
    newest_first: bool = False,
) -> Query:
    """One product's rows, read along the index on the product and the id."""
    column, direction = row_id.table.c.product, sa.desc if newest_first else sa.asc
    on_sqlite = connection.dialect.name == "sqlite"
    # Given `=`, PostgreSQL may walk the primary key, past every row of a busier product.
    wanted = product if on_sqlite else sa.any_(postgresql.array([product]))
    return query.where(column == wanted).order_by(direction(column), direction(row_id))


def utc_day(connection: sa.Connection, column: sa.Column[datetime]) -> sa.ColumnElement[date]:
    if connection.dialect.name == "sqlite":
        return sa.func.substr(column, 1, 10, type_=sa.Date)
    return sa.cast(sa.func.timezone("UTC", column), sa.Date)
