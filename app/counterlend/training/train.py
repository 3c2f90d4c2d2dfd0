"""Train on a tape, validate, and register the result as a new version."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.registry.client import Registry
from counterlend.registry.versions import add_version, restore_versions
from counterlend.releases.bundles import Sealed
from counterlend.tapes.loans import Loans, read_loans
from counterlend.training.bundling import TrainingSet, fit_bundle
from counterlend.training.champion import Champion, find_champion, latest_grid
from counterlend.training.report.page import render_report, save_report
from counterlend.training.report.points_table import points_csv
from counterlend.training.screening import check_features
from counterlend.training.side_columns import training_set, with_tape
from counterlend_models.bundle import Bundle
from counterlend_models.causal.graph import check_graph
from counterlend_models.product import Product


@dataclass(frozen=True, slots=True)
class Trained:
    version: int
    bundle: Bundle
    sealed: Sealed
    report: Path


def train(
    database: Database,
    registry: Registry,
    clock: Clock,
    product: Product,
    tape: Path,
    progress: Callable[[str], None],
) -> Trained:
    loans, source, champion = read_training_tape(database, product, tape, progress)
    return train_on(
        database,
        registry,
        clock,
        product,
        loans,
        source=source,
        progress=progress,
        champion=champion,
    )


def read_training_tape(
    database: Database, product: Product, tape: Path, progress: Callable[[str], None]
) -> tuple[TrainingSet, dict[str, Any], Champion | None]:
    """The screened loans, what to record of their source, and the live model's view of them."""
    check_graph(product)
    progress(f"Reading {tape.name}")
    loans = read_loans(tape, product)
    check_features(product, loans)
    champion = find_champion(database, product.name)
    return (
        training_set(product, loans),
        _source(tape, loans),
        with_tape(champion, loans.tape) if champion else None,
    )


def train_on(
    database: Database,
    registry: Registry,
    clock: Clock,
    product: Product,
    loans: TrainingSet,
    *,
    source: Mapping[str, Any],
    progress: Callable[[str], None],
    champion: Champion | None = None,
) -> Trained:
    """Fit, compare with the live model, and register."""
    # Before the fit, so that a registry that is down costs no training time.
    progress("Opening the registry")
    restore_versions(database, registry, product.name)
    bundle = fit_bundle(
        product,
        loans,
        source=source,
        progress=progress,
        champion=champion or find_champion(database, product.name),
        previous_grid=latest_grid(database, product.name),
        compare=product.model.compare,
    )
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
            "grid": bundle.grid.model_dump(mode="json", exclude_none=True),
        }.items()
    }
    # The registry has yet to number the version, so its copy is known by the bundle's hash.
    documents["report.html"] = render_report(bundle, version=None, made=clock())
    if bundle.model.family == "scorecard":
        documents["points.csv"] = points_csv(bundle)
    version, sealed = add_version(database, registry, clock, bundle, documents)
    return Trained(
        version, bundle, sealed, save_report(database.settings, bundle, version, clock())
    )


def _source(tape: Path, loans: Loans) -> dict[str, Any]:
    return {
        "source": tape.name,
        "pd_meaning": loans.pd_meaning,
        "left_out": loans.left_out,
        "notes": loans.notes,
    }
