"""Backtest the holdout, and the planner's rates, on a fully labelled tape.

    python -m benchmarks.holdout_tapes FILE.toml TAPE [--scores CACHE.npz]

A model trained on all outcomes declines the riskiest 35%. The file's rules, cut-offs and holdout
play no part. Without amounts, every loan counts the same.
"""

import argparse
import dataclasses
import datetime as dt
from pathlib import Path

import numpy as np

from counterlend.cli.terminal import note, print_json
from counterlend.releases.product_file import read_product_file
from counterlend.tapes.loans import read_loans
from counterlend_models.holdout.backtest import ScoredTape, backtest, run_trials, score_tape
from counterlend_models.holdout.draws import draw_probabilities
from counterlend_models.holdout.planning import Budget, Unit, plan_holdout
from counterlend_models.product import Holdout, Policy, Product

EPSILON, DECLINE_SHARE, REPEATS = 0.05, 0.35, 1_000
# So many applications that the planner's allowance for a month's luck is negligible.
COPIES = 1_000


def scored_tape(product: Product, path: Path, cache: Path | None) -> ScoredTape:
    if cache and cache.exists():
        return ScoredTape(**np.load(cache))
    loans = read_loans(path, product)
    tape = score_tape(
        product,
        columns=loans.columns,
        defaulted=loans.defaulted,
        decline_share=DECLINE_SHARE,
        progress=note,
    )
    if cache:
        np.savez(cache, **dataclasses.asdict(tape))
    return tape


def planner_gain(
    product: Product, tape: ScoredTape, unit: Unit, rng: np.random.Generator
) -> dict[str, object]:
    cutoff = float(tape.pd[tape.declined].min())
    policy = Policy(approve_below=cutoff, decline_from=cutoff)
    amount = np.nan_to_num(tape.amount, nan=1.0)
    loss = amount * tape.pd * product.economics.loss_given_default
    cost = tape.declined * (amount if unit == "amount" else loss)
    plan = plan_holdout(
        product.model_copy(update={"policy": policy}),
        pd=tape.pd,
        amount=amount,
        ruled=tape.ruled,
        monthly_applications=COPIES * len(tape.pd),
        take_up=1.0,
        start=dt.date(2027, 1, 1),
        budget=Budget(unit, COPIES * EPSILON * cost.sum()),
    )
    planned = draw_probabilities(plan.holdout, pd=tape.pd, amount=amount, ruled=tape.ruled)
    result: dict[str, object] = {
        "rates": [band.epsilon for band in plan.holdout.bands],
        "cost_ratio": planned @ cost / (EPSILON * cost.sum()),
    }
    near = tape.declined & (tape.pd < plan.forecast.next_points.to_pd)
    for name, rows in {"next_points": near, "declined": tape.declined}.items():
        ours, uniform = (
            run_trials(
                pd=tape.approved_only_pd[rows],
                probability=probability[rows],
                defaulted=tape.defaulted[rows],
                repeats=REPEATS,
                rng=rng,
            )
            for probability in (planned, np.full(len(planned), EPSILON))
        )
        result[name] = {
            "share_of_rows": rows.mean(),
            "squared_error_ratio": (ours.rmse / uniform.rmse) ** 2,
            "forecast_variance_ratio": getattr(plan.forecast, name).variance_ratio,
            "coverage": ours.coverage,
        }
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("tape", type=Path)
    parser.add_argument("--scores", type=Path, help="Keep the cross-fitted PDs here for a rerun.")
    arguments = parser.parse_args()
    product, holdout = read_product_file(arguments.file), Holdout(epsilon=EPSILON)
    policy = product.policy.model_copy(update={"rules": []})
    # A copy would keep the parsed rules of the original.
    fields = {name: getattr(product, name) for name in Product.model_fields}
    product = Product.model_validate(fields | {"policy": policy, "holdout": holdout})
    tape, rng = scored_tape(product, arguments.tape, arguments.scores), np.random.default_rng(1)
    print_json(
        {
            "backtest": backtest(product, tape, holdout=holdout, repeats=REPEATS, rng=rng),
            "equal_expected_loss": planner_gain(product, tape, "expected_loss", rng),
            "equal_money_lent": planner_gain(product, tape, "amount", rng),
        }
    )


if __name__ == "__main__":
    main()
