"""Check an imported model, measure it on a tape if there is one, and register it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.errors import InvalidInputError
from counterlend.registry.client import Registry
from counterlend.registry.foreign import ForeignModels
from counterlend.registry.versions import restore_versions
from counterlend.training import bundling
from counterlend.training.champion import latest_grid
from counterlend.training.column_names import protected_basis
from counterlend.training.importing.boosters import MAX_BYTES, Imported, import_booster
from counterlend.training.importing.score_tables import import_score_table
from counterlend.training.train import Trained, read_training_tape, register
from counterlend_models.arrays import take_rows
from counterlend_models.bundle import Bundle
from counterlend_models.causal.effects import Effects
from counterlend_models.product import Product
from counterlend_models.risk.calibrating import HeldOut
from counterlend_models.risk.splits import unseen_rows

_TABLES = {".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".jsonl"}


@dataclass(frozen=True, slots=True)
class Request:
    source: str  # a file, or an MLflow address
    tape: Path | None = None
    calibration: Literal["keep", "refit"] | None = None
    features: Sequence[str] = ()
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)


def import_model(
    database: Database,
    registry: Registry,
    clock: Clock,
    product: Product,
    request: Request,
    progress: Callable[[str], None],
) -> Trained:
    refit = request.calibration == "refit"
    if refit and not request.tape:
        raise InvalidInputError("--calibration refit needs a tape of loans to fit it on.")
    bundling.check_tolerances(product)
    if (product.model.wrong_rejections or product.model.wrong_approvals) and not refit:
        raise InvalidInputError("Setting cut-offs from tolerances needs --calibration refit.")
    progress("Reading the model")
    imported = _read(database, product, request)
    _check(product, imported, request)
    restore_versions(database, registry, product.name)
    facts = {
        "imported": request.source if _is_address(request.source) else Path(request.source).name,
        "calibration": product.model.calibration if refit else "as imported",
        "notes": imported.notes,
    }
    if request.tape:
        bundle = _validated(database, product, imported, request.tape, facts, refit, progress)
    else:
        reason = "The model was imported with no tape to estimate an effect from."
        bundle = Bundle(
            product=product,
            model=imported.model,
            effects=Effects(refused=dict.fromkeys(product.counterfactual.treatments, reason)),
            probes=imported.probes,
            metrics={},
            training=bundling.model_facts(product, imported.model) | facts,
        )
    progress("Registering")
    return register(database, registry, clock, bundle)


def _is_address(source: str) -> bool:
    return source.startswith("models:")


def _is_table(path: Path) -> bool:
    unpacked = path.with_suffix("") if path.suffix.lower() in (".gz", ".zip") else path
    return unpacked.suffix.lower() in _TABLES


def _read(database: Database, product: Product, request: Request) -> Imported:
    path = Path(request.source)
    if _is_address(request.source):
        content = ForeignModels(database.settings).xgboost_file(request.source, MAX_BYTES)
    elif _is_table(path):
        if request.features or request.levels:
            raise InvalidInputError("--features and --levels are for XGBoost models, not tables.")
        return import_score_table(path, product)
    elif path.is_file():
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    else:
        raise InvalidInputError(f"{path} is not a file, nor an MLflow address (models:/NAME/1).")
    return import_booster(content, product, order=request.features, levels=request.levels)


def _check(product: Product, imported: Imported, request: Request) -> None:
    if imported.class_weight != 1 and not request.calibration:
        raise InvalidInputError(
            f"The model was trained with scale_pos_weight = {imported.class_weight:g}, so its "
            "outputs are not PDs. Give a tape and --calibration refit or, to serve them as they "
            "are, --calibration keep."
        )
    for name in sorted(product.feature_set.model_inputs):
        basis = protected_basis(name, imported.model.encoder.levels.get(name, ()))
        if basis and not product.features[name].intended:
            raise InvalidInputError(
                f"The model reads {name}, which looks like a protected attribute ({basis}). "
                "If you mean to use it, give it intended = true."
            )


def _validated(
    database: Database,
    product: Product,
    imported: Imported,
    tape: Path,
    facts: dict[str, Any],
    refit: bool,
    progress: Callable[[str], None],
) -> Bundle:
    """On the whole tape; or, where the calibration is refitted, on the rows kept back from that."""
    loans, source, champion = read_training_tape(database, product, tape, progress)
    model, unseen = imported.model, np.ones(len(loans.defaulted), dtype=bool)
    if refit:
        if model.scorecard:
            raise InvalidInputError("A score table is served as written. Edit its PDs, or train.")
        unseen = unseen_rows(defaulted=loans.defaulted, dates=loans.dates, seed=product.model.seed)
        margins = model.forest.margins(model.encoder.encode(take_rows(loans.columns, ~unseen)))
        held_out = HeldOut(margins, loans.defaulted[~unseen], loans.row_weights[~unseen])
        calibration = held_out.calibration(product.model.calibration)
        model = model.model_copy(update={"calibration": calibration})
        product = bundling.with_tolerated_cutoffs(product, model, held_out)
    return bundling.validated_bundle(
        product,
        model,
        loans,
        unseen=unseen,
        probes=imported.probes,
        facts=source | facts | {"notes": [*facts["notes"], *source["notes"]]},
        progress=progress,
        champion=champion,
        previous_grid=latest_grid(database, product.name),
    )
