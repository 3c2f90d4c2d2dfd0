"""The fault suite at full length: `python -m benchmarks.faults`. It needs PostgreSQL and Linux."""

import json
import tempfile
from pathlib import Path

from tests.support.bank import train_simulated
from tests.support.faults import run_faults


def main() -> None:
    bundle = train_simulated()
    for name, count, rounds in ("PostgreSQL", 100_000, 3), ("SQLite", 20_000, 1):
        with tempfile.TemporaryDirectory() as folder:
            figures = run_faults(
                Path(folder), bundle, on_postgres=name == "PostgreSQL", count=count, rounds=rounds
            )
        print(name, json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
