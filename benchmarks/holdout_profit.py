"""The true profit of the recommended cut-off, beside the approved-only choice and the best.

    python -m benchmarks.holdout_profit [--repeats 50] [--soft-effect 0 1]

Each run trains a model on officers' past approvals, lends to the safest 60% for a year with a
5% holdout, waits for the outcomes, and chooses a cut-off on that model's PD. Profit is per
application, from the true PDs of fresh applicants. With no recommendation, the cut-off stays.
"""

import argparse
import datetime as dt
import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from sklearn.linear_model import LogisticRegression

from counterlend.cli.terminal import print_table
from counterlend_models.arrays import FloatArray, expit, logit
from counterlend_models.holdout.cutoffs import cutoff_report
from counterlend_models.holdout.log import DecisionLog
from counterlend_models.product import Holdout
from counterlend_models.simulator.desk import Desk
from counterlend_models.simulator.history import simulate_applications
from counterlend_models.simulator.lender import Lender, auto_loan
from counterlend_models.simulator.retraining import expected_profit, first_model

MARGINS, VOLUMES = (0.12, 0.3), (1_000, 5_000)
COLUMNS = ("start", "model", "recalibrated", "recommended", "best", "cost")


def recalibrated_break_even(log: DecisionLog, break_even: float) -> float:
    """The best that approved loans offer: refit the PD's scale on them, and extend the line."""
    rows = log.labels.known & log.policy_approved
    line = LogisticRegression(C=1e6).fit(logit(log.pd[rows])[:, None], log.labels.defaulted[rows])
    return float(expit((logit(np.array([break_even])) - line.intercept_) / line.coef_[0])[0])


def one_lender(
    lender: Lender, rng: np.random.Generator
) -> Iterator[tuple[tuple[float, int], list[float]]]:
    base, model, fresh = auto_loan(), first_model(lender, rng), lender.applicants(40_000, rng)
    fresh_pd = model.pd(base.feature_set.derive(fresh.columns))
    order, start = fresh_pd.argsort(), float(np.quantile(fresh_pd, 0.6))
    policy = base.policy.model_copy(update={"approve_below": start, "decline_from": start})
    base = base.model_copy(update={"policy": policy, "holdout": Holdout(epsilon=0.05)})
    for volume in VOLUMES:
        year = simulate_applications(
            lender, start=dt.date(2024, 1, 1), months=12, per_month=volume, rng=rng
        )
        desk = Desk(year, rng)
        pd = model.pd(base.feature_set.derive(year.applicants.columns))
        desk.decide(base, pd, before=dt.date(2025, 1, 1))
        log = desk.log(base, as_of=dt.date(2026, 2, 1))
        for margin in MARGINS:
            economics = base.economics.model_copy(update={"margin": margin})
            product = base.model_copy(update={"economics": economics})
            break_even = margin / (margin + economics.loss_given_default)
            worth = expected_profit(product, fresh) * (fresh.columns["fraud_flag"] == 0)
            curve: FloatArray = np.append(0, worth[order].cumsum()) / len(fresh)
            chosen = cutoff_report(log, product=product).recommendation.approve_below
            cutoffs = [start, break_even, recalibrated_break_even(log, break_even), chosen or start]
            cost = -(expected_profit(product, year.applicants) * log.overridden).mean()
            profits = curve[fresh_pd[order].searchsorted(cutoffs)]
            yield (margin, volume), [*profits, curve.max(), cost]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=50)
    parser.add_argument("--soft-effect", type=float, nargs="+", default=[0.0, 1.0])
    arguments, rows = parser.parse_args(), []
    for effect in arguments.soft_effect:
        rng, runs = np.random.default_rng(0), defaultdict(list)
        for _ in range(arguments.repeats):
            for key, values in one_lender(Lender(effect), rng):
                runs[key].append(values)
        for margin, volume in itertools.product(MARGINS, VOLUMES):
            table = np.array(runs[margin, volume])
            errors = (table[:, [3]] - table[:, 1:3]).std(axis=0, ddof=1) / len(table) ** 0.5
            means = [f"{mean:.0f}" for mean in table.mean(axis=0)]
            rows.append([f"{effect:g}", f"{margin:g}", str(volume), *means, f"{errors.max():.0f}"])
    print_table(["soft", "margin", "monthly", *COLUMNS, "error of a gap"], rows)


if __name__ == "__main__":
    main()
