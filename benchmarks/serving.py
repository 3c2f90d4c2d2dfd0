"""Requests per second and latency, beside `mlflow models serve` and the textbook build.

Run `python -m benchmarks.serving` with nothing else running. It needs wrk and PostgreSQL.
"""

import argparse
import contextlib
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

import sqlalchemy as sa

from benchmarks import serving_setup as setup
from tests.support.postgres import Postgres

_MIX = """SELECT count(*), avg((policy_decision <> 'approve')::int), sum(probability),
          sum(drawn::int) FROM decisions"""


def measure(targets: dict[str, setup.Target], rounds: int, seconds: int) -> None:
    """Take turns, so that a noisy moment falls on every server alike."""
    for target in targets.values():
        target.load(connections=32, seconds=1)
    rates, tails, medians = defaultdict(list), defaultdict(list), defaultdict(list)
    for _ in range(rounds):
        for name, target in targets.items():
            busy = target.load(connections=32, seconds=seconds)
            rates[name].append(busy["requests"] / busy["seconds"])
            tails[name].append(busy["p99_ms"])
            medians[name].append(target.load(connections=1, seconds=1)["median_ms"])
    rate, tail, median = (
        {name: statistics.median(values) for name, values in figures.items()}
        for figures in (rates, tails, medians)
    )
    print(f"{'':28}{'per second':>11}{'range':>14}{'p99 ms':>8}{'alone ms':>10}{'range':>11}")
    for name in targets:
        ranges = f"{min(medians[name]):.2f}-{max(medians[name]):.2f}"
        spread = f"{min(rates[name]):.0f}-{max(rates[name]):.0f}"
        print(
            f"{name:28}{rate[name]:11,.0f}{spread:>14}{tail[name]:8.1f}{median[name]:10.2f}"
            f"{ranges:>11}  "
            f"{rate[name] / rate['mlflow']:.2f} x throughput, "
            f"{median[name] / median['mlflow']:.2f} x latency"
        )
    print(f"Decisions to the textbook build: {rate['decisions'] / rate['textbook']:.1f} x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=3)
    options = parser.parse_args()
    bundle = setup.train()
    with contextlib.ExitStack() as stack:
        start = stack.enter_context
        folder, postgres = Path(start(tempfile.TemporaryDirectory())), start(Postgres())
        url = postgres.new_database()
        ours = start(setup.counterlend(folder / "postgresql", bundle, url))
        on_sqlite = start(setup.counterlend(folder / "sqlite", bundle, None))
        targets = ours | {
            "decisions, on SQLite": on_sqlite["decisions"],
            "mlflow": start(setup.mlflow_serve(folder, bundle)),
            "textbook": start(setup.textbook(folder, bundle, postgres.new_database())),
        }
        measure(targets, options.rounds, options.seconds)
        sizes = [worker.memory_info().rss for worker in ours["decisions"].server.workers()]
        print("Resident MB per worker:", ", ".join(f"{size / 1e6:.0f}" for size in sizes))
        with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
            stored, explained, expected, drawn = connection.exec_driver_sql(_MIX).one()
        print(f"{stored:,} stored, {explained:.0%} with reasons; {drawn} draws, {expected:.0f} due")


if __name__ == "__main__":
    main()
