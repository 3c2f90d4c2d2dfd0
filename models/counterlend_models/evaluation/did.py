"""Difference-in-differences: the change in treated units, less the change in the others."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from counterlend_models.arrays import Columns, FloatArray, effective_count
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.evaluation.event_study import MIN_ARM, EventStudy, placebo_check
from counterlend_models.evaluation.inference import MIN_CLUSTERS, interval_around
from counterlend_models.evaluation.panel import Fit, Panel, listed
from counterlend_models.evaluation.partialling import Partialling
from counterlend_models.evaluation.results import (
    UNNAMED,
    Check,
    Evaluation,
    Names,
    Plot,
    Series,
    is_binary,
)
from counterlend_models.evaluation.synthetic import MAX_DONORS, MIN_DONORS, fit_synthetic

type Method = Literal["twfe", "staggered", "synthetic"]

_FEW_TREATED = 5


@dataclass(frozen=True, slots=True)
class _Answer:
    fit: Fit
    against: str
    checks: list[Check]
    diagnostics: dict[str, Any]
    plots: list[Plot]


def estimate_did(
    *,
    outcome: FloatArray,
    treatment: FloatArray,
    unit: NDArray[Any],
    time: NDArray[Any],
    method: Method | None = None,
    controls: Columns | None = None,
    names: Names = UNNAMED,
) -> Evaluation:
    """The mean effect on treated units, assuming that they would have moved as the others did.

    `treatment` is 1 in a unit's treated periods. Units are numbers, and periods numbers or dates;
    a unit may have many rows in a period. Errors are clustered by unit. The default method is the
    one that is valid for the pattern of adoption.
    """
    notes: list[str] = []
    panel = Panel.of(
        outcome=outcome,
        treatment=treatment,
        unit=unit,
        time=time,
        controls=controls or {},
        names=names,
        notes=notes,
    )
    always = np.asarray(~((panel.rows > 0) & ~panel.treated).any(axis=0))
    if not (panel.ever_treated & ~always).any():
        raise NotIdentifiedError(
            f"{names.treatment} never changes within a unit, so the unit effects absorb it. It "
            "must be 0 before a unit adopts and 1 from then on."
        )
    if always.any():
        notes.append(f"Left out {always.sum():,} units that are never seen untreated.")
        panel = panel.take(~always)
    reverses, cohorts = panel.reverses, panel.cohorts
    if len(cohorts) == 1 and panel.ever_treated.all() and not reverses:
        raise NotIdentifiedError(
            "Every unit adopts in the same period, so the period effects absorb the treatment. "
            "Some units must stay untreated."
        )
    if reverses and method != "twfe":
        raise NotIdentifiedError(
            "Treatment ends in some units, and these methods need it to last. Leave out their "
            "later periods or, if its effect is constant and ends with it, choose the method "
            "twfe."
        )
    method = method or _valid_method(panel)
    if controls and method != "twfe":
        raise NotIdentifiedError(f"Only the method twfe takes controls, and this is {method}.")
    answer = (
        _synthetic(panel, names)
        if method == "synthetic"
        else _clustered(panel, method, names, notes)
    )
    fit, treated = answer.fit, int(panel.ever_treated.sum())
    if fit.std_error <= 1e-10 * panel.outcome.std():
        raise NotIdentifiedError(
            f"Units, periods and treatment determine {names.outcome} exactly, so its error cannot "
            "be measured."
        )
    return Evaluation(
        design="did",
        method=method,
        variation=f"Compares the change in the {treated:,} of {len(panel.adopted):,} units that "
        f"adopted {names.treatment} ({listed([panel.periods[each] for each in cohorts])}) with "
        f"the change in {answer.against}.",
        assumption=f"Without {names.treatment}, {names.outcome} would have moved alike in both, "
        "and nobody acted on it in advance.",
        estimand=f"Effect of {names.treatment} on {names.outcome}, in the units that adopted it",
        estimate=fit.estimate,
        std_error=fit.std_error,
        interval=interval_around(fit.estimate, fit.std_error, fit.freedom),
        in_points=is_binary(outcome[~np.isnan(outcome)]),
        rows=int(panel.rows.sum()),
        checks=answer.checks,
        diagnostics={
            "clusters": len(panel.adopted),
            "treated_units": treated,
            "periods": len(panel.periods),
            "degrees_of_freedom": fit.freedom,
            **answer.diagnostics,
        },
        plots=answer.plots,
        notes=notes,
    )


def _valid_method(panel: Panel) -> Method:
    if len(panel.cohorts) > 1:
        return "staggered"
    is_few = panel.ever_treated.sum() < _FEW_TREATED
    return "synthetic" if is_few and not panel.controls and not _bars_synthetic(panel) else "twfe"


def _clustered(panel: Panel, method: Method, names: Names, notes: list[str]) -> _Answer:
    units, treated, cohorts = len(panel.adopted), int(panel.ever_treated.sum()), panel.cohorts
    # Units that adopt late, or stop, are controls for the rest.
    others = units - (np.count_nonzero(panel.adopted == cohorts[0]) if not panel.reverses else 0)
    if min(treated, others) < MIN_ARM or units < 2 * MIN_ARM:
        bar = _bars_synthetic(panel) or "The method synthetic can do it."
        raise NotIdentifiedError(
            f"Too few clusters: {treated} treated of {units}. A clustered error needs {MIN_ARM} "
            f"treated and {MIN_ARM} others; with fewer it shrinks to 0 whatever the noise. {bar}"
        )
    study = None if panel.reverses else EventStudy.of(panel)
    fit = study.by_group if study and method == "staggered" else _two_way(panel, names, notes)
    count = f"The error rests on about {fit.freedom + 1:,.0f} independent clusters"
    checks = [
        Check("clusters", "passed", f"{count}.", fit.freedom + 1)
        if fit.freedom + 1 >= MIN_CLUSTERS
        else Check(
            "clusters", "failed", f"{count}, so the interval is wide and rough.", fit.freedom + 1
        )
    ]
    if method == "twfe" and (len(cohorts) > 1 or study is None):
        reading = (
            "Units change at different times, so treated units serve as controls. If the effect "
            "varies over time, this estimate can even have the wrong sign."
        )
        checks.append(Check("adoption", "failed", reading))
    if study is None:
        checks += [
            Check(name, "untested", "Treatment ends in some units.")
            for name in ("pre_trend", "placebo")
        ]
        return _Answer(fit, "the other units", checks, {}, [_means(panel, names)])
    if method == "staggered" and study.unmatched:
        if treated - study.unmatched < 2:
            raise NotIdentifiedError("Too few clusters: only one adopter can be compared.")
        notes.append(
            f"The estimate leaves out {study.unmatched:,} of the {treated:,} adopters: each lacks "
            "a row in the period before it adopted, or untreated units to compare with after."
        )
    if panel.controls:
        notes.append("The event study and the trend checks leave the controls out.")
    diagnostics = {
        "by_group": study.by_group,
        "dynamic": study.dynamic,
        "cohort_effects": study.cells,
        "event_study": [
            {"periods_since": offset, "effect": effect, "std_error": error if known else None}
            for offset, effect, error, known in zip(
                study.offsets.tolist(),
                study.effects.tolist(),
                np.sqrt(study.covariance.diagonal()).tolist(),
                study.measured,
                strict=True,
            )
        ],
    }
    against = f"those {study.comparison}" if method == "staggered" else "the other units"
    checks = [*study.checks(fit.estimate), *checks]
    return _Answer(
        fit, against, checks, diagnostics, [study.plot(names.outcome), _means(panel, names)]
    )


def _two_way(panel: Panel, names: Names, notes: list[str]) -> Fit:
    """Least squares with unit and period effects absorbed. Cells count for their rows."""
    seen = panel.rows > 0
    period, unit = np.nonzero(seen)
    weights, treatment = panel.rows[seen], panel.treated[seen].astype(float)
    controls = {name: table[seen] for name, table in panel.controls.items()}
    clear = Partialling.of(controls, weights, [unit, period])
    notes += [f"The fixed effects and other controls absorb {name}." for name in clear.dropped]
    t, y = clear.residual(treatment), clear.residual(panel.outcome[seen])
    if clear.explains(treatment, t):
        raise NotIdentifiedError(f"The fixed effects and controls determine {names.treatment}.")
    weighted = weights * t
    information = np.bincount(unit, weighted * t)
    estimate, shares = float(weighted @ y / information.sum()), information / information.sum()
    # Each cluster's score is scaled up for its leverage, and a few large ones count as few
    # (Bell and McCaffrey 2002; Carter, Schnepel and Steigerwald 2017).
    scores = np.bincount(unit, weighted * (y - estimate * t)) / np.sqrt(
        np.maximum(1 - shares, 1e-9)
    )
    error = math.sqrt(scores @ scores) / information.sum()
    return Fit(estimate, float(error), max(effective_count(shares) - 1, 1.0))


def _bars_synthetic(panel: Panel) -> str | None:
    donors = int((~panel.ever_treated).sum())
    if len(panel.cohorts) > 1 or panel.reverses:
        return "The method synthetic needs every treated unit to adopt in one period."
    if not MIN_DONORS <= donors <= MAX_DONORS:
        return (
            f"The method synthetic needs {MIN_DONORS} to {MAX_DONORS} untreated units, not "
            f"{donors:,}."
        )
    if panel.cohorts[0] < 3:
        return "The method synthetic needs three periods before the treatment."
    return None if panel.rows.all() else "The method synthetic needs every unit in every period."


def _synthetic(panel: Panel, names: Names) -> _Answer:
    if bar := _bars_synthetic(panel):
        raise NotIdentifiedError(bar)
    [start], ever = panel.cohorts, panel.ever_treated
    treated, donors = panel.outcome[:, ever], panel.outcome[:, ~ever]
    fitted, fit = fit_synthetic(treated, donors, start)
    dates = sorted({date for date in (start * 2 // 3, start * 5 // 6) if date >= 3})
    placebos = [fit_synthetic(treated[:start], donors[:start], date)[1] for date in dates]
    actual, made = fitted.paths
    spread = effective_count(fitted.unit_weights)
    series = [
        Series(name, panel.periods, path.tolist(), joined=True)
        for name, path in {"Treated": actual, "Synthetic": made}.items()
    ]
    return _Answer(
        fit,
        f"a blend of about {spread:.0f} others, weighted to track them beforehand",
        [placebo_check(placebos, fit.estimate)],
        {"effective_donors": spread, "misfit_before": float((actual - made)[:start].std())},
        [Plot("Treated units and their stand-in", "Period", names.outcome, series, start - 0.5)],
    )


def _means(panel: Panel, names: Names) -> Plot:
    series, ever = [], panel.ever_treated
    totals = panel.rows * panel.outcome
    for name, units in {"Adopters": ever * 1.0, "Never treated": ~ever * 1.0}.items():
        if (rows := panel.rows @ units).any():
            seen = np.flatnonzero(rows)
            means = (totals @ units)[seen] / rows[seen]
            series.append(
                Series(name, [panel.periods[at] for at in seen], means.tolist(), joined=True)
            )
    return Plot("Means by period", "Period", names.outcome, series)
