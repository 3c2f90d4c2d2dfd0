"""Fit a product's models on labelled loans, and pack them as a bundle."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xgboost

from counterlend.errors import InvalidInputError
from counterlend.training.champion import Champion, describe_split
from counterlend.training.probes import probes_of
from counterlend.training.yardsticks import incumbent, other_families
from counterlend_models.arrays import BoolArray, Columns, DateArray, FloatArray, take_rows
from counterlend_models.assessment import APPROVE, VERDICTS, Assessments, assess
from counterlend_models.bundle import Bundle, Probes
from counterlend_models.causal.effects import Effects
from counterlend_models.causal.grid import Grid, score_grid
from counterlend_models.holdout.draws import draw_probabilities
from counterlend_models.product import Product
from counterlend_models.risk.boosting import Candidates
from counterlend_models.risk.calibrating import HeldOut
from counterlend_models.risk.findings import Findings
from counterlend_models.risk.model import RiskModel
from counterlend_models.risk.sample import Sample
from counterlend_models.risk.splits import unseen_rows
from counterlend_models.risk.tolerances import tolerated_policy
from counterlend_models.risk.validation import Rival, validate


@dataclass(frozen=True, slots=True)
class TrainingSet:
    columns: Columns  # with the formulas' values
    defaulted: BoolArray
    dates: DateArray | None = None
    weights: FloatArray | None = None  # how many applicants each loan stands for
    # These two are for the report alone.
    groups: Columns = field(default_factory=dict)
    incumbent: FloatArray | None = None

    @property
    def row_weights(self) -> FloatArray:
        return np.ones(len(self.defaulted)) if self.weights is None else self.weights


def fit_bundle(
    product: Product,
    loans: TrainingSet,
    *,
    source: Mapping[str, Any],
    progress: Callable[[str], None],
    champion: Champion | None = None,
    previous_grid: Grid | None = None,
    compare: bool = False,
) -> Bundle:
    """The model that is shipped is the one that was validated: it never sees the test rows.

    With `compare`, the other families are fitted on the same rows, for the report.
    """
    settings = product.model
    check_tolerances(product)
    unseen = unseen_rows(defaulted=loans.defaulted, dates=loans.dates, seed=settings.seed)
    sample = Sample.of(
        features=product.feature_set,
        columns=take_rows(loans.columns, ~unseen),
        defaulted=loans.defaulted[~unseen],
        weights=loans.row_weights[~unseen],
        settings=settings,
    )
    candidates, rivals = Candidates(sample, progress), []
    fit = candidates.chosen
    if compare:
        test = sample.encoder.encode(take_rows(loans.columns, unseen))
        rivals = other_families(candidates, test, progress)
    # Frees the folds before the effects are fitted.
    del candidates, sample
    facts = {
        **source,
        "learning_rate": settings.learning_rate,
        "seed": settings.seed,
        "xgboost": xgboost.__version__,
        "calibration": settings.calibration,
        "imbalance": settings.imbalance or "none",
        "cross_validated_loss": fit.log_loss,
        "search": [trial.model_dump() for trial in fit.trials],
    }
    return validated_bundle(
        with_tolerated_cutoffs(product, fit.model, fit.held_out),
        fit.model,
        loans,
        unseen=unseen,
        probes=probes_of(fit.model),
        facts=facts,
        progress=progress,
        rivals=rivals,
        champion=champion,
        previous_grid=previous_grid,
    )


def validated_bundle(
    product: Product,
    model: RiskModel,
    loans: TrainingSet,
    *,
    unseen: BoolArray,
    probes: Probes,
    facts: Mapping[str, Any],
    progress: Callable[[str], None],
    rivals: Sequence[Rival] = (),
    champion: Champion | None = None,
    previous_grid: Grid | None = None,
) -> Bundle:
    """Measure a finished model on the `unseen` rows, and add its effects and their grid."""
    progress(f"Validating on {unseen.sum():,} loans")
    split, weights = describe_split(loans.defaulted, loans.dates, unseen), loans.row_weights
    assessed = assess(product, model, take_rows(loans.columns, unseen))
    training = {
        **model_facts(product, model),
        **facts,
        "rows": len(unseen),
        "defaults": int(loans.defaulted.sum()),
        **split,
        **_policy_on(product, assessed, weights[unseen]),
    }
    rivals = list(rivals)
    if product.model.incumbent and loans.incumbent is not None:
        rivals.append(incumbent(product.model.incumbent, loans.incumbent, loans.defaulted, unseen))
    if champion:
        rivals.append(champion.as_rival(loans.columns, unseen, split, training["pd_meaning"]))
    findings = validate(
        model=model,
        policy=product.policy,
        assessed=assessed,
        columns=loans.columns,
        defaulted=loans.defaulted,
        weights=weights,
        unseen=unseen,
        dates=loans.dates,
        groups=loans.groups,
        rivals=rivals,
    )
    metrics = _metrics(product, findings)
    if champion and (live := findings.contenders[-1]).auc:
        metrics["champion_auc"] = live.auc.value
        training["champion_version"] = champion.version
        training["champion_may_have_seen_test_rows"] = champion.may_have_seen(split)

    effects = _effects(product, model, loans, progress)
    grid = score_grid(
        product=product,
        model=model,
        effects=effects,
        columns=loans.columns,
        previous=champion.bundle.grid if champion and champion.bundle.grid.cells else previous_grid,
    )
    if grid.cells:
        training["grid_version"] = grid.version
    if champion and (grid.cells or champion.bundle.grid.cells):
        training["grid_changes"] = champion.grid_changes(grid)
    return Bundle(
        product=product,
        model=model,
        effects=effects,
        probes=probes,
        metrics=metrics,
        training=training,
        grid=grid,
        findings=findings,
    )


def model_facts(product: Product, model: RiskModel) -> dict[str, Any]:
    return {
        "pd_meaning": product.outcome.pd_meaning,
        "purpose": product.outcome.purpose,
        "notes": [],
        "family": model.family,
        "trees": model.forest.trees,
        "depth": model.forest.depth,
        "features_used": model.used,
        "cutoffs": product.policy.model_dump(include={"approve_below", "decline_from"}),
    }


def check_tolerances(product: Product) -> None:
    settings = product.model
    if (settings.wrong_rejections or settings.wrong_approvals) and (
        product.outcome.purpose != "underwriter"
    ):
        raise InvalidInputError(
            "wrong_rejections and wrong_approvals under [model] are for a model of underwriters' "
            'decisions, which has purpose = "underwriter" under [outcome].'
        )


def with_tolerated_cutoffs(product: Product, model: RiskModel, held_out: HeldOut) -> Product:
    policy = tolerated_policy(
        product.policy,
        pd=held_out.pd(model.calibration),
        rejected=held_out.defaulted,
        weights=held_out.weights,
        wrong_rejections=product.model.wrong_rejections,
        wrong_approvals=product.model.wrong_approvals,
    )
    return product.model_copy(update={"policy": policy})


def _effects(
    product: Product, model: RiskModel, loans: TrainingSet, progress: Callable[[str], None]
) -> Effects:
    if not product.counterfactual.treatments:
        return Effects()
    # EconML takes seconds to import.
    from counterlend_models.causal.fitting import fit_effects

    return fit_effects(
        product=product,
        columns=loans.columns,
        defaulted=loans.defaulted,
        weights=loans.weights,
        model=model,
        progress=progress,
    )


def _metrics(product: Product, findings: Findings) -> dict[str, float]:
    metrics = {name: figure.value for name, figure in findings.figures.items()}
    if product.outcome.purpose == "underwriter":
        rejected, approved = np.array([findings.confusion[verdict] for verdict in VERDICTS]).T
        metrics["wrong_rejections"] = float(approved[-1] / approved.sum())
        metrics["wrong_approvals"] = float(rejected[0] / rejected.sum())
    return metrics


def _policy_on(product: Product, assessed: Assessments, weights: FloatArray) -> dict[str, Any]:
    """What the file's policy would do with these applicants."""
    shares = np.bincount(assessed.verdict, weights, len(VERDICTS)) / weights.sum()
    adverse = assessed.verdict != APPROVE
    probability = draw_probabilities(
        product.holdout, pd=assessed.pd, amount=assessed.amount, ruled=assessed.ruled
    )
    rules = zip(product.policy.rules, product.conditions, strict=True)
    return {
        "decision_mix": dict(zip(VERDICTS, shares.tolist(), strict=True)),
        "holdout_reach": {
            "not_approved": int(adverse.sum()),
            "reachable": int((probability[adverse] > 0).sum()),
            "expected_overrides": float(probability[adverse].sum()),
        },
        "rules_not_tried": [
            rule.name for rule, when in rules if not when.inputs <= assessed.columns.keys()
        ],
    }
