"""The drift monitor on public tapes, where nothing changes: any alert of a change is false.

    python -m benchmarks.monitor_tapes DATA_FOLDER [TAPE ...] [--runs N]

`init` drafts the product. A model is trained on the safest four fifths of a random quarter of the
tape. The other rows then apply in a random order over two years, and default as they really did.
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.model_accuracy import TAPES
from benchmarks.model_tapes import counterlend
from counterlend.releases.product_file import read_product_file
from counterlend.tapes.loans import read_loans
from counterlend.training.bundling import TrainingSet, fit_bundle
from counterlend_models.arrays import IntArray, take_rows
from counterlend_models.bundle import Bundle
from counterlend_models.product import Product
from counterlend_models.simulator.lender import Applicants, Lender
from tests.support.bank import changed, with_product
from tests.support.drifting import Plant, lend, monitor

_MONTHS = 24


@dataclass(frozen=True, slots=True)
class _Replayed(Lender):
    loans: TrainingSet | None = None

    def applicants(self, count: int, rng: np.random.Generator) -> Applicants:
        assert self.loans is not None
        rows = rng.permutation(len(self.loans.defaulted))[:count]
        simulated = Lender.applicants(self, count, rng)
        columns = simulated.columns | take_rows(self.loans.columns, rows)
        return replace(simulated, columns=columns, defaults=self.loans.defaulted[rows])


def fitted(product: Product, loans: TrainingSet, rows: IntArray) -> Bundle:
    part = TrainingSet(take_rows(loans.columns, rows), loans.defaulted[rows])
    source = {"pd_meaning": "default within 12 months", "notes": []}
    return fit_bundle(product, part, source=source, progress=lambda _: None)


def measure(name: str, tape: Path, outcome: str, runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        counterlend(folder, "init", tape, "--name", name, "--outcome", outcome, "--epsilon", 0.05)
        product = read_product_file(Path(folder, f"{name}.toml"))
    product = changed(product, model={"trees": 150, "depth": 3}, counterfactual={"treatments": []})
    read, rng = read_loans(tape, product), np.random.default_rng(0)
    loans = TrainingSet(read.columns, read.defaulted)
    past, later = np.split(rng.permutation(len(loans.defaulted)), [len(loans.defaulted) // 4])
    # The earlier lender's judgement is a model of the later rows, with noise.
    pd = fitted(product, loans, later[:10_000]).model.pd(take_rows(loans.columns, past))
    judged = np.log(pd) + rng.normal(0, 0.4, len(pd))
    bundle = fitted(product, loans, past[judged <= np.quantile(judged, 0.8)])
    applying = TrainingSet(take_rows(loans.columns, later), loans.defaulted[later])
    cutoffs = np.quantile(bundle.model.pd(applying.columns), [0.7, 0.8]).tolist()
    policy = {"approve_below": cutoffs[0], "decline_from": cutoffs[1], "mode": "live"}
    bundle = with_product(bundle, changed(product, policy=policy))
    for months in _MONTHS, 1:
        alerted, codes = 0, Counter[str]()
        for _ in range(runs):
            size = {"per_month": len(later) // _MONTHS, "months": months}
            lent = lend(bundle, Plant(), rng=rng, lender=_Replayed(loans=applying), **size)
            alerts = monitor(bundle, *lent).alerts
            alerted += bool(alerts)
            codes.update(f"{alert.code} {alert.subject}" for alert in alerts)
        print(f"{name}, {size}: {alerted} of {runs} runs alert. {dict(codes) or ''}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("tapes", nargs="*", default=list(TAPES))
    parser.add_argument("--runs", type=int, default=10)
    options = parser.parse_args()
    for name in options.tapes:
        measure(name, options.folder / TAPES[name][0], TAPES[name][1], options.runs)


if __name__ == "__main__":
    main()
