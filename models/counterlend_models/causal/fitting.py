"""Fit the effect of each of a product's treatments."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from counterlend_models.arrays import BoolArray, Columns, FloatArray
from counterlend_models.causal.contrasts import average_contrasts
from counterlend_models.causal.effects import Effect, Effects
from counterlend_models.causal.estimator import Estimate, estimate_effect
from counterlend_models.causal.graph import CausalGraph, build_graph, check_graph
from counterlend_models.causal.identification import Adjustment, find_adjustment
from counterlend_models.causal.learners import Controls, Target, cross_fit
from counterlend_models.causal.logistic import fit_logistic, with_intercept
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.product import Product

__all__ = ["check_graph", "fit_effects"]

_FEW_DEFAULTS = 150
_MANY_LEFT_OUT = 0.05


def fit_effects(
    *,
    product: Product,
    columns: Columns,
    defaulted: BoolArray,
    weights: FloatArray | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Effects:
    """A treatment that cannot be identified is recorded with the reason, and raises nothing.

    `columns` holds the formulas' values. `weights` are one over each loan's chance of approval.
    They add noise, so they go unused where the graph shows that they correct nothing.
    """
    graph = build_graph(product)
    fitted, refused, influences = {}, {}, {}
    for name in product.counterfactual.treatments:
        progress(f"Estimating the effect of {name}")
        try:
            fitted[name], estimate = _fit_effect(product, graph, name, columns, defaulted, weights)
        except NotIdentifiedError as error:
            refused[name] = str(error)
            continue
        influences[name] = np.zeros((len(defaulted), len(estimate.terms)))
        influences[name][estimate.used] = estimate.influence
    stacked = np.hstack(
        [np.empty((len(defaulted), 0)), *map(influences.__getitem__, sorted(fitted))]
    )
    return Effects(fitted=fitted, refused=refused, covariance=(stacked.T @ stacked).tolist())


def _fit_effect(
    product: Product,
    graph: CausalGraph,
    name: str,
    columns: Columns,
    defaulted: BoolArray,
    weights: FloatArray | None,
) -> tuple[Effect, Estimate]:
    adjustment = find_adjustment(graph, name, columns.keys())
    if adjustment.selection_path and weights is None:
        raise NotIdentifiedError(
            f"The effect of {name} is not identified: the tape holds only loans that were "
            f"{graph.selection}, and the path {adjustment.selection_path} stays open. It takes "
            "loans with known chances of approval, as the holdout gives."
        )
    if graph.selection and not adjustment.selection_path:
        weights = None
    modelled = product.feature_set.modelled
    estimate = estimate_effect(
        treatment=name,
        controls=adjustment.controls,
        modifying=[control for control in adjustment.controls if control in modelled],
        columns=columns,
        defaulted=defaulted,
        weights=np.ones(len(defaulted)) if weights is None else weights,
        seed=product.model.seed,
    )
    if not graph.fixed_by([name, *adjustment.controls]).issuperset(modelled):
        estimate = _on_the_risk_models_scale(estimate, modelled)
    effect = Effect(
        terms=estimate.terms,
        coefficients=estimate.coefficients.tolist(),
        support=estimate.support,
        downstream=adjustment.downstream,
        assumption=_assumption(graph, name, adjustment, weighted=weights is not None),
        warnings=_warnings(product, name, estimate),
        rows=int(estimate.used.sum()),
        contrasts=average_contrasts(estimate, is_boolean=product.features[name].type == "boolean"),
        unseen_gain=estimate.unseen_gain,
    )
    return effect, estimate


def _on_the_risk_models_scale(estimate: Estimate, modelled: list[str]) -> Estimate:
    """Stretch θ, so that it gives the same average PD change when applied to sharper PDs.

    Odds ratios do not collapse. The risk model also sees mediators and colliders, so its PDs lie
    nearer 0 and 1, where a step in log-odds moves them less. A small change moves the mean PD by
    θ · mean p(1 − p), and the stretch keeps that product.
    """
    sample = estimate.sample
    everything = Controls.of(sample.columns, modelled, sample.outcome)
    [risk] = cross_fit(everything, [Target(sample.outcome, sample.weights, True)], sample.folds)
    sharper = fit_logistic(with_intercept(risk), sample.outcome, sample.weights)
    stretch = float(
        (sample.weights @ (estimate.pd * (1 - estimate.pd)))
        / (sample.weights @ (sharper.pd * (1 - sharper.pd)))
    )
    return replace(
        estimate,
        coefficients=stretch * estimate.coefficients,
        influence=stretch * estimate.influence,
        log_odds=sharper.log_odds,
    )


def _assumption(graph: CausalGraph, name: str, adjustment: Adjustment, *, weighted: bool) -> str:
    if graph.named:
        basis = "The product's causal graph is right"
        claim = f"the features adjusted for close every back-door path from {name} to default"
        text = f"{basis}, so {claim}."
    else:
        text = (
            f"No causal graph was given, so every other feature is held fixed, except formulas of "
            f"{name}. Nothing unrecorded affects both {name} and default."
        )
    population = "loans weighted by their chance of approval" if weighted else "the tape's loans"
    return f"{text} The effect is observational, and was measured on {population}."


def _warnings(product: Product, name: str, estimate: Estimate) -> list[str]:
    warnings = []
    if product.outcome.purpose == "underwriter":
        warnings.append(f"This product's PD is the chance of {product.outcome.pd_meaning}.")
    outcome = estimate.sample.outcome
    if (fewer := int(min(outcome.sum(), (1 - outcome).sum()))) < _FEW_DEFAULTS:
        warnings.append(
            f"The effect of {name} rests on {fewer} loans of the rarer outcome: too few to show "
            "whether it bends or varies."
        )
    if (left_out := 1 - estimate.used.mean()) > _MANY_LEFT_OUT:
        warnings.append(
            f"{name} is missing or unusable in {left_out:.0%} of the tape. Its effect was measured "
            "on the rest."
        )
    return warnings
