"""Create, list and revoke keys. Only a key's hash is stored."""

import hashlib
import secrets
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from counterlend.database.actions import Actor
from counterlend.database.connection import Database
from counterlend.database.control_tables import keys
from counterlend.errors import ConflictError, InvalidInputError, NotFoundError
from counterlend.keys.roles import Caller, Role


def digest(key: bytes) -> bytes:
    # A key is 256 random bits, so a slow password hash would add nothing.
    return hashlib.blake2s(key).digest()


def create_key(
    database: Database,
    actor: Actor,
    role: Role,
    *,
    name: str | None = None,
    products: Sequence[str] = (),
) -> str:
    """Return the new key, which cannot be shown again."""
    key_id = secrets.token_hex(4)
    name = name or f"{role}-{key_id}"
    if not all(text.isprintable() and len(text) <= 100 for text in (name, *products)):
        raise InvalidInputError("A name must be printable text of at most 100 characters.")
    key = f"cl_{key_id}_{secrets.token_hex(32)}"
    described = {"id": key_id, "name": name, "role": role.value, "products": [*products] or None}
    with database.write() as connection:
        new = sa.insert(keys).values(described)
        connection.execute(new.values(digest=digest(key.encode()), recorded_at=actor.clock()))
        actor.record(connection, "key created", key=described)
    return key


def list_keys(database: Database) -> list[dict[str, Any]]:
    shown = [column for column in keys.c if column.name != "digest"]
    with database.read() as connection:
        rows = connection.execute(sa.select(*shown).order_by(keys.c.recorded_at))
        return [row._asdict() for row in rows]


def revoke_key(database: Database, actor: Actor, id_or_name: str) -> str:
    """Return the revoked key's id."""
    named = (keys.c.id == id_or_name) | (keys.c.name == id_or_name)
    revoke = sa.update(keys).where(named, keys.c.revoked_at.is_(None)).returning(keys.c.id)
    with database.write() as connection:
        ids: Sequence[str] = connection.scalars(revoke.values(revoked_at=actor.clock())).all()
        if not ids:
            raise NotFoundError("No active key has that id or name. See `counterlend keys list`.")
        if len(ids) > 1:
            raise ConflictError(f"Several keys have that name. Give one id: {', '.join(ids)}.")
        actor.record(connection, "key revoked", id=ids[0])
    return ids[0]


def load_callers(connection: sa.Connection, *among: sa.ColumnElement[bool]) -> dict[bytes, Caller]:
    """Every active key, by its digest."""
    return {
        row.digest: Caller(
            row.id, row.name, Role(row.role), frozenset(row.products) if row.products else None
        )
        for row in connection.execute(sa.select(keys).where(keys.c.revoked_at.is_(None), *among))
    }
