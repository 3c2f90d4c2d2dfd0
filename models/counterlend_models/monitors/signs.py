"""The sign probe: the live model must move the way that a clear DML estimate does."""

import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterlend_models.arrays import (
    Z_95,
    BoolArray,
    Columns,
    FloatArray,
    expit,
    rarer_count,
    take_rows,
)
from counterlend_models.bundle import Bundle
from counterlend_models.causal.changes import round_step
from counterlend_models.causal.interventions import move
from counterlend_models.causal.logistic import (
    normal_scores,
    unseen_residuals,
    with_intercept,
)
from counterlend_models.evaluation.inference import two_sided
from counterlend_models.holdout.estimation import Figure
from counterlend_models.monitors.alerts import MIN_NAMED, Alert
from counterlend_models.monitors.book import Book
from counterlend_models.monitors.drift_results import Probe, Signs
from counterlend_models.monitors.significance import threshold
from counterlend_models.monitors.windows import MIN_CURRENT, Applicants, Vintages, one_each
from counterlend_models.wording import counted, figure

_PROBED_ROWS, _MOST_LEVELS = 2_000, 10
_MIN_PER_OUTCOME, _ROWS_PER_TERM = 30, 10
_MIN_UNEXPLAINED = 0.05
# Both effects must be at least this share of the mean PD.
_MATERIAL = 0.03
_ACTIONS = {
    "training": "The model contradicts its own tape. Set `monotone` on this feature in the "
    "product file, or remove what it stands in for, and train again.",
    "outcomes": "Have the caller check this field's sign or coding against the training tape's. If "
    "it is sent rightly, its effect has reversed: run `counterlend retrain`.",
}


class _Reading(NamedTuple):
    feature: str
    source: Literal["training", "outcomes"]
    change: str
    response: float
    effect: float
    variance: float
    mean_pd: float


def probe_signs(
    bundle: Bundle, current: Applicants, book: Book, vintages: Vintages, flipped: list[str]
) -> tuple[Signs, list[Alert], list[Alert]]:
    """The alerts from the training tape, and then those from matured loans.

    `flipped` are the inputs that their distributions have already given away.
    """
    readings = [*_against_training(bundle, current), *_against_outcomes(bundle, book, vintages)]
    probes, alerts, level = [], dict[str, Alert](), threshold("signs", len(readings))
    sources = {}
    for one in readings:
        p_value = two_sided(one.effect / math.sqrt(max(one.variance, 1e-300)))
        is_material = min(abs(one.effect), abs(one.response)) >= _MATERIAL * one.mean_pd
        verdict: Literal["agrees", "disagrees", "unclear"] = "unclear"
        if one.effect * one.response > 0 and p_value < 0.05:
            verdict = "agrees"
        elif one.effect * one.response < 0 and p_value < level and is_material:
            verdict = "disagrees"
            loans = "the training tape" if one.source == "training" else "matured loans"
            reading = (
                f"For {one.feature} {one.change}, the model moves the PD by "
                f"{100 * one.response:+.1f} points, but on {loans} the effect is "
                f"{100 * one.effect:+.1f} (±{100 * Z_95 * math.sqrt(one.variance):.1f})."
            )
            alerts[one.feature] = Alert("sign_flip", one.feature, reading, _ACTIONS[one.source])
            sources[one.feature] = one.source
        estimate = Figure.normal(one.effect, one.variance)
        probes.append(Probe(one.feature, one.source, one.change, one.response, estimate, verdict))
    if wrong := list(dict.fromkeys([*flipped, *alerts])):
        reading = f"The sign looks wrong for {', '.join(wrong)}."
    elif probes:
        agreeing = sum(probe.verdict == "agrees" for probe in probes)
        reading = (
            f"The model agrees with {agreeing} of {counted(len(probes), 'estimate')}, and clearly "
            "contradicts none."
        )
    else:
        reading = (
            "Nothing can be probed yet. That takes recent applicants and a fitted treatment under "
            f"[counterfactual], or {_MIN_PER_OUTCOME} defaults in the latest mature vintages."
        )
    on_tape, on_loans = (
        [alert for name, alert in alerts.items() if sources[name] == source] for source in _ACTIONS
    )
    return Signs(reading=reading, probes=probes, flipped_inputs=flipped), on_tape, on_loans


