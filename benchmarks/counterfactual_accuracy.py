"""Accuracy and coverage of counterfactual PDs, beside EconML's LinearDML and plain re-scoring.

    python -m benchmarks.counterfactual_accuracy RESULTS.jsonl [--seconds N] [--tapes N]

Each tape's result is appended to RESULTS.jsonl, so a run that stops can be taken up again. Every
method is fitted on one tape and judged on fresh applicants: those whom Counterlend answers.
"""

import argparse
import json
import re
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from econml.dml import LinearDML
from xgboost import XGBClassifier, XGBRegressor

from benchmarks.counterfactual_worlds import GRAPH_WORLDS, Tape, confounded, product_of, selection
from counterlend_models.arrays import BoolArray, FloatArray, logit, take_rows
from counterlend_models.causal.effects import Effects
from counterlend_models.causal.fitting import fit_effects
from counterlend_models.causal.questions import Answer, answer_questions
from counterlend_models.causal.stress import Stress, stress_portfolio
from counterlend_models.risk.boosting import fit_risk_model
from counterlend_models.risk.model import RiskModel
from counterlend_models.risk.settings import ModelSettings

APPLICANTS = 2_000
TAPES_WITH_PEERS = 100
# Fixed near what cross-validation picks in these worlds, which saves most of the time.
LARGE = ModelSettings(trees=130, depth=2, learning_rate=0.15)
SMALL = ModelSettings(trees=70, depth=2, learning_rate=0.15)
PEER_TREES = {"n_estimators": 60, "max_depth": 3, "learning_rate": 0.15, "max_bin": 64}


@dataclass(frozen=True)
class Study:
    part: str
    world: str
    rows: int
    controls: int
    tapes: int

    @property
    def name(self) -> str:
        return f"{self.part}/{self.world}"

    def draw(self, rng: np.random.Generator) -> tuple[Tape, Tape]:
        """A tape to learn from, and applicants to answer for."""
        if self.world == "selection":
            return selection(self.rows, rng), selection(APPLICANTS, rng, everyone=True)
        if make := GRAPH_WORLDS.get(self.world):
            return make(self.rows, rng), make(APPLICANTS, rng)
        tape, fresh = (
            confounded(self.world, n, rng, self.controls) for n in (self.rows, APPLICANTS)
        )
        return tape, fresh


STUDIES = [
    *(Study("accuracy", world, 30_000, 20, 100) for world in ("constant", "segment", "kink")),
    *(
        Study("coverage", world, 8_000, 10, 400)
        for world in ("constant", "none", "strong", "binary", "log-normal")
    ),
    *(Study("graph", world, 8_000, 10, 100) for world in GRAPH_WORLDS),
]


def run_tape(study: Study, seed: int) -> dict[str, Any]:
    tape, fresh = study.draw(np.random.default_rng([zlib.crc32(study.name.encode()), seed]))
    data = {"columns": tape.columns, "defaulted": tape.defaulted}
    model = fit_risk_model(
        features=tape.product.feature_set,
        weights=tape.weights,
        settings=LARGE if study.rows > 10_000 else SMALL,
        **data,
    ).model
    effects = fit_effects(product=tape.product, weights=tape.weights, model=model, **data)
    results = _ask(fresh, model, effects)
    rows = np.array([isinstance(result, Answer) for result in results])
    answers = [result for result in results if isinstance(result, Answer)]
    truth = (fresh.true_new_pd - fresh.true_pd)[rows]
    true_shift = (logit(fresh.true_new_pd) - logit(fresh.true_pd))[rows]
    pd, change, rescored, low, high = np.array(
        [(a.pd, a.pd_change, a.rescored_pd_change, *a.interval) for a in answers]
    ).T
    moved = high > low
    shifts = [logit(pd + end) - logit(pd) for end in (low, high)]

    def judge(changes: FloatArray, interval: Any = None) -> dict[str, Any]:
        return {
            "rmse": float(np.sqrt(np.mean((changes - truth) ** 2))),
            "mean": float(changes.mean()),
            "outside": float(np.mean((pd + changes < 0) | (pd + changes > 1))),
            "covered": None
            if interval is None
            else bool(interval[0] <= truth.mean() <= interval[1]),
        }

    methods = {"Counterlend": judge(change, _average(fresh, rows, model, effects).interval)}
    if seed < TAPES_WITH_PEERS:
        methods["LinearDML"] = judge(*_linear_dml(tape, fresh, rows))
        methods["re-scoring"] = judge(rescored)
    if study.part == "graph":
        naive = fit_effects(product=product_of(tape.columns), **data)
        average = _average(fresh, rows, model, naive)
        # It answers for slightly fewer applicants, so only its average is compared.
        methods["adjust for all"] = judge(np.array([average.change]), average.interval)
        methods["adjust for all"] |= {"rmse": None, "outside": None}
    return {
        "study": study.name,
        "seed": seed,
        "truth": float(truth.mean()),
        "answered": float(rows.mean()),
        "shaped": effects.fitted["t"].shape != "constant",
        "each_pd": float(((low <= truth) & (truth <= high))[moved].mean()),
        "each_shift": float(((shifts[0] <= true_shift) & (true_shift <= shifts[1]))[moved].mean()),
        "methods": methods,
    }


