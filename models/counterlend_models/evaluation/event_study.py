"""Effects by cohort and period (Callaway and Sant'Anna 2021), and their averages.

Each is a cohort's change since the period before it adopted, less that of untreated units. No
treated unit is ever a control, which is what misleads a fixed-effects regression.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import fdtrc

from counterlend_models.arrays import BoolArray, FloatArray, IntArray, effective_count
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.evaluation.inference import critical_value, two_sided
from counterlend_models.evaluation.panel import Fit, Panel
from counterlend_models.evaluation.results import Check, Plot, Series

MIN_ARM = 3
_MAX_LEADS_TESTED = 12
_MATERIAL_SHARE = 0.25


@dataclass(frozen=True, slots=True)
class _Average:
    """Several weighted means of effects at once, with each unit's influence on each."""

    total: FloatArray
    weight: FloatArray
    influence: FloatArray  # means by units
    shares: FloatArray  # each unit's weight in each mean, as a treated unit

    @classmethod
    def empty(cls, means: int, units: int) -> Self:
        return cls(np.zeros(means), np.zeros(means), *np.zeros((2, means, units)))

    def add(self, index: int, cell: _Cell, factor: FloatArray | float = 1.0) -> None:
        weights = cell.weights * factor
        self.total[index] += weights @ cell.gaps
        self.weight[index] += weights.sum()
        self.influence[index, cell.treated] += weights * cell.gaps
        self.shares[index, cell.treated] += weights
        self.influence[index, cell.controls] -= weights.sum() * cell.control_errors

    def finish(self) -> tuple[FloatArray, FloatArray]:
        """The means, and influences whose squares sum to their variances."""
        weight = np.maximum(self.weight, 1e-300)
        means = self.total / weight
        for mean, total, influence, shares in zip(
            means, weight, self.influence, self.shares, strict=True
        ):
            influence -= mean * shares
            # A unit pulls its own mean towards itself, and so looks less variable than it is.
            influence /= total * np.sqrt(np.maximum(1 - shares / total, 1e-9))
        return means, self.influence


@dataclass(frozen=True, slots=True)
class _Cell:
    treated: slice
    weights: FloatArray
    gaps: FloatArray  # each treated unit's change, less the controls' mean change
    controls: slice
    control_errors: FloatArray


