"""Double machine learning for one treatment, on the log-odds scale.

The model is logit P(default | T, W) = r(W) + θ·φ(T, W), with W the controls and φ the terms. The
estimate solves Σ (φ − h(W)) (Y − expit(r(W) + θ·φ)) = 0, where h is the mean of φ given W under
the weights p(1 − p). Small errors in r or h then move θ only by their product. See Chernozhukov
et al. (2018) for the principle, and Liu, Zhang and Zhou (2021) for the logistic case.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from counterlend_models.arrays import BoolArray, Columns, FloatArray, expit, take_rows
from counterlend_models.causal import shapes
from counterlend_models.causal.continuation import MAX_BINS, Target
from counterlend_models.causal.learners import Controls, assign_folds, cross_fit
from counterlend_models.causal.logistic import (
    fit_logistic,
    normal_scores,
    side_by_side,
    standardise,
    with_intercept,
)
from counterlend_models.causal.overlap import measurable_rows, survey_support
from counterlend_models.causal.shapes import Sample, Shape
from counterlend_models.causal.support import Support
from counterlend_models.causal.terms import Curve, Term
from counterlend_models.errors import NotIdentifiedError

MIN_PER_OUTCOME = 30
# Below this share of its variance, what is left of a treatment is mostly the learner's own error.
MIN_UNEXPLAINED = 0.05


@dataclass(frozen=True, slots=True)
class Estimate:
    sample: Sample
    used: BoolArray  # which of the tape's rows are in the sample
    terms: list[Term]
    coefficients: FloatArray
    # Sample rows by terms. Its Gram matrix is the covariance of the coefficients.
    influence: FloatArray
    log_odds: FloatArray  # of each loan as it was
    support: Support
    unseen_gain: float

    @property
    def pd(self) -> FloatArray:
        return expit(self.log_odds)


def estimate_effect(
    *,
    treatment: str,
    controls: list[str],
    modifying: list[str],
    columns: Columns,
    defaulted: BoolArray,
    weights: FloatArray,
    seed: int = 0,
    constant: bool = False,
) -> Estimate:
    """Assumes that the controls block every back-door path.

    The effect may vary with the controls in `modifying`. `constant` fits one slope whatever the
    data say, for comparison with other software.
    """
    used = measurable_rows(treatment, columns[treatment], weights > 0)
    while True:
        sample = _sample(treatment, take_rows(columns, used), defaulted[used], weights[used], seed)
        levels, axes = as_targets(sample.columns[treatment], sample.weights)
        guides = np.column_stack([sample.outcome, *(axis.values for axis in axes)])
        known = Controls.of(sample.columns, controls, guides)
        risk, *usual = cross_fit(
            known, [Target(sample.outcome, sample.weights, True), *axes], sample.folds
        )
        shares = [axis.unexplained(guess) for axis, guess in zip(axes, usual, strict=True)]
        if min(shares) >= MIN_UNEXPLAINED:
            break
        # The other levels of a category can still be compared with each other.
        determined = [
            v for v, share in zip(levels, shares, strict=False) if share < MIN_UNEXPLAINED
        ]
        if len(levels) - len(determined) < 2:
            raise _determined(treatment, min(shares))
        used = used & ~np.isin(columns[treatment], determined)

    values = sample.columns[treatment]
    curves = [Curve(kind="level", level=level) for level in levels[1:]]
    curves = curves or ([Curve(kind="line")] if constant else shapes.first_curves(values))
    expected = _flexible(axes, usual)
    shape = shapes.choose_shape(
        sample,
        with_intercept(standardise(np.column_stack([risk, risk**2, expected]))[0]),
        curves,
        bends=[] if constant or levels else shapes.candidate_bends(values),
        modifiers=[]
        if constant
        else shapes.candidate_modifiers(sample.columns, _leading(known, modifying, guides)),
    )
    coefficients, influence, log_odds = _solve(sample, known, shape, expected)
    support = survey_support(known, values, levels, usual)
    return Estimate(
        sample, used, shape.terms, coefficients, influence, log_odds, support, shape.unseen_gain
    )


def _solve(
    sample: Sample, known: Controls, shape: Shape, expected: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Refit r with the first estimate as an offset, fit h, and solve the orthogonal equation.

    A logistic regression on φ, h and r solves it, as it sets the sum for φ and for h to zero. It
    also rescales r, which learners shrink.
    """
    columns, terms = sample.columns, shape.terms
    curves = {term.curve: term.curve.of(columns[sample.treatment]) for term in terms}
    information = sample.weights * np.maximum(shape.pd * (1 - shape.pd), 1e-4)
    targets = {
        curve: Target(values, information, binary=bool(np.isin(values, (0, 1)).all()))
        for curve, values in curves.items()
    }

    def by_term(of_curve: dict[Curve, FloatArray]) -> FloatArray:
        centred = {curve: of_curve[curve] - curves[curve].mean() for curve in curves}
        return np.column_stack([term.scale(centred[term.curve], columns) for term in terms])

    phi = by_term(curves)
    outcome = Target(sample.outcome, sample.weights, True, offset=phi @ shape.coefficients)
    r, *guesses = cross_fit(known, [outcome, *targets.values()], sample.folds)
    guessed = dict(zip(targets, guesses, strict=True))
    # A sum of skewed controls can hide on the scale of ranks.
    if (share := targets[terms[0].curve].unexplained(guesses[0])) < MIN_UNEXPLAINED / 3:
        raise _determined(sample.treatment, share)
    h = by_term({curve: target.expected(guessed[curve]) for curve, target in targets.items()})
    modifiers = [term.modifier.of(columns) for term in terms if term.modifier]

    scaled, spreads = standardise(side_by_side(r, h, expected, *modifiers, phi))
    design = with_intercept(scaled)
    fit = fit_logistic(design, sample.outcome, sample.weights)
    own = slice(-len(terms), None)
    influence = fit.influence(design, sample.weights, own)
    return fit.coefficients[own] / spreads[own], influence / spreads[own], fit.log_odds