def _ask(fresh: Tape, model: RiskModel, effects: Effects) -> list[Any]:
    return answer_questions(
        product=fresh.product,
        model=model,
        effects=effects,
        supplied=fresh.columns,
        interventions=[{"t": fresh.change}] * APPLICANTS,
        outcomes=[None] * APPLICANTS,
    )


def _average(fresh: Tape, rows: BoolArray, model: RiskModel, effects: Effects) -> Any:
    stress = stress_portfolio(
        product=fresh.product,
        model=model,
        effects=effects,
        supplied=take_rows(fresh.columns, rows),
        intervention={"t": fresh.change},
    )
    assert isinstance(stress, Stress), stress
    return stress.answered.default_rate


def _linear_dml(tape: Tape, fresh: Tape, rows: BoolArray) -> tuple[FloatArray, Any]:
    def features(of: Tape) -> FloatArray:
        return np.column_stack([column for name, column in of.columns.items() if name != "t"])

    binary = tape.change.to is not None
    peer = LinearDML(
        model_y=XGBClassifier(**PEER_TREES),
        model_t=(XGBClassifier if binary else XGBRegressor)(**PEER_TREES),
        discrete_outcome=True,
        discrete_treatment=binary,
        cv=4,
        random_state=0,
    ).fit(tape.defaulted * 1, tape.columns["t"], X=features(tape))
    before = fresh.columns["t"][rows]
    question = {
        "X": features(fresh)[rows],
        "T0": before,
        "T1": tape.change.apply(before) + 0 * before,
    }
    return peer.effect(**question).ravel(), np.ravel(peer.ate_interval(**question))


def _cells(records: list[dict[str, Any]]) -> Iterator[list[str]]:
    for method in dict.fromkeys(name for record in records for name in record["methods"]):
        runs = [
            r["methods"][method] | {"truth": r["truth"]} for r in records if method in r["methods"]
        ]

        def mean(key: str, scale: float = 100, runs: Any = runs) -> str:
            known = [run[key] for run in runs if run[key] is not None]
            return f"{scale * np.mean(known):.2f}" if known else "-"

        errors = np.array([run["mean"] - run["truth"] for run in runs])
        truth = np.mean([run["truth"] for run in runs])
        noise = errors.std() / np.sqrt(len(runs))
        bias = f"{errors.mean() / truth:+.1%} ± {abs(noise / truth):.1%}" if truth else "-"
        keys = "rmse", "truth", "mean", "covered", "outside"
        yield [method, str(len(runs)), *map(mean, keys), bias]


def report(records: list[dict[str, Any]]) -> None:
    by_study = defaultdict(list)
    for record in records:
        by_study[record["study"]].append(record)
    header = ["", "tapes", "RMSE", "true mean", "mean", "covered %", "outside %", "bias"]
    print("Changes are in PD points. Bias is relative, with its Monte Carlo standard error.")
    for study in STUDIES:
        if found := by_study[study.name]:
            answered, shaped, each_pd, each_shift = (
                np.mean([record[key] for record in found])
                for key in ("answered", "shaped", "each_pd", "each_shift")
            )
            print(f"\n{study.name}: {study.rows:,} rows, {study.controls} controls")
            for row in header, *_cells(found):
                print(
                    f"  {row[0]:<15}" + "".join(f"{cell:>11}" for cell in row[1:-1]), f"  {row[-1]}"
                )
            print(
                f"  answered {answered:.1%}; not constant in {shaped:.0%} of tapes; per-applicant "
                f"coverage {each_pd:.1%} (PD change), {each_shift:.1%} (log-odds change)"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--seconds", type=float, default=np.inf, help="stop after about this long")
    parser.add_argument("--tapes", type=int, default=400, help="at most this many for each world")
    parser.add_argument("--only", default="", help="a pattern for names such as coverage/binary")
    options = parser.parse_args()
    options.results.touch()
    records = [json.loads(line) for line in options.results.read_text().splitlines()]
    done = {(record["study"], record["seed"]) for record in records}
    studies = [study for study in STUDIES if re.search(options.only, study.name)]
    jobs = [(s, seed) for s in studies for seed in range(min(s.tapes, options.tapes))]
    jobs = [job for job in jobs if (job[0].name, job[1]) not in done]
    # Every study advances at the same rate, so an unfinished run shows them all.
    jobs.sort(key=lambda job: job[1] / min(job[0].tapes, options.tapes))
    deadline = time.monotonic() + options.seconds
    while jobs and time.monotonic() < deadline:
        records.append(run_tape(*jobs.pop(0)))
        with options.results.open("a") as file:
            print(json.dumps(records[-1]), file=file)
    report(records)
    print(f"\n{len(jobs)} tapes are left.")


if __name__ == "__main__":
    main()
