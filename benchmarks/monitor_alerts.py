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
from counterlend_models.monitors.fairness import fairness_report
from counterlend_models.simulator.lender import Lender, auto_loan
from tests.support.bank import changed
from tests.support.drifting import PLANTS, Plant, lend, monitor

# The share of applicants on the tape, and the effect of what only loan officers saw.
_TAPES = (0.8, 0.0), (0.6, 0.0), (0.8, 0.3)
# Applications a month, months of lending, and the share of the runs.
_QUIET = (150, 24, 1.0), (1_200, 24, 1.0), (6_000, 24, 0.25), (3_000, 1, 1.0)
_GROUPS = 49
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


def disparity(worlds: Worlds, runs: int, per_month: int, seed: int) -> None:
    """The simulator's young applicants have lower credit scores, and its states are alike."""
    seen = Counter[str]()
    for run in range(runs):
        bundle, soft = worlds[run % len(worlds)]
        rng = np.random.default_rng([seed, len(PLANTS), run])
        book, sent, deliveries = lend(
            bundle, Plant(), per_month=per_month, rng=rng, soft_effect=soft
        )
        report = fairness_report(book.log, product=bundle.product, features=sent)
        alerts = report.alerts + monitor(bundle, book, sent, deliveries).alerts
        seen.update(f"{alert.code} {alert.subject}" for alert in alerts)
        [age] = (one for one in report.attributes if one.attribute == "age_band")
        drivers = age.gaps.groups[-1].drivers
        seen.update(f"driven by {one.feature}" for one in drivers[:1])
    print(f"{'the young have lower scores':36} {dict(seen)}", flush=True)


def quiet(worlds: Worlds, runs: int, seed: int) -> None:
    print(f"With nothing planted, and {_GROUPS} groups: runs with an alert.")
    for per_month, months, share in _QUIET:
        counts, codes = Counter[str](), Counter[str]()
        for run in range(size := max(int(runs * share), 1)):
            bundle, soft = worlds[run % len(worlds)]
            rng = np.random.default_rng([seed, per_month, run])
            book, sent, deliveries = lend(
                bundle, Plant(), per_month=per_month, months=months, rng=rng, soft_effect=soft
            )
            drift = monitor(bundle, book, sent, deliveries).alerts
            # As unequal in size as the states are.
            sizes = 1 / np.arange(2, _GROUPS + 2)
            codes_of = rng.choice(_GROUPS, len(book.log), p=sizes / sizes.sum())[book.log.applicant]
            groups = {"state": Grouping(codes_of, tuple(f"s{at}" for at in range(_GROUPS)))}
            log = replace(book.log, groups=groups)
            fair = fairness_report(log, product=bundle.product, features=sent).alerts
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
