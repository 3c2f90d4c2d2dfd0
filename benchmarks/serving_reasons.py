"""Shapley values beside XGBoost's `pred_contribs`: `python -m benchmarks.serving_reasons`.

Each has one thread, and is timed by its least CPU time in several runs. XGBoost's matrix is built
beforehand. The run fails if their values differ.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import xgboost

from benchmarks.serving_shapes import CACHE, FORESTS, USUAL, Shape, booster_of
from benchmarks.serving_tables import print_table

ROWS = 1, 32


def milliseconds(work: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 2 or sum(times) < 0.2:
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) * 1_000


def compare(shape: Shape) -> list[str]:
    bundle, cells = shape.bundle(CACHE), [str(shape)]
    model, booster = bundle.model, booster_of(bundle)
    for count in ROWS:
        matrix = model.encoder.encode(shape.columns(count, seed=2))
        types = model.encoder.feature_types
        data = xgboost.DMatrix(matrix, feature_types=types, enable_categorical=True, nthread=1)
        ours = partial(model.forest.contributions, matrix)
        theirs = partial(booster.predict, data, pred_contribs=True)
        np.testing.assert_allclose(ours(), theirs()[:, :-1], atol=1e-4)
        own, peer = milliseconds(ours), milliseconds(theirs)
        cells += f"{own:.2f}", f"{peer:.2f}", f"{peer / own:.1f}"
    return cells


def main() -> None:
    head = [cell for n in ROWS for cell in (f"{n} at once, ms", "XGBoost", "Times as fast")]
    print_table(["Model", *head], [compare(shape) for shape in (USUAL, *FORESTS)])


if __name__ == "__main__":
    main()
