"""Find MLServer's best settings for the race: `python -m benchmarks.serving_mlserver PROGRAM`."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import serving_setup as setup
from benchmarks.serving_shapes import CACHE, USUAL
from benchmarks.serving_tables import print_table

# The largest batch, the milliseconds for which it may fill, and the inference workers.
SETTINGS = [(8, 1, 0), (16, 5, 0), (32, 1, 0), (32, 5, 0), (32, 1, 1), (16, 1, 2)]


def main(program: Path) -> None:
    bundle, rows = USUAL.bundle(CACHE), []
    with tempfile.TemporaryDirectory() as folder:
        for batch, ms, workers in SETTINGS:
            with setup.mlserver(
                Path(folder), bundle, program, batch=batch, ms=ms, workers=workers
            ) as target:
                runs = [target.load(seconds=1) for _ in range(4)][1:]
            rate = np.median([run["requests"] / run["seconds"] for run in runs])
            rows.append((batch, ms, workers, f"{rate:,.0f}"))
    print_table(["Largest batch", "Its wait, ms", "Workers", "Requests a second"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
