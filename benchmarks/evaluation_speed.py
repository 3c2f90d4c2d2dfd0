"""Each design beside its usual package, on the same arrays, in one run.

    python -m benchmarks.evaluation_speed [--rdrobust PYTHON] [dml] [rdd] [did] [memory]

rdrobust is GPL, so it is timed in the interpreter of a separate environment.
"""

import argparse
import multiprocessing
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import evaluation_worlds as worlds
from counterlend_models.evaluation.did import estimate_did
from counterlend_models.evaluation.dml import estimate_dml
from counterlend_models.evaluation.nuisance import Learning
from counterlend_models.evaluation.rdd import estimate_rdd

_RDROBUST = """
import sys, time, numpy, rdrobust
y, x = numpy.load(sys.argv[1])
times = []
for _ in range(2):
    start = time.perf_counter()
    fit = rdrobust.rdrobust(y, x, c=660)
    times.append(time.perf_counter() - start)
print(min(times), fit.coef.iloc[0, 0])
"""


def timed(work: Callable[[], Any], runs: int = 2) -> tuple[float, float]:
    """The best time, and the estimate."""
    seconds = []
    for _ in range(runs):
        start, estimate = time.perf_counter(), work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), float(estimate)


def compare(case: str, ours: tuple[float, float], peer: str, theirs: tuple[float, float]) -> None:
    print(
        f"{case}: {ours[0]:.2f} s against {theirs[0]:.2f} s for {peer} "
        f"({ours[0] / theirs[0]:.2f} times); estimates {ours[1]:.6f} and {theirs[1]:.6f}",
        flush=True,
    )


def dml() -> None:
    import doubleml
    from xgboost import XGBRegressor

    data = worlds.confounded(np.random.default_rng(0), 200_000, 10, binary=False)[0]
    matrix = np.column_stack(list(data["controls"].values()))

    def peer() -> float:
        arrays = doubleml.DoubleMLData.from_arrays(matrix, data["outcome"], data["treatment"])
        trees = partial(XGBRegressor, n_estimators=50, max_depth=3)
        return float(doubleml.DoubleMLPLR(arrays, trees(), trees(), n_folds=3).fit().coef[0])

    ours = partial(estimate_dml, **data, learning=Learning(folds=3, trees=50))
    theirs = timed(peer)
    compare(
        "DML, 200,000 rows", timed(lambda: ours(effect_learner=None).estimate), "DoubleML", theirs
    )
    compare(
        "The same with the causal forest", timed(lambda: ours().estimate, 1), "DoubleML", theirs
    )


def rdd(python: str) -> None:
    data = worlds.threshold(np.random.default_rng(0), 1_000_000)[0]
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "data.npy"), [data["outcome"], data["running"]])
        seconds, estimate = subprocess.check_output([python, "-c", _RDROBUST, path]).split()[-2:]
    ours = timed(lambda: estimate_rdd(**data).estimate)
    compare("RDD, 1,000,000 rows", ours, "rdrobust", (float(seconds), float(estimate)))


def did(units: int, loans: int) -> None:
    import pandas
    import pyfixest

    data = worlds.rollout(np.random.default_rng(0), [5, 99] * (units // 2), loans=loans)[0]
    frame, model = pandas.DataFrame(data), "outcome ~ treatment | unit + time"
    lean = partial(
        pyfixest.feols, vcov={"CRV1": "unit"}, store_data=False, copy_data=False, lean=True
    )
    lean(model, frame[frame["unit"] < 20])  # so that its first call's set-up is not timed
    theirs = timed(lambda: lean(model, frame).coef().iloc[0], 1)
    ours = timed(lambda: estimate_did(**data).estimate, 1)
    compare(f"DiD, {len(frame):,} rows in {units:,} units", ours, "pyfixest", theirs)


def memory() -> None:
    data = worlds.confounded(np.random.default_rng(0), 2_000_000, 10, binary=False)[0]
    start = time.perf_counter()
    estimate_dml(**data, learning=Learning(folds=5, trees=50))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # kilobytes on Linux
    print(
        f"DML, 2,000,000 rows, 5 folds: {time.perf_counter() - start:.1f} s, peak {peak:.2f} GB",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["memory", "dml", "rdd", "did"])
    parser.add_argument("--rdrobust", metavar="PYTHON")
    asked = parser.parse_args()
    if "memory" in asked.cases:
        # First, and in a process of its own, so that the peak is this case's alone.
        (child := multiprocessing.get_context("spawn").Process(target=memory)).start()
        child.join()
    if "dml" in asked.cases:
        dml()
    if "rdd" in asked.cases and asked.rdrobust:
        rdd(asked.rdrobust)
    if "did" in asked.cases:
        did(1_000, 1_000)
        did(1_000_000, 1)
