"""Secrets that are generated once and kept in the database, so every replica shares them."""

import secrets

import sqlalchemy as sa

from counterlend.database.connection import Database
from counterlend.database.control_tables import secrets as stored
from counterlend.database.statements import insert_into


def load_secret(database: Database, name: str) -> bytes:
    query = sa.select(stored.c.value).where(stored.c.name == name)
    with database.read() as connection:
        secret: bytes | None = connection.scalar(query)
    if secret is not None:
        return secret
    with database.write() as connection:
        new = insert_into(connection, stored).values(name=name, value=secrets.token_bytes(32))
        connection.execute(new.on_conflict_do_nothing())
        return bytes(connection.execute(query).scalar_one())
