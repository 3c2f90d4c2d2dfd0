"""Fit the effect of each of a product's treatments."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from counterlend_models.arrays import BoolArray, Columns, FloatArray, rarer_count
from counterlend_models.causal.continuation import Target
from counterlend_models.causal.contrasts import average_contrasts
from counterlend_models.causal.effects import Effect, Effects, Start
from counterlend_models.causal.estimator import Estimate, estimate_effect
from counterlend_models.causal.graph import CausalGraph, build_graph
from counterlend_models.causal.identification import Adjustment, find_adjustment
from counterlend_models.causal.learners import Controls, cross_fit
from counterlend_models.causal.logistic import fit_logistic, with_intercept
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.product import Product
from counterlend_models.risk.model import RiskModel

_FEW_DEFAULTS = 150
_MANY_LEFT_OUT = 0.05


def fit_effects(
    *,
    product: Product,
    columns: Columns,
    defaulted: BoolArray,
    weights: FloatArray | None = None,
    model: RiskModel | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Effects:
    """A treatment that cannot be identified is recorded with the reason, and raises nothing.

    `columns` holds the formulas' values. `weights` are one over each loan's chance of approval.
    They add noise, so they go unused where the graph shows that they correct nothing. `model` is
    the risk model that will answer beside these effects.
    """
    graph = build_graph(product)
    fitted, refused, influences, of_starts = {}, {}, {}, {}
    counts, risk = np.ones(len(defaulted)) if weights is None else weights, None
    for name in product.counterfactual.treatments:
        progress(f"Estimating the effect of {name}")
        try:
            fitted[name], estimate = _fit_effect(product, graph, name, columns, defaulted, weights)
        except NotIdentifiedError as error:
            refused[name] = str(error)
            continue
        influences[name] = np.zeros((len(defaulted), len(estimate.terms)))
        influences[name][estimate.used] = estimate.influence
        if model and (levels := _levels(estimate)):
            if risk is None:
                risk = model.log_odds(model.encoder.encode(columns))
            starts, of_starts[name] = _starts(levels, columns[name], risk, defaulted, counts)
            fitted[name] = fitted[name].model_copy(update={"starts": starts})
    in_order = [part[name] for part in (influences, of_starts) for name in sorted(part)]
    stacked = np.hstack([np.empty((len(defaulted), 0)), *in_order])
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


def _levels(estimate: Estimate) -> Sequence[float | str]:
    """Of a category, or of a number with two values."""
    support = estimate.support
    is_two_valued = support.gap == (support.low, support.high)
    return [support.low, support.high] if is_two_valued else support.levels


def _starts(
    levels: Sequence[float | str],
    values: NDArray[Any],
    risk: FloatArray,
    defaulted: BoolArray,
    weights: FloatArray,
) -> tuple[list[Start], FloatArray]:
    """Calibrate the risk model's log-odds within each level. Also each loan's influence on that.

    What it misses of all the loans alike is left alone: that is the lender's scale for the PD.
    """
    outcome, weights = defaulted.astype(np.float64), weights / weights.mean()
    overall = fit_logistic(np.ones((len(risk), 1)), outcome, weights, offset=risk)
    design = np.column_stack([values == level for level in levels]) * 1.0
    fit = fit_logistic(design, outcome, weights, offset=overall.log_odds)
    offsets = zip(levels, fit.coefficients.tolist(), strict=True)
    return [Start(level=level, offset=by) for level, by in offsets], fit.influence(design, weights)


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
    if (fewer := rarer_count(estimate.sample.outcome)) < _FEW_DEFAULTS:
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
