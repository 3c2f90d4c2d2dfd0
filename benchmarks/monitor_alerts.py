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


def trained() -> Worlds:
    product, worlds = changed(auto_loan(), model={"trees": 150, "depth": 3}), []
    for seed, (share, soft_effect) in enumerate(_TAPES):
        lender, rng = Lender(soft_effect), np.random.default_rng(seed)
        past = lender.applicants(20_000, rng)
        tape = past.take(lender.past_approvals(past, share=share, rng=rng))
        loans = TrainingSet(product.feature_set.derive(tape.columns), tape.defaults)
        source = {"notes": []}
        worlds.append(
            (fit_bundle(product, loans, source=source, progress=lambda _: None), soft_effect)
        )
    return worlds


def planted(worlds: Worlds, runs: int, per_month: int) -> None:
    print(f"Of {runs} runs at {per_month:,} a month: its own alert, and that alone. Other alerts.")
    for number, (name, plant) in enumerate(PLANTS.items()):
        found, alone, others = 0, 0, Counter[tuple[str, str | None]]()
        for run in range(runs):
            (bundle, soft), rng = worlds[run % len(worlds)], np.random.default_rng([number, run])
            lent = lend(bundle, plant, per_month=per_month, rng=rng, soft_effect=soft)
            raised = {(alert.code, alert.subject) for alert in monitor(bundle, *lent).alerts}
            own = {(plant.code or "", plant.subject)}
            found, alone = found + (own <= raised), alone + (own == raised)
            others.update(raised - own)
        print(f"{name:36} {plant.code:18} {found:3} {alone:3}  {dict(others) or ''}", flush=True)


def quiet(worlds: Worlds, runs: int) -> None:
    print(f"With nothing planted, and {_GROUPS} groups: runs with an alert.")
    for per_month, months, share in _QUIET:
        counts, codes = Counter[str](), Counter[str]()
        for run in range(size := max(int(runs * share), 1)):
            (bundle, soft), rng = worlds[run % len(worlds)], np.random.default_rng([per_month, run])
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
    parser.add_argument("--runs", type=int, help="by default 21 of each plant, and 120 quiet")
    parser.add_argument("--per-month", type=int, default=1_200, help="for the planted problems")
    options, worlds = parser.parse_args(), trained()
    if options.part != "quiet":
        planted(worlds, options.runs or 21, options.per_month)
    if options.part != "planted":
        quiet(worlds, options.runs or 120)


if __name__ == "__main__":
    main()
