"""How often the 95% intervals hold the truth: with few loans, and in a messy simulated history.

python -m benchmarks.holdout_coverage [--repeats 500] [--seed 0]
"""

import argparse
import datetime as dt
from collections import defaultdict

import numpy as np

from counterlend.cli.terminal import print_json
from counterlend_models.arrays import expit, logit
from counterlend_models.assessment import DECLINE
from counterlend_models.holdout.cutoffs import cutoff_report
from counterlend_models.holdout.estimation import Figure, Sample
from counterlend_models.holdout.report import holdout_report
from counterlend_models.product import Holdout
from counterlend_models.risk.metrics import auc
from counterlend_models.simulator.desk import Desk
from counterlend_models.simulator.history import Behaviour, simulate_applications
from counterlend_models.simulator.lender import Lender, auto_loan
from counterlend_models.simulator.retraining import expected_profit

# Until each date: epsilon, and the cut-off for declines. The budget binds at the first two rates.
SCHEDULE = (
    (dt.date(2024, 5, 1), 0.10, 0.16),
    (dt.date(2024, 9, 1), 0.05, 0.16),
    (dt.date(2025, 7, 1), 0.02, 0.14),
)
BUDGET, PER_MONTH = 250_000.0, 1_000


def holds(figure: Figure, truth: float) -> bool:
    """A refusal counts as a miss."""
    return figure.interval is not None and figure.interval[0] <= truth <= figure.interval[1]


def few_loans(repeats: int, rng: np.random.Generator) -> dict[str, float]:
    """60 loans expected from 1,200 applicants who default at 5%, under a right and a wrong PD."""
    covered = defaultdict(list)
    for _ in range(repeats):
        risk = expit(rng.normal(-3.1, 0.6, 1_200))
        risk *= 0.05 / risk.mean()
        defaulted, drawn = rng.random(1_200) < risk, rng.random(1_200) < 0.05
        for name, pd in {"right_pd": risk, "wrong_pd": rng.uniform(0.1, 0.5, 1_200)}.items():
            sample = Sample(
                pd=pd, probability=np.full(1_200, 0.05), observed=drawn, defaulted=defaulted
            )
            covered[name].append(holds(sample.default_rate().figure, 0.05))
    return {name: float(np.mean(hits)) for name, hits in covered.items()}


def one_history(rng: np.random.Generator) -> dict[str, float]:
    product, lender = auto_loan(), Lender(soft_effect=1.0)
    applications = simulate_applications(
        lender,
        start=dt.date(2024, 1, 1),
        months=18,
        per_month=PER_MONTH,
        rng=rng,
        behaviour=Behaviour(repeat_share=0.2, appeal_share=0.1),
    )
    people, desk = applications.applicants, Desk(applications, rng)
    # Blind to the soft information, and too flat, as trees are beyond their training data.
    pd = expit(-0.6 + 0.75 * logit(lender.true_pd(people.columns, np.zeros(len(people)))))
    for before, epsilon, decline_from in SCHEDULE:
        changes = {
            "holdout": Holdout(epsilon=epsilon, max_pd=0.6, monthly_budget=BUDGET),
            "policy": product.policy.model_copy(update={"decline_from": decline_from}),
        }
        desk.decide(product.model_copy(update=changes), pd, before=before)
    log = desk.log(product, as_of=dt.date(2026, 1, 15))
    report = holdout_report(log, economics=product.economics)
    matured, declined = log.labels.matured, (log.verdict == DECLINE) & ~log.ruled
    cutoffs = cutoff_report(log, product=product)
    wider = next(point for point in cutoffs.cutoffs if point.approve_below == 0.16)
    inside = ~log.ruled & (pd < 0.16)
    # Approvals that are withdrawn, or never reported on, bring nothing.
    profit = expected_profit(product, people) * applications.reported * ~applications.withdrawn
    everyone = matured & ~log.ruled & (pd <= 0.6)
    reachable = matured & declined & (log.probability > 0)
    return {
        "declined_rate_covered": holds(
            report.declined.default_rate, people.true_pd[reachable].mean()
        ),
        "cutoff_default_rate_covered": holds(
            wider.value.default_rate, people.true_pd[matured & inside].mean()
        ),
        "cutoff_profit_covered": holds(wider.value.profit, (profit * inside)[matured].mean()),
        "auc_covered": holds(
            report.all_applicants.auc, auc(score=pd[everyone], defaulted=people.defaults[everyone])
        ),
        "draw_check_passed": report.draws.passed,
        "declined_loans": report.declined.loans,
        "declined_true": people.true_pd[reachable].mean(),
        "declined_estimate": report.declined.default_rate.estimate or np.nan,
        "declined_predicted": report.declined.predicted or np.nan,
        "declined_out_of_reach": (log.probability[matured & declined] == 0).mean(),
        "manual_approvals": report.unmeasured.manual_approvals,
        "matured_share": matured.mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    repeats, rng = arguments.repeats, np.random.default_rng(arguments.seed)
    runs = [one_history(rng) for _ in range(repeats)]
    means = {name: np.mean([run[name] for run in runs]) for name in runs[0]}
    print_json({"repeats": repeats, "60_loans": few_loans(10 * repeats, rng), "history": means})


if __name__ == "__main__":
    main()