@dataclass(frozen=True, slots=True)
class EventStudy:
    by_group: Fit  # each unit's mean effect since it adopted, averaged over units
    dynamic: Fit | None  # the mean over the periods since adoption that are `measured`
    cells: list[dict[str, str | float]]
    offsets: IntArray  # periods since adoption; −1 is the base, and is left out
    effects: FloatArray
    covariance: FloatArray
    # Whether enough adopters are seen at each offset. One alone shows none of its own noise.
    measured: BoolArray
    freedoms: FloatArray  # for each offset, in step with the adopters that it rests on
    unmatched: int  # adopters with no period to compare
    comparison: str

    @classmethod
    def of(cls, panel: Panel) -> Self:
        periods, units = panel.rows.shape
        # In order of adoption, so that each cohort and its controls are slices.
        order = np.argsort(panel.adopted.astype(np.int16), kind="stable")
        adopted, outcome = panel.adopted[order], panel.outcome.take(order, axis=1)
        seen = (panel.rows > 0).take(order, axis=1)
        size = panel.rows.sum(axis=0)[order] / seen.sum(axis=0)
        starts = adopted.searchsorted(np.arange(periods + 2))
        never = units - starts[periods] >= MIN_ARM
        cohorts = [cohort for cohort in panel.cohorts if cohort > 0]
        if not cohorts:
            raise NotIdentifiedError("No treated unit is seen before its treatment.")
        earliest = -max(cohorts)
        events, group = (
            _Average.empty(periods - min(cohorts) - earliest, units),
            _Average.empty(1, units),
        )
        cells: list[dict[str, str | float]] = []
        for cohort in cohorts:
            treated, base, later = slice(*starts[cohort : cohort + 2]), cohort - 1, []
            for period in range(periods):
                controls = slice(starts[periods if never else max(period, cohort) + 1], None)
                weights, against = (
                    size[part] * (seen[period, part] & seen[base, part])
                    for part in (treated, controls)
                )
                if period == base or not weights.any() or np.count_nonzero(against) < 2:
                    continue
                against /= against.sum()
                change = outcome[period, controls] - outcome[base, controls]
                usual = against @ change
                errors = against * (change - usual) / np.sqrt(1 - against)
                gaps = outcome[period, treated] - outcome[base, treated] - usual
                events.add(
                    period - cohort - earliest,
                    cell := _Cell(treated, weights, gaps, controls, errors),
                )
                if period >= cohort:
                    later.append(cell)
                    when = {"cohort": panel.periods[cohort], "period": panel.periods[period]}
                    cells.append({**when, "effect": float(weights @ gaps / weights.sum())})
            counted = np.maximum(sum(cell.weights > 0 for cell in later), 1)
            for cell in later:
                group.add(0, cell, 1 / counted)
        if not cells:
            raise NotIdentifiedError(
                "No unit is seen both before and after its treatment beside two untreated units."
            )
        [overall], [influence] = group.finish()
        freedom = _freedom(influence, size, group.shares[0] > 0)
        effects, influences = events.finish()
        found = np.flatnonzero(events.weight)
        covariance = (influences @ influences.T)[np.ix_(found, found)]
        adopters = np.count_nonzero(events.shares, axis=1)[found]
        measured, dynamic = adopters >= MIN_ARM, None
        freedoms = np.maximum(freedom * ((adopters - 1) / max(adopters.max() - 1, 1)), 1)
        if (lags := measured & (found + earliest >= 0)).any():
            since = lags / lags.sum()
            error = math.sqrt(since @ covariance @ since)
            dynamic = Fit(float(since @ effects[found]), error, float(1 / (since @ (1 / freedoms))))
        return cls(
            Fit(float(overall), math.sqrt(influence @ influence), freedom),
            dynamic,
            cells,
            found + earliest,
            effects[found],
            covariance,
            measured,
            freedoms,
            int(starts[periods] - np.count_nonzero(group.shares)),
            "never treated" if never else "not yet treated",
        )

    def checks(self, estimate: float) -> list[Check]:
        leads = np.flatnonzero(
            (self.offsets < 0) & self.measured & (self.covariance.diagonal() > 0)
        )
        if not len(leads):
            reading = f"Comparing trends takes two earlier periods in {MIN_ARM} adopters."
            return [Check(name, "untested", reading) for name in ("pre_trend", "placebo")]
        # A joint test needs several clusters for each lead.
        least = np.minimum.accumulate(self.freedoms[leads[::-1]])[:_MAX_LEADS_TESTED]
        count = max(int(np.count_nonzero(least // 4 > np.arange(len(least)))), 1)
        near, freedom = leads[-count:], float(least[count - 1])
        gaps = self.effects[near]
        wald = gaps @ np.linalg.pinv(self.covariance[np.ix_(near, near)], hermitian=True) @ gaps
        f = float(wald) * (freedom - count + 1) / (count * freedom)
        joint = Check.of_test(
            "pre_trend",
            f,
            fdtrc(count, freedom - count + 1, f),
            passed=f"The groups moved together over the {count + 1} periods before",
            failed="The groups were already moving apart before the treatment",
        )
        placebos = []
        for date in range(1, len(leads) + 1):
            # The base period, whose effect is 0 by definition, is the last of those after the date.
            contrast = np.zeros(len(self.effects))
            contrast[leads[:date]], contrast[leads[date:]] = -1 / date, 1 / (len(leads) - date + 1)
            error = math.sqrt(max(float(contrast @ self.covariance @ contrast), 0))
            freedom = float(date / (1 / self.freedoms[leads[:date]]).sum())
            placebos.append(Fit(float(contrast @ self.effects), error, freedom))
        return [joint, placebo_check(placebos, estimate)]

    def plot(self, outcome: str) -> Plot:
        margins = np.vectorize(critical_value)(self.freedoms) * np.sqrt(self.covariance.diagonal())
        spans = self.effects[:, None] + np.outer(margins, [-1, 1])
        series = [
            Series(
                name, self.offsets[part].tolist(), self.effects[part].tolist(), spans[part].tolist()
            )
            for name, when in {"Before": self.offsets < 0, "After": self.offsets >= 0}.items()
            for part in [when & self.measured]
        ]
        if (thin := ~self.measured).any():
            points = self.offsets[thin].tolist(), self.effects[thin].tolist()
            series.append(Series(f"Under {MIN_ARM} adopters", *points))
        series.append(Series("Base period", [-1.0], [0.0]))
        return Plot("Event study", "Periods since adoption", f"Effect on {outcome}", series, -0.5)


def placebo_check(placebos: list[Fit], estimate: float) -> Check:
    """Pretend that treatment began on each of several earlier dates."""
    placebos = [fit for fit in placebos if fit.std_error > 0]
    if not placebos:
        return Check("placebo", "untested", "Too few periods before the treatment to pretend.")
    worst = min(placebos, key=lambda fit: two_sided(fit.estimate / fit.std_error, fit.freedom))
    statistic = worst.estimate / worst.std_error
    return Check.of_test(
        "placebo",
        statistic,
        len(placebos) * two_sided(statistic, worst.freedom),
        passed=f"No effect appears at {len(placebos)} pretended earlier dates",
        failed="An effect appears at a date when nothing had changed",
        material=abs(worst.estimate) > _MATERIAL_SHARE * abs(estimate),
    )


def _freedom(influence: FloatArray, size: FloatArray, treated: np.ndarray) -> float:
    """Welch's, from the two arms' shares of the variance and their effective sizes."""
    arms = [arm for arm in (treated, ~treated & (influence != 0)) if arm.any()]
    variances = np.array([influence[arm] @ influence[arm] for arm in arms])
    spare = np.array([max(effective_count(size[arm]) - 1, 1) for arm in arms])
    return float(variances.sum() ** 2 / (variances**2 / spare).sum()) if variances.any() else 1.0
