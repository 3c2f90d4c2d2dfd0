"""Whether a PD means the same risk in every group."""

import datetime as dt
from dataclasses import dataclass
from typing import Self

import numpy as np

from counterlend_models.arrays import FloatArray, IntArray
from counterlend_models.causal.logistic import fit_logistic, with_intercept
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.holdout.estimation import Figure, Sample
from counterlend_models.holdout.log import DecisionLog, Grouping
from counterlend_models.monitors.book import finite_logit
from counterlend_models.monitors.fairness_bounds import (
    RISK_95,
    bounded,
    ratio_lower,
    ratio_upper,
)
from counterlend_models.monitors.fairness_findings import (
    FIVE_FOURTHS,
    FOUR_FIFTHS,
    MIN_GAP,
    Finding,
    quoted,
    worst_first,
)
from counterlend_models.monitors.fairness_population import MIN_COMPARED, Groups, comparable
from counterlend_models.monitors.fairness_results import Calibration, GroupCalibration
from counterlend_models.monitors.windows import one_each


@dataclass(frozen=True, slots=True)
class Matured:
    """The latest matured applicants who had a known chance of approval, each once."""

    first_day: dt.date
    last_day: dt.date
    rows: IntArray
    sample: Sample
    expected: FloatArray  # the PD, recalibrated on the loans of all groups together

    @classmethod
    def of(cls, log: DecisionLog, days: int) -> Self:
        log.require_maturity()
        last = log.decided_on[log.labels.matured].max()
        window = log.labels.matured & (log.decided_on > last - np.timedelta64(days, "D"))
        chosen = np.zeros(len(log), dtype=bool)
        chosen[one_each(log, window)] = True
        chosen &= log.approval_probability > 0
        sample = log.sample(chosen)
        defaulted, seen = sample.defaulted[sample.observed], sample.observed
        if defaulted.all() or not defaulted.any():
            raise NotIdentifiedError("Too few outcomes: it takes both defaults and good loans.")
        log_odds = finite_logit(sample.pd[seen])
        # The bend lets a model be wrong in another way at high PDs, alike for every group.
        centred = log_odds - log_odds.mean()
        design, expected = with_intercept(centred, np.maximum(centred, 0)), np.zeros(len(seen))
        expected[seen] = fit_logistic(design, defaulted.astype(np.float64), np.ones(len(design))).pd
        first = log.decided_on[window].min()
        return cls(first.item(), last.item(), np.flatnonzero(chosen), sample, expected)

    def calibrate(self, grouping: Grouping, budget: float) -> tuple[Calibration, list[Finding]]:
        """A model that is wrong alike for everyone has drifted, and is not unfair.

        So each group's loans meet the other groups' at the same PD. Approval depended on the PD
        and on chance, so that needs no weights.
        """
        groups, sample = Groups.of(grouping, self.rows), self.sample
        counts = groups.count(sample.defaulted, sample.observed)
        if len(kept := comparable(counts)) < 2:
            return Calibration(
                f"Too few: it takes two groups with {MIN_COMPARED} matured loans.", []
            ), []
        expected = np.bincount(groups.codes + 1, self.expected, len(counts.size) + 1)[1:]
        own, others = counts[kept], counts.others[kept]
        # The group's expected default rate over the others'.
        mix = (expected[kept] / own.size) / ((expected.sum() - expected[kept]) / others.size)
        fair, risk = others.rate * mix, budget / len(kept) / 2
        # Of two groups, one is overrated exactly when the other is underrated.
        underrated = (ratio_lower(own, others, risk) > mix) & (own.rate > FIVE_FOURTHS * fair)
        overrated = (ratio_upper(own, others, risk) < mix) & (own.rate < FOUR_FIFTHS * fair)
        alert = (overrated | (underrated & (len(kept) > 2))) & (abs(own.rate - fair) >= MIN_GAP)
        lower, upper = (bound(own, others, RISK_95) / mix for bound in (ratio_lower, ratio_upper))
        rows, findings = [], []
        for at, index in enumerate(kept.tolist()):
            name, members = (
                groups.names[index],
                _take(sample, np.flatnonzero(groups.codes == index)),
            )
            relative = Figure(reason="The other groups had no default.")
            if fair[at]:
                relative = bounded(own.rate[at] / fair[at], lower[at], upper[at])
            rows.append(
                GroupCalibration(
                    name,
                    len(members.pd),
                    int(own.size[at]),
                    int(own.events[at]),
                    float(members.pd.mean()),
                    members.default_rate().figure,
                    relative,
                    bool(alert[at]),
                )
            )
            if alert[at]:
                reading = (
                    f"The model {'over' if overrated[at] else 'under'}states the risk of "
                    f"{quoted(name)}: its loans default at {own.rate[at]:.1%}, and other groups' "
                    f"at the same PD at {min(fair[at], 1):.1%}."
                )
                findings.append(Finding("calibration_gap", name, fair[at] - own.rate[at], reading))
        quiet = (
            "At the same PD, no group's default rate is clearly and materially apart from the "
            f"others', on {counts.size.sum():,} loans."
        )
        return Calibration(worst_first(findings)[0].reading if findings else quiet, rows), findings


def _take(sample: Sample, rows: IntArray) -> Sample:
    names = "pd", "probability", "observed", "defaulted"
    return Sample(**{name: getattr(sample, name)[rows] for name in names})
