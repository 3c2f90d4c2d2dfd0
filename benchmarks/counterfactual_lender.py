"""Counterfactuals for the simulated auto lender.

python -m benchmarks.counterfactual_lender truth    against the true effects and the raw gaps
python -m benchmarks.counterfactual_lender speed    time to answer questions and to stress a book
"""

import argparse
import time
import timeit
from functools import partial
from typing import Any

import numpy as np

from counterlend_models.arrays import take_rows
from counterlend_models.causal.changes import Change, describe
from counterlend_models.causal.fitting import fit_effects
from counterlend_models.causal.questions import Answer, answer_questions
from counterlend_models.causal.stress import Stress, stress_portfolio
from counterlend_models.risk.boosting import fit_risk_model
from counterlend_models.risk.settings import ModelSettings
from counterlend_models.simulator.lender import Applicants, Lender, auto_loan

ROWS = 30_000
INTERVENTIONS = [
    {"loan_amount": Change(by=2_000)},
    {"cosigner": Change(to=True)},
    {"income": Change(times=0.9)},
]


def train(tape: Applicants, settings: ModelSettings) -> dict[str, Any]:
    product = auto_loan()
    data = {"columns": product.feature_set.derive(tape.columns), "defaulted": tape.defaults}
    model = fit_risk_model(features=product.feature_set, settings=settings, **data).model
    effects = fit_effects(product=product, model=model, **data)
    return {"product": product, "model": model, "effects": effects}


def compare(tape: Applicants, fresh: Applicants, trained: dict[str, Any], changes: Any) -> Any:
    """One row of the table that `truth` prints, for one tape."""
    [(name, change)] = changes.items()
    questions = {"interventions": [changes] * len(fresh), "outcomes": [None] * len(fresh)}
    results = answer_questions(supplied=fresh.columns, **questions, **trained)
    answered = fresh.take(np.array([isinstance(result, Answer) for result in results]))
    before = answered.columns[name]
    after = np.full_like(before, change.apply(before))
    new_pd = Lender().true_pd(answered.columns | {name: after}, answered.soft_information)
    truth = np.mean(new_pd - answered.true_pd)
    raw = np.polyfit(tape.columns[name], tape.defaults, 1)[0] * np.mean(after - before)
    stress = stress_portfolio(supplied=answered.columns, intervention=changes, **trained)
    assert isinstance(stress, Stress), stress
    rate = stress.answered.default_rate
    covered = rate.interval[0] <= truth <= rate.interval[1]
    return truth, raw, rate.rescored_change, rate.change, covered, len(answered) / len(fresh)


def truth(tapes: int) -> None:
    figures = []
    for seed in range(tapes):
        rng = np.random.default_rng(seed)
        tape, fresh = Lender().applicants(ROWS, rng), Lender().applicants(5_000, rng)
        trained = train(tape, ModelSettings(trees=130, depth=2, learning_rate=0.15))
        figures.append([compare(tape, fresh, trained, changes) for changes in INTERVENTIONS])
    print(f"Mean PD change in points, over {tapes} tapes of {ROWS:,} loans")
    header = "true", "raw gap", "re-scoring", "Counterlend", "covered %", "answered %"
    print(" " * 24 + "".join(f"{title:>13}" for title in header))
    for changes, means in zip(INTERVENTIONS, np.mean(figures, axis=0), strict=True):
        print(f"{describe(changes):<24}" + "".join(f"{100 * mean:13.2f}" for mean in means))


def speed() -> None:
    rng = np.random.default_rng(0)
    book = Lender().applicants(1_000_000, rng)
    trained = train(Lender().applicants(ROWS, rng), ModelSettings(trees=300, depth=4))
    for rows, kinds in (1, 1), (16, 1), (16, 3):
        ask = partial(
            answer_questions,
            supplied=take_rows(book.columns, slice(rows)),
            interventions=(INTERVENTIONS[:kinds] * rows)[:rows],
            outcomes=[None] * rows,
            **trained,
        )
        each = np.median(timeit.repeat(ask, number=50, repeat=21)) / 50 / rows
        print(f"{rows:2} rows, {kinds} treatments among them: {1e6 * each:.0f} µs a row")
    started = time.process_time()
    stress_portfolio(supplied=book.columns, intervention=INTERVENTIONS[2], **trained)
    print(f"Stress of {len(book):,} loans: {time.process_time() - started:.1f} CPU s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["truth", "speed"])
    parser.add_argument("--tapes", type=int, default=20)
    options = parser.parse_args()
    if options.part == "truth":
        truth(options.tapes)
    else:
        speed()
