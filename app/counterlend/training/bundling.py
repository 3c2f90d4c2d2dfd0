"""Fit a product's models on labelled loans, and pack them as a bundle."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost

from counterlend_models.arrays import BoolArray, Columns, DateArray, FloatArray, take_rows
from counterlend_models.assessment import APPROVE, VERDICTS, assess
from counterlend_models.bundle import Bundle, Probes
from counterlend_models.causal.effects import Effects
from counterlend_models.holdout.draws import draw_probabilities
from counterlend_models.product import Product
from counterlend_models.risk.boosting import fit_risk_model
from counterlend_models.risk.metrics import auc, brier, ks
from counterlend_models.risk.model import RiskModel
from counterlend_models.risk.splits import unseen_rows

_PROBES = 64


@dataclass(frozen=True, slots=True)
class TrainingSet:
    columns: Columns  # with the formulas' values
    defaulted: BoolArray
    dates: DateArray | None = None
    weights: FloatArray | None = None  # how many applicants each loan stands for


def fit_bundle(
    product: Product,
    loans: TrainingSet,
    *,
    source: Mapping[str, Any],
    progress: Callable[[str], None],
) -> Bundle:
    """The model that is shipped is the one that was validated: it never sees the test rows."""
    unseen = unseen_rows(defaulted=loans.defaulted, dates=loans.dates, seed=product.model.seed)
    weights = np.ones(len(unseen)) if loans.weights is None else loans.weights
    fit = fit_risk_model(
        features=product.feature_set,
        columns=take_rows(loans.columns, ~unseen),
        defaulted=loans.defaulted[~unseen],
        weights=weights[~unseen],
        settings=product.model,
        progress=progress,
    )
    test = take_rows(loans.columns, unseen)
    training = {
        **source,
        "rows": len(unseen),
        "defaults": int(loans.defaulted.sum()),
        "test_rows": int(unseen.sum()),
        "split": "random" if loans.dates is None else "out of time",
        "family": fit.model.family,
        "trees": fit.trees,
        "depth": fit.depth,
        "learning_rate": product.model.learning_rate,
        "seed": product.model.seed,
        "xgboost": xgboost.__version__,
        **_policy_on(product, fit.model, test, weights[unseen]),
    }
    return Bundle(
        product=product,
        model=fit.model,
        effects=_effects(product, loans, progress),
        probes=_probes(fit.model, test),
        metrics=_metrics(fit.model.pd(test), loans.defaulted[unseen], weights[unseen]),
        training=training,
    )


def _effects(product: Product, loans: TrainingSet, progress: Callable[[str], None]) -> Effects:
    if not product.counterfactual.treatments:
        return Effects()
    # EconML takes seconds to import.
    from counterlend_models.causal.fitting import fit_effects

    return fit_effects(
        product=product,
        columns=loans.columns,
        defaulted=loans.defaulted,
        weights=loans.weights,
        progress=progress,
    )


def _metrics(pd: FloatArray, defaulted: BoolArray, weights: FloatArray) -> dict[str, float]:
    return {
        "auc": auc(score=pd, defaulted=defaulted, weights=weights),
        "ks": ks(score=pd, defaulted=defaulted, weights=weights),
        "brier": brier(pd=pd, defaulted=defaulted, weights=weights),
        "mean_pd": float(np.average(pd, weights=weights)),
        "default_rate": float(np.average(defaulted, weights=weights)),
    }


def _policy_on(
    product: Product, model: RiskModel, columns: Columns, weights: FloatArray
) -> dict[str, Any]:
    """What the file's policy would do with these applicants."""
    assessed = assess(product, model, columns)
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


def _probes(model: RiskModel, columns: Columns) -> Probes:
    # Each column is sampled by itself, so that no probe is a real applicant.
    rng = np.random.default_rng(0)
    matrix = np.array([rng.choice(column, _PROBES) for column in model.encoder.encode(columns).T]).T
    booster = xgboost.Booster(model_file=bytearray(model.booster.encode()))
    margins = booster.inplace_predict(matrix, predict_type="margin")
    return Probes(
        matrix=np.where(np.isnan(matrix), np.array(None), matrix).tolist(), margins=margins.tolist()
    )
