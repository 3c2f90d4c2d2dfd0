"""Train on a tape, validate, and register the result as a new version."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import orjson

from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.registry.client import Registry
from counterlend.registry.versions import add_version, restore_versions
from counterlend.releases.bundles import Sealed
from counterlend.tapes.loans import read_loans
from counterlend.training.bundling import TrainingSet, fit_bundle
from counterlend.training.screening import check_features
from counterlend_models.bundle import Bundle
from counterlend_models.causal.graph import check_graph
from counterlend_models.product import Product


@dataclass(frozen=True, slots=True)
class Trained:
    version: int
    bundle: Bundle
    sealed: Sealed


def train(
    database: Database,
    registry: Registry,
    clock: Clock,
    product: Product,
    tape: Path,
    progress: Callable[[str], None],
) -> Trained:
    check_graph(product)
    progress(f"Reading {tape.name}")
    loans = read_loans(tape, product)
    check_features(product, loans)
    # Before the fit, so that a registry that is down costs no training time.
    progress("Opening the registry")
    restore_versions(database, registry, product.name)
    source = {
        "source": tape.name,
        "pd_meaning": loans.pd_meaning,
        "left_out": loans.left_out,
        "notes": loans.notes,
    }
    training_set = TrainingSet(loans.columns, loans.defaulted, loans.dates)
    bundle = fit_bundle(product, training_set, source=source, progress=progress)
    progress("Registering")
    return register(database, registry, clock, bundle)


def register(database: Database, registry: Registry, clock: Clock, bundle: Bundle) -> Trained:
    bundle.self_test()
    documents = {
        f"{name}.json": orjson.dumps(content, option=orjson.OPT_INDENT_2).decode()
        for name, content in {
            "product": bundle.product.model_dump(exclude_none=True),
            "training": bundle.training,
            "effects": bundle.effects.summary(),
        }.items()
    }
    version, sealed = add_version(database, registry, clock, bundle, documents)
    return Trained(version, bundle, sealed)
