"""Whether a Dask cluster of separate processes gives one machine's estimate.

python -m benchmarks.evaluation_cluster
"""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from distributed import LocalCluster

from benchmarks.evaluation_worlds import confounded
from counterlend.evaluation.on_files import estimate_on_file
from counterlend.evaluation.partitioned import estimate_on_partitions
from counterlend.evaluation.questions import Question


def local_cluster(*, processes: bool) -> LocalCluster:
    """Over TCP either way, so that tasks and their results are serialised."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    return LocalCluster(n_workers=2, threads_per_worker=1, processes=processes, **options)


def write_parts(table: pl.DataFrame, folder: Path, parts: int) -> Path:
    folder.mkdir()
    for number, part in enumerate(table.iter_slices(-(-len(table) // parts))):
        part.write_parquet(folder / f"part-{number:03}.parquet")
    return folder


if __name__ == "__main__":
    data = confounded(np.random.default_rng(0), 100_000, 6)[0]
    frame = pl.DataFrame(data["controls"] | {"y": data["outcome"], "t": data["treatment"]})
    asked = {
        "design": "dml",
        "outcome": "y",
        "treatment": "t",
        "controls": list(data["controls"]),
        "folds": 3,
    }
    with tempfile.TemporaryDirectory() as scratch, local_cluster(processes=True) as cluster:
        frame.write_parquet(whole := Path(scratch, "whole.parquet"))
        alone = estimate_on_file(Question(tape=str(whole), **asked))
        split = Question(tape=str(write_parts(frame, Path(scratch, "parts"), 8)), **asked)
        spread = estimate_on_partitions(split, cluster.scheduler_address)
    gap = abs(alone.estimate - spread.estimate) / alone.std_error
    print(f"Alone {alone.estimate:.6f}, cluster {spread.estimate:.6f}: {gap:.1g} errors apart")
