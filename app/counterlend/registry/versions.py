"""A model version lives in MLflow, which numbers it, and in the database, which serves it."""

from collections.abc import Mapping

from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.registry.client import Registry
from counterlend.releases.bundles import Sealed, find_bundle, store_bundle, stored_versions
from counterlend_models.bundle import Bundle


def restore_versions(database: Database, registry: Registry, name: str) -> None:
    """Give a registry that has never heard of this product the versions in the database.

    Otherwise it would number the next model 1, which the database already holds.
    """
    if registry.has_product(name):
        return
    with database.read() as connection:
        versions = stored_versions(connection, name)
    for version in versions:
        with database.read() as connection:
            sealed = find_bundle(connection, name, version)
        assert sealed is not None
        # Numbers cannot be chosen, so a gap is passed by registering and deleting.
        while (number := _register(registry, sealed.open(), sealed, {})) < version:
            registry.delete(name, number)


def add_version(
    database: Database,
    registry: Registry,
    clock: Clock,
    bundle: Bundle,
    documents: Mapping[str, str],
) -> tuple[int, Sealed]:
    """`documents` are files for people to read, logged beside the bundle."""
    sealed = Sealed.of(bundle)
    version = _register(registry, bundle, sealed, documents)
    with database.write() as connection:
        store_bundle(connection, clock, bundle.product.name, version, sealed)
    return version, sealed


def _register(
    registry: Registry, bundle: Bundle, sealed: Sealed, documents: Mapping[str, str]
) -> int:
    facts = bundle.training.items()
    return registry.register(
        bundle.product.name,
        sealed,
        parameters={key: fact for key, fact in facts if not isinstance(fact, dict | list)},
        metrics=bundle.metrics,
        documents=documents,
    )
