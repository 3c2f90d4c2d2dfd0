"""From cross-fitted predictions to the effect, its checks and its sentences."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from counterlend_models.arrays import FloatArray, IntArray
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.evaluation.inference import (
    binned_means,
    critical_value,
    interval_around,
    number_clusters,
)
from counterlend_models.evaluation.results import (
    LEVEL,
    Check,
    Evaluation,
    Names,
    Plot,
    amount,
    is_binary,
)
from counterlend_models.evaluation.segments import (
    Breakdown,
    Scores,
    break_down,
)

type Method = Literal["linear", "aipw"]

_MIN_UNEXPLAINED = 0.05
# A row has no counterparts when its odds of treatment are this many times the usual, either way.
_EXTREME_ODDS = 50
_DOUBTFUL_SHARE, _HOPELESS_SHARE = 0.1, 0.6


@dataclass(frozen=True, slots=True)
class CrossFit:
    outcome: FloatArray
    treatment: FloatArray
    predictions: FloatArray  # as `Learner.predict` gives them
    clusters: IntArray | None = None
    is_logged: bool = False  # the treatment's row holds known chances, and no guess


def conclude(
    fitted: CrossFit,
    controls: Sequence[str],
    method: Method,
    segments: dict[str, tuple[IntArray, list[str]]],
    names: Names,
    notes: list[str],
) -> Evaluation:
    outcome, treatment = fitted.outcome, fitted.treatment
    clusters, freedom = number_clusters(fitted.clusters)
    overlap, inside = check_overlap(fitted, names)
    y, t = outcome - fitted.predictions[0], treatment - fitted.predictions[1]
    scores = {"linear": Scores(t * y, t * t, clusters)}
    # The most that a confounder of a given strength could shift each estimate is in step with this.
    scales = {"linear": (y - scores["linear"].effect()[0] * t).std() / t.std()}
    if inside is not None:
        chance = np.where(inside, fitted.predictions[1], 0.5)
        untreated, treated = fitted.predictions[2:]
        weight = (treatment - chance) / (chance * (1 - chance))
        errors = outcome - np.where(treatment, treated, untreated)
        scores["aipw"] = Scores(
            inside * (treated - untreated + weight * errors), inside * 1.0, clusters
        )
        scales["aipw"] = math.sqrt(np.mean(errors[inside] ** 2) * np.mean(weight[inside] ** 2))
    effects = {name: each.effect() for name, each in scores.items()}
    (estimate, std_error), in_points = effects[method], is_binary(outcome)
    if y.std() < 1e-3 * outcome.std():
        raise NotIdentifiedError(
            f"The controls determine {names.outcome}. One of them may repeat it."
        )
    plain = float(np.cov(outcome, treatment)[0, 1] / treatment.var(ddof=1))
    notes.append(f"With no controls, the comparison gives {amount(plain, in_points)}.")
    if method == "linear" and inside is not None:
        average, error = (amount(value, in_points) for value in effects["aipw"])
        notes.append(
            f"The plain average over cases (aipw) is {average}, standard error {error[1:]}."
        )
    strength, doubt = (
        _robustness(max(abs(estimate) - margin, 0) / scales[method])
        for margin in (0, critical_value(freedom) * std_error)
    )
    notes.append(
        "To explain the estimate away, a hidden confounder would have to account for "
        f"{strength:.1%} of what the controls leave of both {names.treatment} and "
        f"{names.outcome}; for the interval to reach zero, {doubt:.1%}."
    )
    found = {name: break_down(name, *coded, scores[method]) for name, coded in segments.items()}
    breakdowns = [each for each in found.values() if each]
    notes += [
        f"Too few rows or clusters to break the effect down by {name}."
        for name, each in found.items()
        if not each
    ]
    notes += [_difference(each, len(breakdowns), in_points) for each in breakdowns]
    diagnostics: dict[str, Any] = {
        **{name: {"estimate": each[0], "std_error": each[1]} for name, each in effects.items()},
        "unadjusted": plain,
        "treatment_unexplained": float(t.var() / treatment.var()),
        "outcome_unexplained": float(y.var() / outcome.var()),
        "share_without_overlap": None if inside is None else float(1 - inside.mean()),
        "robustness_value": strength,
        "robustness_value_of_interval": doubt,
        "segments": breakdowns,
    }
    what = names.treatment if inside is not None else f"one more unit of {names.treatment}"
    whom = "weighted towards cases whose treatment is least predictable"
    if method == "aipw" and inside is not None:
        whom = f"averaged over the {inside.sum():,} cases that have counterparts"
    left = (f"{name}, less its prediction" for name in (names.treatment, names.outcome))
    return Evaluation(
        design="dml",
        method=method,
        variation=f"Compares cases that differ in {names.treatment} but are alike in "
        f"{', '.join(controls)}. These leave {t.var() / treatment.var():.0%} of its variance.",
        assumption=f"The controls hold every common cause of {names.treatment} and "
        f"{names.outcome}, and none of them is an effect of {names.treatment}.",
        estimand=f"Effect of {what} on {names.outcome}, {whom}",
        estimate=estimate,
        std_error=std_error,
        interval=interval_around(estimate, std_error, freedom),
        in_points=in_points,
        rows=len(outcome),
        checks=[overlap],
        diagnostics=diagnostics,
        plots=[
            *(each.plot(names.outcome) for each in breakdowns),
            Plot("What the controls leave", next(left), next(left), [binned_means("Mean", t, y)]),
        ],
        notes=notes,
    )


def check_overlap(fitted: CrossFit, names: Names) -> tuple[Check, np.ndarray | None]:
    """And, for a treatment of 0 or 1, which rows have counterparts."""
    treatment, predicted = fitted.treatment, fitted.predictions[1]
    if fitted.is_logged:
        reading = f"Every case had a known chance of treatment, of {predicted.min():.2%} or more."
        return Check("overlap", "passed", reading, 0.0), np.ones(len(treatment), dtype=bool)
    unexplained, inside, outside = float((treatment - predicted).var() / treatment.var()), None, 0.0
    if is_binary(treatment):
        odds = (
            treatment.mean() / (1 - treatment.mean()) * np.array([1 / _EXTREME_ODDS, _EXTREME_ODDS])
        )
        low, high = odds / (1 + odds)
        inside = (predicted > low) & (predicted < high)
        outside = float(1 - inside.mean())
    if unexplained < _MIN_UNEXPLAINED or outside > _HOPELESS_SHARE:
        raise NotIdentifiedError(
            f"No overlap: the controls all but determine {names.treatment}, so alike cases never "
            "differ in it and no adjustment can find its effect. Where a score decides it, use the "
            "cut-off (rdd) or a random holdout."
        )
    if inside is None:
        reading = f"The controls leave {unexplained:.0%} of the variance of {names.treatment}."
        return Check("overlap", "passed", reading, unexplained), None
    reading = f"{outside:.1%} of cases are almost certain of their treatment"
    if outside > _DOUBTFUL_SHARE:
        return Check(
            "overlap", "failed", f"{reading}, and the estimate is silent on them.", outside
        ), inside
    return Check("overlap", "passed", f"{reading}.", outside), inside


def _robustness(ratio: float) -> float:
    """The r at which r / √(1 − r) reaches the ratio (Cinelli and Hazlett 2020)."""
    return float((math.sqrt(ratio**4 + 4 * ratio**2) - ratio**2) / 2)


def _difference(breakdown: Breakdown, tried: int, in_points: bool) -> str:
    if breakdown.p_value * tried >= LEVEL:
        return f"No clear difference in the effect by {breakdown.by}."
    ordered = sorted(breakdown.segments, key=lambda segment: segment.estimate)
    low, high = (f"{amount(s.estimate, in_points)} ({s.label})" for s in (ordered[0], ordered[-1]))
    return f"The effect differs by {breakdown.by}, from {low} to {high}."
