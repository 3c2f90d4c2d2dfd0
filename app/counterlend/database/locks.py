"""Order the transactions that read before they write."""

import zlib

import sqlalchemy as sa


def take_turn(connection: sa.Connection, name: str) -> None:
    """Wait for other transactions that took this name. SQLite has one writer at a time anyway."""
    if connection.dialect.name != "sqlite":
        key = sa.literal(zlib.crc32(name.encode()), sa.BigInteger)
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))