def _against_training(bundle: Bundle, current: Applicants) -> Iterator[_Reading]:
    """The bundle's effects and its model, put to the same change in the recent applicants."""
    product, effects, model = bundle.product, bundle.effects, bundle.model
    features, scored = product.feature_set, np.flatnonzero(~np.isnan(current.score))
    sample = take_rows(current.columns, scored[:: 1 + len(scored) // _PROBED_ROWS])
    for name, effect in effects.fitted.items():
        # An effect that runs through other inputs may rightly oppose the model's direct response.
        if set(effect.downstream) - features.formulas.keys() or name in features.formulas:
            continue
        for change, before, after in _changes(bundle, name, sample):
            start = features.derive({**sample, name: before})
            rows = np.ones(len(before), dtype=bool)
            moves = move(product, effects, start, {name: (rows.copy(), after)})
            for _, refused in moves.refused:
                rows &= ~refused
            if rows.sum() < MIN_CURRENT:
                continue
            log_odds = model.log_odds(model.encoder.encode(start))[rows]
            pd, gradients = expit(log_odds), moves.gradients[rows]
            caused = expit(log_odds + gradients @ effects.theta)
            slope = (caused * (1 - caused)) @ gradients / len(pd)
            error = float(effects.margins_of_error(slope[None])[0]) / Z_95
            response = model.pd(features.derive(moves.columns))[rows] - pd
            figures = response.mean(), (caused - pd).mean(), error**2, pd.mean()
            yield _Reading(name, "training", change, *map(float, figures))


def _changes(
    bundle: Bundle, name: str, sample: Columns
) -> Iterator[tuple[str, NDArray[Any], NDArray[Any]]]:
    support, values = bundle.effects.fitted[name].support, sample[name]
    held = values[support.holds(values)]
    if len(held) < MIN_CURRENT:
        return
    if support.levels:
        first, *others = (np.full(len(values), one, object) for one in support.levels)
        for other in others[:_MOST_LEVELS]:
            yield f"from {first[0]} to {other[0]}", first, other
    elif np.isin(held, (support.low, support.high)).all():
        low, high = (np.full(len(values), end) for end in (support.low, support.high))
        yield f"from {figure(support.low)} to {figure(support.high)}", low, high
    elif np.ptp(held):
        step = round_step(held)
        yield f"up by {figure(step)}", values, values + step


def _against_outcomes(bundle: Bundle, book: Book, vintages: Vintages) -> Iterator[_Reading]:
    """On the values as callers sent them, so a flip upstream reverses the estimate alone."""
    log, features = book.log, bundle.product.feature_set
    rows = one_each(log, vintages.current & log.sampled & log.labels.known)
    defaulted, pd = log.labels.defaulted[rows], book.pd[rows]
    if rarer_count(defaulted) < _MIN_PER_OUTCOME:
        return
    # A formula moves with its inputs, so it is neither probed nor held fixed.
    terms = {name: block for name, block in book.terms(rows).items() if name in features.supplied}
    for name in terms:
        values = book.columns[name][rows]
        if values.dtype == object or name not in features.with_inputs(bundle.model.used):
            continue
        known = np.isfinite(values)
        others = [block[known] for other, block in terms.items() if other != name]
        distinct, counts = np.unique(values[known], return_counts=True)
        if len(distinct) == 2:
            if counts.min() < MIN_NAMED:
                continue
            change = f"from {figure(distinct[0])} to {figure(distinct[1])}"
            treatment = (values[known] == distinct[1]).astype(float)
        else:
            change, treatment = "up by one standard deviation", normal_scores(values[known])
        fit = partial_slopes(
            treatment=treatment, controls=others, defaulted=defaulted[known], pd=pd[known]
        )
        if fit is not None:
            yield _Reading(name, "outcomes", change, *fit, float(pd.mean()))


def partial_slopes(
    *, treatment: FloatArray, controls: list[FloatArray], defaulted: BoolArray, pd: FloatArray
) -> tuple[float, float, float] | None:
    """The slopes of the PD and of default in the treatment, and the variance of the second.

    The partially linear model of Chernozhukov et al. (2018), with ridge regressions cross-fitted on
    two folds. Both slopes use one residual, so what those learners miss biases the two alike. None
    where there are too few loans, or the controls nearly determine the treatment.
    """
    count = len(treatment)
    if rarer_count(defaulted) < _MIN_PER_OUTCOME or not np.ptp(treatment):
        return None
    curved = [block[:, 0] ** 2 for block in controls]
    design = with_intercept(np.zeros(count), *controls, *curved)
    if count < _ROWS_PER_TERM * design.shape[1]:
        return None
    targets = np.column_stack([treatment, pd, defaulted])
    v, of_pd, of_default = unseen_residuals(design, targets, np.arange(count) % 2, penalty=1.0).T
    if v.var() < _MIN_UNEXPLAINED * treatment.var():
        return None
    response, effect = v @ of_pd / (v @ v), v @ of_default / (v @ v)
    # With few defaults, the sandwich is small just when the estimate is extreme.
    spread = max(np.sum((v * (of_default - effect * v)) ** 2), (v @ v) * of_default.var())
    return float(response), float(effect), float(spread / (v @ v) ** 2)
