"""The database's copy of every bundle, which is what serving and replay read."""

import hashlib
import zlib
from dataclasses import dataclass
from typing import Self

import sqlalchemy as sa

from counterlend.clock import Clock
from counterlend.database.control_tables import bundles, products
from counterlend.database.statements import insert_into
from counterlend.errors import ConflictError
from counterlend_models.bundle import Bundle
from counterlend_models.errors import InvalidModelError


@dataclass(frozen=True, slots=True)
class Sealed:
    """A bundle's bytes, and the hash that was recorded when it was trained."""

    content: bytes
    sha256: str

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        content = bundle.to_bytes()
        return cls(content, hashlib.sha256(content).hexdigest())

    def open(self) -> Bundle:
        if hashlib.sha256(self.content).hexdigest() != self.sha256:
            raise InvalidModelError("The bundle does not match its hash: it is damaged or altered.")
        return Bundle.from_bytes(self.content)


def store_bundle(
    connection: sa.Connection, clock: Clock, product: str, version: int, sealed: Sealed
) -> None:
    now = clock()
    new_product = insert_into(connection, products).values(name=product, recorded_at=now)
    connection.execute(new_product.on_conflict_do_nothing())
    known = connection.scalar(sa.select(bundles.c.sha256).where(_is(product, version)))
    if known is None:
        new = insert_into(connection, bundles).values(
            product=product,
            version=version,
            sha256=sealed.sha256,
            content=zlib.compress(sealed.content, 1),
            recorded_at=now,
        )
        connection.execute(new.on_conflict_do_nothing())
    elif known != sealed.sha256:
        raise ConflictError(
            f"The database holds another model as version {version} of {product!r}. "
            "Check that MLFLOW_TRACKING_URI names the registry that goes with this database."
        )


def find_bundle(connection: sa.Connection, product: str, version: int) -> Sealed | None:
    row = connection.execute(sa.select(bundles).where(_is(product, version))).first()
    if row is None:
        return None
    try:
        return Sealed(zlib.decompress(row.content), row.sha256)
    except zlib.error:
        return Sealed(b"", row.sha256)  # fails its hash when opened, like any other damage


def stored_versions(connection: sa.Connection, product: str) -> list[int]:
    query = sa.select(bundles.c.version).where(bundles.c.product == product)
    return sorted(connection.scalars(query))


def _is(product: str, version: int) -> sa.ColumnElement[bool]:
    return (bundles.c.product == product) & (bundles.c.version == version)
