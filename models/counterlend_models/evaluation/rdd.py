"""Regression discontinuity: compare the cases just either side of a cut-off."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from counterlend_models.arrays import FloatArray
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.evaluation.density import density_test
from counterlend_models.evaluation.inference import (
    binned_means,
    complete,
    interval_around,
    two_sided,
)
from counterlend_models.evaluation.iv import MIN_F
from counterlend_models.evaluation.local_polynomial import MIN_DISTINCT, Side, choose_bandwidths
from counterlend_models.evaluation.results import (
    UNNAMED,
    Check,
    Evaluation,
    Names,
    Plot,
    Series,
    is_binary,
)
from counterlend_models.wording import figure

MIN_ROWS = 20
_MIN_DISTINCT_INSIDE = 4
_MIN_EVENTS = 10
_WORDS = "below", "above"


@dataclass(frozen=True, slots=True)
class _Jump:
    estimate: float
    std_error: float
    corrected: float
    robust_error: float


def estimate_rdd(
    *,
    outcome: FloatArray,
    running: FloatArray,
    cutoff: float,
    treatment: FloatArray | None = None,
    bandwidth: float | None = None,
    ties: Literal["above", "below"] = "above",
    weights: FloatArray | None = None,
    names: Names = UNNAMED,
) -> Evaluation:
    """The jump in the outcome at the cut-off; with `treatment`, divided by the jump in that.

    Local linear, with a triangular kernel and the robust bias-corrected interval of Calonico,
    Cattaneo and Titiunik (2014). Assumes that nothing else changes at the cut-off. A row with no
    outcome (NaN) still counts in the density test. `ties` is the side of a row at the cut-off.
    Where outcomes are sampled unevenly, `weights` are the inverse of each row's chance.
    """
    notes: list[str] = []
    score = names.source or "the running variable"
    needed = {score: running, names.outcome: outcome}
    usable = complete(needed | ({} if treatment is None else {names.treatment: treatment}), notes)
    order = np.argsort(running)[: np.count_nonzero(~np.isnan(running))]
    split = running[order].searchsorted(cutoff, side="left" if ties == "above" else "right")
    everyone = order[:split][::-1], order[split:]
    rows = [each[usable[each]] for each in everyone]
    distances = [np.abs(running[each] - cutoff) for each in rows]
    for word, each, distance in zip(_WORDS, rows, distances, strict=True):
        _require_outcomes(outcome[each], distance, word, names.outcome, bandwidth is None)

    def sides_of(values: FloatArray, weights: FloatArray | None = weights) -> tuple[Side, Side]:
        below, above = (
            Side.of(distance, values[each], None if weights is None else weights[each])
            for distance, each in zip(distances, rows, strict=True)
        )
        return below, above

    sides, spread = sides_of(outcome), _spread(running[usable])
    h, b = (bandwidth, bandwidth) if bandwidth else choose_bandwidths(sides, spread)
    _require_support(sides, min(h, b))
    jump, checks = _jump(sides, h, b), []
    diagnostics: dict[str, Any] = {}
    if treatment is not None:
        taken = sides_of(treatment)
        first = _first_stage(taken, h, b, names)
        if not bandwidth:
            # The ratio's error is that of this combination, so the bandwidth is chosen for it.
            combined = outcome - jump.estimate / first.estimate * treatment
            h, b = choose_bandwidths(sides_of(combined), spread)
            jump, first = _jump(sides, h, b), _first_stage(taken, h, b, names)
        ratio, scale = jump.estimate / first.estimate, abs(first.estimate)
        rest = _jump(sides_of(outcome - ratio * treatment), h, b)
        corrected = ratio + rest.corrected / first.estimate
        jump = _Jump(ratio, rest.std_error / scale, corrected, rest.robust_error / scale)
        strength = (first.estimate / first.std_error) ** 2 if first.std_error > 1e-9 else None
        moved = f"Crossing the cut-off changes {names.treatment} by {figure(first.estimate)}"
        reading = f"{moved} (F = {strength:,.1f})." if strength else f"{moved}, without exception."
        checks.append(Check("first_stage", "passed", reading, strength))
        diagnostics |= {"first_stage": first.estimate, "first_stage_f": strength}
    if jump.robust_error <= 1e-12 * np.abs(outcome[usable]).max():
        raise NotIdentifiedError(f"There is no variation in {names.outcome} near the cut-off.")

    bunching, density = density_test(*(np.abs(running[each] - cutoff) for each in everyone))
    in_points = is_binary(outcome[usable])
    counted = sides if weights is None else sides_of(outcome, None)
    checks += [bunching, _ties(sides, h), *([_events(counted, h)] if in_points else [])]
    if weights is None and sum(map(len, rows)) < len(order):
        lacking = [
            Side.of(np.abs(running[e] - cutoff), (~usable[e]).astype(float)) for e in everyone
        ]
        checks.append(_attrition(_jump((lacking[0], lacking[1]), h, b)))
    if tied := np.count_nonzero(usable & (running == cutoff)):
        notes.append(f"The {tied:,} cases exactly at the cut-off count as {ties} it.")
    if treatment is None:
        checks.append(_sensitivity(sides, h, b))
    near = [int(side.count[: side.within(h)].sum()) for side in counted]
    levels = [side.value(side.weights(1, h, 0)) for side in sides]
    diagnostics |= {
        "bandwidth": h,
        "bias_bandwidth": b,
        "bias_corrected": jump.corrected,
        "robust_std_error": jump.robust_error,
        "rows_in_bandwidth": dict(zip(_WORDS, near, strict=True)),
        "distinct_in_bandwidth": {w: s.within(h) for w, s in zip(_WORDS, sides, strict=True)},
        "level_at_cutoff": dict(zip(_WORDS, levels, strict=True)),
        "density_test": {"t": bunching.statistic, "p_value": bunching.p_value, **density},
    }
    below, above = (f"{level:.1%}" if in_points else figure(level) for level in levels)
    notes.append(f"At the cut-off, {names.outcome} is {below} from below and {above} from above.")
    shown = {names.outcome: (outcome, sides)}
    if treatment is not None:
        shown[names.treatment] = treatment, taken
    return Evaluation(
        design="rdd",
        method="sharp" if treatment is None else "fuzzy",
        variation=f"Compares the {near[0]:,} cases just below {score} = {cutoff:g} with the "
        f"{near[1]:,} just above it, within {figure(h)} either way.",
        assumption=f"Nobody can place {score} precisely, and nothing else changes at the cut-off.",
        estimand=f"Jump in {names.outcome} from below the cut-off to above it"
        if treatment is None
        else f"Effect of {names.treatment} on {names.outcome}, where the cut-off decided it",
        estimate=jump.estimate,
        std_error=jump.std_error,
        interval=interval_around(jump.corrected, jump.robust_error),
        in_points=in_points,
        rows=int(usable.sum()),
        checks=checks,
        diagnostics=diagnostics,
        plots=[
            Plot(f"{name} around the cut-off", score, name, series, cutoff)
            for name, (values, fitted) in shown.items()
            for series in [_scatter(fitted, [(running[r], values[r]) for r in rows], cutoff, h)]
        ],
        notes=notes,
    )


def _require_outcomes(
    outcome: FloatArray, distance: FloatArray, word: str, name: str, choosing: bool
) -> None:
    if len(outcome) < MIN_ROWS or outcome.min() == outcome.max():
        lack = f"Only {len(outcome)} rows have" if len(outcome) < MIN_ROWS else "Nothing varies in"
        raise NotIdentifiedError(
            f"{lack} {name} {word} the cut-off, so a jump would only be the level on the other "
            "side. Declined applicants have no outcome unless some are approved at random."
        )
    distinct = 1 + np.count_nonzero(np.diff(distance))
    if distinct < (least := MIN_DISTINCT if choosing else _MIN_DISTINCT_INSIDE):
        raise NotIdentifiedError(
            f"The running variable has only {distinct} distinct values {word} the cut-off, and "
            f"{least} are needed to tell a jump from a slope. Use a finer score."
        )


def _require_support(sides: tuple[Side, Side], bandwidth: float) -> None:
    for word, side in zip(_WORDS, sides, strict=True):
        if side.within(bandwidth) < _MIN_DISTINCT_INSIDE or side.distance[0] > bandwidth / 2:
            raise NotIdentifiedError(
                f"Too few distinct values with an outcome lie just {word} the cut-off, within the "
                f"bandwidth of {figure(bandwidth)}. Check the cut-off, or widen the bandwidth."
            )


def _spread(running: FloatArray) -> float:
    low, high = np.quantile(running, [0.25, 0.75], method="averaged_inverted_cdf")
    return float(min(running.std(ddof=1), (high - low) / 1.349 or np.inf))


def _jump(sides: tuple[Side, Side], h: float, b: float) -> _Jump:
    def across(below: FloatArray, above: FloatArray) -> tuple[float, float]:
        variance = sides[0].variance(below) + sides[1].variance(above)
        return sides[1].value(above) - sides[0].value(below), math.sqrt(variance)

    plain = across(*(side.weights(1, h, 0) for side in sides))
    return _Jump(*plain, *across(*(side.corrected(h, b) for side in sides)))


def _first_stage(sides: tuple[Side, Side], h: float, b: float, names: Names) -> _Jump:
    first = _jump(sides, h, b)
    if first.estimate**2 <= max(
        MIN_F * first.std_error**2, 1e-18 * sides[0].total.max() ** 2, 1e-24
    ):
        raise NotIdentifiedError(
            f"The cut-off barely moves {names.treatment}: the first-stage F is under {MIN_F:g}, "
            "so dividing by that jump would give noise."
        )
    return first


def _ties(sides: tuple[Side, Side], h: float) -> Check:
    below, above = (side.within(h) for side in sides)
    counts = f"The bandwidth holds {below:,} distinct values below the cut-off and {above:,} above"
    if min(below, above) >= MIN_DISTINCT:
        return Check("tied_scores", "passed", f"{counts}.", min(below, above))
    reading = f"{counts}, so the estimate leans on the straight line between them."
    return Check("tied_scores", "failed", reading, min(below, above))


def _events(sides: tuple[Side, Side], h: float) -> Check:
    inside = [
        (side.total[: side.within(h)].sum(), side.count[: side.within(h)].sum()) for side in sides
    ]
    fewest = int(min(min(events, rows - events) for events, rows in inside))
    reading = f"The rarer outcome occurs {fewest:,} times on the thinner side"
    if fewest >= _MIN_EVENTS:
        return Check("events", "passed", f"{reading}.", fewest)
    return Check("events", "failed", f"{reading}, too few to trust the interval.", fewest)


def _attrition(lacking: _Jump) -> Check:
    statistic = lacking.corrected / max(lacking.robust_error, 1e-9)
    return Check.of_test(
        "missing_outcomes",
        statistic,
        two_sided(statistic),
        passed="Rows are left out about as often on both sides",
        failed=f"The share of rows left out jumps by {100 * lacking.estimate:+.0f} points at the "
        "cut-off, so the sides are alike only if chance alone chose the rows that remain",
    )


def _sensitivity(sides: tuple[Side, Side], h: float, b: float) -> Check:
    """The two estimates share rows, so their difference is tested by its own weights."""
    if min(side.within(min(h, b) / 2) for side in sides) < _MIN_DISTINCT_INSIDE:
        return Check("bandwidth", "untested", "Too few values to halve the bandwidth.")
    gap = variance = 0.0
    for sign, side in zip((-1, 1), sides, strict=True):
        weights, narrow = side.corrected(h, b), side.corrected(h / 2, b / 2)
        weights[: len(narrow)] -= narrow
        gap, variance = gap + sign * side.value(weights), variance + side.variance(weights)
    statistic = gap / math.sqrt(variance)
    return Check.of_test(
        "bandwidth",
        statistic,
        two_sided(statistic),
        passed="Half the bandwidth gives much the same answer",
        failed="Half the bandwidth gives a different answer",
    )


def _scatter(
    sides: tuple[Side, Side], data: list[tuple[FloatArray, FloatArray]], cutoff: float, h: float
) -> list[Series]:
    series = []
    for sign, word, side, (x, y) in zip((-1, 1), _WORDS, sides, data, strict=True):
        near = np.abs(x - cutoff) < 2 * h
        level, slope = (side.value(side.weights(1, h, power)) for power in (0, 1))
        reach = min(h, float(side.distance[-1]))
        line = [cutoff, cutoff + sign * reach], [level, level + slope * reach]
        series += [
            binned_means(f"Mean {word}", x[near], y[near]),
            Series(f"Fit {word}", *line, joined=True),
        ]
    return series