def _determined(treatment: str, unexplained: float) -> NotIdentifiedError:
    return NotIdentifiedError(
        f"The controls all but fix {treatment}: they explain {1 - unexplained:.1%} of its "
        "variation, so the tape holds no similar applicants who differ in it. If it is a cause of "
        "some of them, say so in counterfactual.graph."
    )


def _sample(
    treatment: str, columns: Columns, defaulted: BoolArray, weights: FloatArray, seed: int
) -> Sample:
    defaults, good = int(defaulted.sum()), int((~defaulted).sum())
    if min(defaults, good) < MIN_PER_OUTCOME:
        raise NotIdentifiedError(
            f"The effect of {treatment} needs {MIN_PER_OUTCOME} defaults and as many good loans "
            f"where it is recorded; there are {defaults} and {good}."
        )
    outcome = defaulted.astype(np.float64)
    folds = assign_folds(outcome, np.random.default_rng(seed))
    return Sample(treatment, columns, outcome, weights / weights.mean(), folds)


def as_targets(values: NDArray[Any], weights: FloatArray) -> tuple[list[str], list[Target]]:
    """A category's levels, commonest first; and the feature in a form that is easy to predict."""
    if values.dtype == object:
        levels = [level for level, _ in Counter(values).most_common()]
        return levels, [Target((values == level) * 1.0, weights, True) for level in levels]
    low, high = values.min(), values.max()
    if np.isin(values, (low, high)).all():
        return [], [Target((values == high) * 1.0, weights, True)]
    return [], [Target(normal_scores(values), weights, False)]


def _flexible(axes: list[Target], usual: list[FloatArray]) -> FloatArray:
    """Columns from which a regression can draw the mean of any curve of the treatment."""
    means = [axis.expected(guess) for axis, guess in zip(axes, usual, strict=True)]
    if axes[0].binary:
        return np.column_stack(means)
    knots = np.quantile(means[0], [0.15, 0.5, 0.85])
    return np.column_stack([means[0], *(np.maximum(means[0] - knot, 0) for knot in knots)])


def _leading(known: Controls, names: list[str], guides: FloatArray) -> list[str]:
    """On a wide tape, the controls that say most about default."""
    if len(names) <= shapes.MAX_MODIFYING:
        return names
    data = known.binned
    data.set_label(guides[:, 0])
    trees = xgboost.train({"max_depth": 4, "max_bin": MAX_BINS}, data, 30)
    gains: dict[str, Any] = trees.get_score(importance_type="total_gain")
    by_name = {name: gains.get(f"f{index}", 0) for index, name in enumerate(known.encoder.names)}
    return sorted(names, key=lambda name: -by_name[name])[: shapes.MAX_MODIFYING]
