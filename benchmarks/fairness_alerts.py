"""How often the fairness report alerts, whom it blames, and whether its intervals cover.

python -m benchmarks.fairness_alerts [quiet|planted|ratios]
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from benchmarks.fairness_worlds import ATTRIBUTE, TARGET, Plant, World, simulate
from counterlend_models.holdout.estimation import Figure
from counterlend_models.monitors.fairness_bounds import RISK_95, Counts, ratios_to_rank
from counterlend_models.monitors.fairness_results import AttributeReport, FairnessReport

# Groups, applications a month, and runs. The window holds twelve months.
QUIET = (2, 100, 100), (49, 300, 100), (49, 2_000, 40)
PLANTED = (2, 1_000, 20), (49, 2_000, 10)
OWN_ALERT: dict[Plant, str] = {
    "features": "denial_ratio",
    "underwriters": "residual_gap",
    "rule": "band_ratio",
    "score": "calibration_gap",
}
RATIO_DRAWS = 400


class Coverage:
    def __init__(self) -> None:
        self._hits: dict[str, list[bool]] = defaultdict(list)

    def add(self, name: str, figure: Figure, truth: float) -> None:
        if figure.interval:
            self._hits[name].append(figure.interval[0] <= truth <= figure.interval[1])

    def __str__(self) -> str:
        return ", ".join(f"{name} {np.mean(hits):.1%}" for name, hits in self._hits.items())


def region(report: FairnessReport) -> AttributeReport:
    return next(each for each in report.attributes if each.attribute == ATTRIBUTE)


def quiet(rng: np.random.Generator) -> None:
    for groups, per_month, runs in QUIET:
        alerted, naive, coverage = Counter[str](), 0, Coverage()
        for _ in range(runs):
            world = simulate("nothing", groups, per_month, rng)
            report = world.report()
            alerted.update([alert.code for alert in report.alerts] + ["any"] * bool(report.alerts))
            rows = region(report).ratios.groups
            naive += any("outside" in (row.approval_status, row.denial_status) for row in rows)
            for figure in _quiet_truths(world, region(report)):
                coverage.add(*figure)
        print(f"Nothing planted, {groups} groups, {per_month:,} a month, {runs} runs")
        print(f"  alerts: {dict(alerted)}; the limits alone would flag {naive / runs:.0%} of runs")
        print(f"  coverage: {coverage}", flush=True)


def _quiet_truths(world: World, found: AttributeReport) -> Iterator[tuple[str, Figure, float]]:
    for row in found.ratios.groups:
        yield "approval ratio", row.approval_ratio, 1
        yield "denial ratio", row.denial_ratio, 1
    for gap in found.gaps.groups:
        yield from ((name, getattr(gap, name), 0) for name in ("gap", "explained", "residual"))
    default_rate = world.true_pd[world.log.approval_probability > 0].mean()
    for loans in found.calibration.groups:
        yield "observed", loans.observed, default_rate
        yield "relative", loans.relative, 1


def planted(rng: np.random.Generator) -> None:
    for plant, code in OWN_ALERT.items():
        # Sizes do not change the target's gap to the others, so one large run gives its value.
        large = simulate(plant, 2, 20_000, rng).report()
        true_gap = next(
            row.gap.estimate for row in region(large).gaps.groups if row.group == TARGET
        )
        for groups, per_month, runs in PLANTED:
            seen, coverage, parts = Counter[str](), Coverage(), []
            for _ in range(runs):
                world = simulate(plant, groups, per_month, rng)
                report = world.report()
                flagged = region(report).flagged
                gap = next(row for row in region(report).gaps.groups if row.group == TARGET)
                seen["own alert, target first"] += flagged.get(code, [None])[0] == TARGET
                seen["four-fifths alert"] += TARGET in flagged.get("approval_ratio", [])
                seen["residual alert"] += "residual_gap" in flagged
                seen["another group"] += any(set(each) - {TARGET} for each in flagged.values())
                seen["another attribute"] += any(one.subject != ATTRIBUTE for one in report.alerts)
                if plant in ("features", "rule"):
                    driver = "credit_score" if plant == "features" else "fraud_flag"
                    seen["driver named"] += [each.feature for each in gap.drivers[:1]] == [driver]
                referred = gap.stages[1].applicants / sum(each.applicants for each in gap.stages)
                residual = referred * world.referral_effect
                explained = true_gap if plant in ("features", "rule") else 0
                coverage.add("explained", gap.explained, explained)
                coverage.add("residual", gap.residual, residual)
                parts.append([gap.explained.estimate, explained, gap.residual.estimate, residual])
            means = "explained {:.1f} (true {:.1f}), residual {:.1f} (true {:.1f})"
            print(f"Planted in the {plant}, {groups} groups, {per_month:,} a month, {runs} runs")
            print(f"  {dict(seen)}\n  mean points: {means.format(*100 * np.mean(parts, axis=0))}")
            print(f"  coverage: {coverage}", flush=True)


def ratios(rng: np.random.Generator) -> None:
    """Selection bites hardest where groups tie for the reference."""
    sizes = np.rint(3_000 / np.arange(1, 50)).astype(np.int64)
    shapes = {
        "2 groups": np.array([0.2, 0.3]),
        "49 tied": np.full(49, 0.3),
        "49 in two camps": np.resize([0.2, 0.5], 49),
        "49 spread out": rng.uniform(0.1, 0.5, 49),
        "49 rare": rng.uniform(0.005, 0.02, 49),
    }
    for name, rates in shapes.items():
        size, worst = sizes[: len(rates)], []
        for rank in len(rates), (len(rates) + 1) // 2:
            truth, covered = rates / np.sort(rates)[rank - 1], np.zeros(len(rates))
            for _ in range(RATIO_DRAWS):
                lower, upper = ratios_to_rank(
                    Counts(rng.binomial(size, rates), size), rank, RISK_95
                )
                covered += (lower <= truth) & (truth <= upper)
            worst.append(covered.min() / RATIO_DRAWS)
        print("{}: least coverage {:.1%} (highest), {:.1%} (median)".format(name, *worst))


if __name__ == "__main__":
    parts = {"quiet": quiet, "planted": planted, "ratios": ratios}
    for part in sys.argv[1:] or parts:
        parts[part](np.random.default_rng(0))
