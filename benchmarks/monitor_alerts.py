"""How often the monitors find a planted problem, and how often they alert for nothing.

    python -m benchmarks.monitor_alerts [planted|quiet] [--runs N]

Each model is trained on a tape of approved loans only, and then meets everyone who applies.
"""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np

from counterlend.training.bundling import TrainingSet, fit_bundle
from counterlend_models.bundle import Bundle
from counterlend_models.holdout.log import Grouping
from counterlend_models.monitors.alerts import Alert
from counterlend_models.monitors.fairness import fairness_report
from counterlend_models.monitors.fairness_results import FairnessReport
from counterlend_models.simulator.lender import Lender, auto_loan
from tests.support.bank import changed
from tests.support.drifting import PLANTS, Plant, lend, monitor

# The share of applicants on the tape, and the effect of what only loan officers saw.
_TAPES = (0.8, 0.0), (0.6, 0.0), (0.8, 0.3)
# Applications a month, months of lending, and the share of the runs.
_QUIET = (150, 24, 1.0), (1_200, 24, 1.0), (6_000, 24, 0.25), (3_000, 1, 1.0)
_GROUPS, _FEWER_POINTS = 49, 45
Worlds = list[tuple[Bundle, float]]


def trained(seed: int) -> Worlds:
    product, worlds = changed(auto_loan(), model={"trees": 150, "depth": 3}), []
    for number, (share, soft_effect) in enumerate(_TAPES):
        lender, rng = Lender(soft_effect), np.random.default_rng([seed, number])
        past = lender.applicants(20_000, rng)
        tape = past.take(lender.past_approvals(past, share=share, rng=rng))
        loans = TrainingSet(product.feature_set.derive(tape.columns), tape.defaults)
        source = {"pd_meaning": "default within 12 months", "notes": []}
        worlds.append(
            (fit_bundle(product, loans, source=source, progress=lambda _: None), soft_effect)
        )
    return worlds


def planted(worlds: Worlds, runs: int, per_month: int, seed: int) -> None:
    print(f"Of {runs} runs at {per_month:,} a month: its own alert, and that alone. Other alerts.")
    for number, (name, plant) in enumerate(PLANTS.items()):
        found, alone, others = 0, 0, Counter[tuple[str, str | None]]()
        for run in range(runs):
            bundle, soft = worlds[run % len(worlds)]
            rng = np.random.default_rng([seed, number, run])
            lent = lend(bundle, plant, per_month=per_month, rng=rng, soft_effect=soft)
            raised = {(alert.code, alert.subject) for alert in monitor(bundle, *lent).alerts}
            own = {(plant.code or "", plant.subject)}
            found, alone = found + (own <= raised), alone + (own == raised)
            others.update(raised - own)
        print(f"{name:36} {plant.code:18} {found:3} {alone:3}  {dict(others) or ''}", flush=True)


def both(
    world: tuple[Bundle, float], rng: np.random.Generator, fewer_points: float = 0, **size: int
) -> tuple[list[Alert], FairnessReport]:
    """Drift's alerts, and fairness by 49 states, which are as unequal in size as real ones.

    Tilting the chance of living in the second state lowers its mean credit score by `fewer_points`.
    """
    bundle, soft = world
    book, sent, deliveries = lend(bundle, Plant(), rng=rng, soft_effect=soft, **size)
    score, sizes = sent["credit_score"], 1 / np.arange(2, _GROUPS + 2)
    tilt = np.exp(-fewer_points * np.nan_to_num(score - np.nanmean(score)) / np.nanvar(score))
    shares, others = sizes / sizes.sum(), np.where(np.arange(_GROUPS) == 1, 0, sizes)
    codes = rng.choice(_GROUPS, len(score), p=others / others.sum())
    codes[rng.random(len(score)) < shares[1] * tilt / tilt.mean()] = 1
    _, first, person = np.unique(book.log.applicant, return_index=True, return_inverse=True)
    states = Grouping(codes[first][person], tuple(f"s{at}" for at in range(_GROUPS)))
    log = replace(book.log, groups={"state": states})
    fair = fairness_report(log, product=bundle.product, features=sent)
    return monitor(bundle, book, sent, deliveries).alerts, fair


def disparity(worlds: Worlds, runs: int, per_month: int, seed: int) -> None:
    """It must name the state first and the credit score as the driver, and blame no person."""
    found, alone, others = 0, 0, Counter[str]()
    for run in range(runs):
        rng = np.random.default_rng([seed, len(PLANTS), run])
        drift, fair = both(worlds[run % len(worlds)], rng, _FEWER_POINTS, per_month=per_month)
        [state] = fair.attributes
        gap = next(row for row in state.gaps.groups if row.group == "s1")
        own = state.flagged.get("denial_ratio", [])[:1] == ["s1"] and (
            [one.feature for one in gap.drivers[:1]] == ["credit_score"]
        )
        stray = [f"{alert.code} {alert.subject}" for alert in drift] + [
            f"{code} {group}"
            for code, groups in state.flagged.items()
            for group in groups
            if group != "s1" or code not in ("denial_ratio", "approval_ratio")
        ]
        found, alone = found + own, alone + (own and not stray)
        others.update(stray)
    title = f"one state scores {_FEWER_POINTS} lower"
    print(f"{title:36} {'denial_ratio':18} {found:3} {alone:3}  {dict(others) or ''}", flush=True)


def quiet(worlds: Worlds, runs: int, seed: int) -> None:
    print(f"With nothing planted, and {_GROUPS} groups: runs with an alert.")
    for per_month, months, share in _QUIET:
        counts, codes = Counter[str](), Counter[str]()
        for run in range(size := max(int(runs * share), 1)):
            rng = np.random.default_rng([seed, per_month, run])
            drift, report = both(worlds[run % len(worlds)], rng, per_month=per_month, months=months)
            fair = report.alerts
            raised = {"drift": drift, "fairness": fair, "either": drift + fair}
            counts.update({name: int(bool(alerts)) for name, alerts in raised.items()})
            codes.update(f"{alert.code} {alert.subject}" for alert in drift + fair)
        title = f"{per_month:,} a month for {months}, {size} runs"
        print(f"{title:36} {dict(counts)}  {dict(codes) or ''}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["planted", "quiet"])
    parser.add_argument("--runs", type=int, help="by default 30 of each plant, and 200 quiet")
    parser.add_argument("--per-month", type=int, default=1_200, help="for the planted problems")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    worlds = trained(options.seed)
    if options.part != "quiet":
        for part in planted, disparity:
            part(worlds, options.runs or 30, options.per_month, options.seed)
    if options.part != "planted":
        quiet(worlds, options.runs or 200, options.seed)


if __name__ == "__main__":
    main()
