"""A release, loaded and ready to decide."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import sqlalchemy as sa

from counterlend.database.connection import Database
from counterlend.database.control_tables import products, releases
from counterlend.errors import NoLiveModelError
from counterlend.releases.bundles import Sealed, find_bundle
from counterlend.releases.schema import FeatureSchema
from counterlend_models.bundle import Bundle
from counterlend_models.product import Product

_KEPT_IN_MEMORY = 4


@dataclass(frozen=True, eq=False)
class Release:
    id: int
    model_version: int
    policy_version: int
    product: Product  # the live policy, with the model's features
    sealed: Sealed = field(repr=False)

    @cached_property
    def bundle(self) -> Bundle:
        """Opened on first use, so that a release whose model is damaged can still be replaced."""
        return self.sealed.open()

    @cached_property
    def schema(self) -> FeatureSchema:
        return FeatureSchema(self.product.feature_set)


def load_release(connection: sa.Connection, release_id: int) -> Release:
    row = connection.execute(sa.select(releases).where(releases.c.id == release_id)).one()
    sealed = find_bundle(connection, row.product, row.model_version)
    assert sealed is not None  # a foreign key
    product = Product.model_validate_json(row.definition)
    return Release(row.id, row.model_version, row.policy_version, product, sealed)


def find_live_release(connection: sa.Connection, product: str) -> Release | None:
    query = sa.select(products.c.live_release_id).where(products.c.name == product)
    release_id = connection.scalar(query)
    return None if release_id is None else load_release(connection, release_id)


def live_release(connection: sa.Connection, product: str) -> Release:
    release = find_live_release(connection, product)
    if release is None:
        raise NoLiveModelError(product)
    return release


class Archive:
    """Any release by its id. Releases never change, so the last few are kept."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.get = lru_cache(_KEPT_IN_MEMORY)(self._load)

    def _load(self, release_id: int) -> Release:
        with self._database.read() as connection:
            return load_release(connection, release_id)
