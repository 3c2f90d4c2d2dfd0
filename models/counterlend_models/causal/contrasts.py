"""Read an estimated effect out as a few average changes."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from counterlend_models.arrays import Z_95, FloatArray, expit, take_rows
from counterlend_models.causal.changes import round_step
from counterlend_models.causal.effects import Contrast
from counterlend_models.causal.estimator import Estimate
from counterlend_models.causal.logistic import fit_logistic, standardise, with_intercept
from counterlend_models.causal.terms import Term, differences
from counterlend_models.wording import figure


def average_contrasts(estimate: Estimate, *, is_boolean: bool) -> list[Contrast]:
    """The headline change, then each other level or each piece between two bends."""
    sample, theta = estimate.sample, estimate.coefficients
    covariance = estimate.influence.T @ estimate.influence
    plain = [term for term in estimate.terms if not term.modifier]
    plain_theta, plain_log_odds = _unadjusted(estimate, plain)
    contrasts = []
    for label, before, after in _changes(estimate, is_boolean):
        rows = estimate.support.holds(before) & estimate.support.holds(after)
        columns = take_rows(sample.columns, rows)
        weights = sample.weights[rows] / sample.weights[rows].sum()
        ends = [(columns, columns[sample.treatment], end[rows]) for end in (before, after)]
        start, end = (differences(estimate.terms, *end) for end in ends)
        pds = [expit(estimate.log_odds[rows] + move @ theta) for move in (start, end)]
        slopes = [weights * pd * (1 - pd) for pd in pds]
        raw = [expit(plain_log_odds[rows] + differences(plain, *end) @ plain_theta) for end in ends]
        shift, change = float(weights @ (end - start) @ theta), float(weights @ (pds[1] - pds[0]))
        low, high = _interval(change, slopes[1] @ end - slopes[0] @ start, covariance)
        contrasts.append(
            Contrast(
                change=label,
                log_odds=shift,
                log_odds_interval=_interval(shift, weights @ (end - start), covariance),
                pd_change=change,
                interval=(max(low, -1.0), min(high, 1.0)),
                unadjusted_pd_change=float(weights @ (raw[1] - raw[0])),
            )
        )
    return contrasts


def _changes(
    estimate: Estimate, is_boolean: bool
) -> Iterator[tuple[str, NDArray[Any], NDArray[Any]]]:
    values, support = estimate.sample.columns[estimate.sample.treatment], estimate.support

    def between(start: Any, end: Any, label: str = "") -> tuple[str, NDArray[Any], NDArray[Any]]:
        label = label or f"from {figure(start)} to {figure(end)}"
        return label, np.full_like(values, start), np.full_like(values, end)

    if support.levels:
        reference, *others = support.levels
        yield from (between(reference, level, f"from {reference} to {level}") for level in others)
        return
    step = round_step(values)
    if is_boolean:
        yield between(0.0, 1.0, "from no to yes")
    elif support.holds(values + step).mean() < 0.5 or len(np.unique(values)) == 2:
        yield between(support.low, support.high)
    else:
        yield f"by +{figure(step)}", values, values + step
    knots = {term.curve.at for term in estimate.terms if term.curve.kind == "hinge"}
    if any(term.curve.kind == "log" for term in estimate.terms):
        knots.add(float(np.quantile(values, 0.5, method="lower")))
    if knots:
        # The outer pieces end where most of their loans do, not at the last outlier.
        below, above = values[values <= min(knots)], values[values > max(knots)]
        knots.add(float(np.quantile(below, 0.1, method="lower")))
        knots.add(float(np.quantile(above, 0.9, method="lower")) if len(above) else max(knots))
        yield from itertools.starmap(between, itertools.pairwise(sorted(knots)))


def _unadjusted(estimate: Estimate, terms: list[Term]) -> tuple[FloatArray, FloatArray]:
    sample = estimate.sample
    curves = [term.curve.of(sample.columns[sample.treatment]) for term in terms]
    scaled, spreads = standardise(np.column_stack(curves))
    fit = fit_logistic(with_intercept(scaled), sample.outcome, sample.weights)
    return fit.coefficients[1:] / spreads, fit.log_odds


def _interval(value: float, gradient: FloatArray, covariance: FloatArray) -> tuple[float, float]:
    margin = Z_95 * max(float(gradient @ covariance @ gradient), 0.0) ** 0.5
    return value - margin, value + margin
