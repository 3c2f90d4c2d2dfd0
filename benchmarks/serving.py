"""Requests per second and latency, beside `mlflow models serve`, MLServer and the textbook build.

Run `python -m benchmarks.serving` with nothing else running. It needs wrk and PostgreSQL.
"""

import argparse
import contextlib
import os
import tempfile
import uuid
from collections import defaultdict
from operator import ge, le
from pathlib import Path

import numpy as np
import sqlalchemy as sa

from benchmarks import outcomes_data
from benchmarks import serving_setup as setup
from benchmarks.serving_load import Target
from benchmarks.serving_log import SIZE
from benchmarks.serving_shapes import CACHE, USUAL
from benchmarks.serving_tables import print_table
from counterlend.settings import Settings
from counterlend_models.bundle import Bundle
from tests.support.compose import POSTGRES_SETTINGS
from tests.support.postgres import Postgres

RATE = 500
FEW, MANY = 32, 128  # connections
_BATCH_CONNECTIONS = 8  # many more would overload it, and be refused
_WARM_UP_SECONDS = 30
DECISIONS, ON_LOG, ON_SQLITE = (
    "`POST /v1/decisions`",
    f"The same with {SIZE:,} stored",
    "The same on SQLite",
)
BATCHES = f"`POST /v1/decisions/batch`, by {setup.BATCH}"
COUNTERFACTUALS, TEXTBOOK = "`POST /v1/log_counterfactual`", "The textbook build"
MLFLOW = "`mlflow models serve`"
MLSERVERS = {"MLServer, by 8": 8, "MLServer, by 64": 64, "MLServer, one by one": 0}
_MIX = """SELECT count(*), avg((policy_decision <> 'approve')::int), sum(probability),
          sum(drawn::int) FROM decisions"""


class Race:
    """Servers take turns, so that a noisy moment falls on all of them alike."""

    def __init__(self, seconds: int) -> None:
        self._seconds = seconds
        self.ready_seconds: list[float] = []
        self.samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def turn(self, name: str, target: Target, postgres: Postgres | None = None) -> None:
        found, rows = self.samples[name], setup.BATCH if name == BATCHES else 1
        connections = _BATCH_CONNECTIONS if name == BATCHES else FEW
        target.load(connections=connections, seconds=1)
        os.sync()  # or the writes of the turn before would be flushed during this one
        setup.wait_for_idle(target.server, postgres)
        if name not in (BATCHES, TEXTBOOK):
            found["paced"] += target.on_schedule(rate=RATE, seconds=3, seed=len(found["few"]))
        parts = setup.processes_of(target.server), postgres.processes() if postgres else []
        before = [setup.cpu_seconds(part) for part in parts]
        busy = target.load(connections=connections, seconds=self._seconds)
        done = busy["requests"] * rows
        found["few"].append(done / busy["seconds"])
        for figure, part, start in zip(("server", "database"), parts, before, strict=True):
            found[figure].append((setup.cpu_seconds(part) - start) / done * 1e6)
        if name not in (BATCHES, TEXTBOOK):
            busy = target.load(connections=MANY, seconds=self._seconds)
            found["many"].append(busy["requests"] / busy["seconds"])

    def rate(self, name: str, callers: str = "few") -> float:
        return float(np.median(self.samples[name][callers]))

    def paced(self, name: str, quantile: float) -> float:
        return float(np.quantile(self.samples[name]["paced"], quantile))

    def report(self) -> None:
        peers = [name for name in (MLFLOW, *MLSERVERS) if name in self.samples]
        fastest = max(map(self.rate, peers))
        print_table(
            [
                "Server",
                f"Applications a second, {FEW} callers",
                "Range",
                f"{MANY} callers",
                f"At {RATE} a second: median, ms",
                "99th percentile, ms",
                "CPU for each, µs: server",
                "PostgreSQL",
            ],
            [
                (
                    name,
                    f"{self.rate(name):,.0f}",
                    f"{min(found['few']):,.0f} to {max(found['few']):,.0f}",
                    f"{self.rate(name, 'many'):,.0f}" if found["many"] else "",
                    *(f"{self.paced(name, q):.2f}" if found["paced"] else "" for q in (0.5, 0.99)),
                    *(f"{np.median(found[part]):,.0f}" for part in ("server", "database")),
                )
                for name, found in self.samples.items()
            ],
        )
        ours = self.rate(DECISIONS)
        tail = min(self.paced(name, 0.99) for name in peers if MLSERVERS.get(name) != 0)
        floors = {
            f"Rate with {FEW} callers, to the fastest peer's": (ours / fastest, 4),
            f"The same with {MANY}": (
                self.rate(DECISIONS, "many") / max(self.rate(name, "many") for name in peers),
                4,
            ),
            "Batches' rate, to single calls'": (self.rate(BATCHES) / ours, 3),
        }
        if ON_LOG in self.samples:
            floors["Rate on the long log, to an empty one"] = self.rate(ON_LOG) / ours, 0.8
        ceilings = {
            "99th percentile, to MLflow's or batching MLServer's": (
                self.paced(DECISIONS, 0.99) / tail,
                1,
            ),
            "Seconds until both workers are ready": (float(np.median(self.ready_seconds)), 3),
        }
        print_table(
            ["Figure", "Target", "Measured", "Met"],
            [
                (name, f"{word} {limit}", f"{value:.2f}", "yes" if holds(value, limit) else "NO")
                for word, holds, targets in (("at least", ge, floors), ("at most", le, ceilings))
                for name, (value, limit) in targets.items()
            ],
        )


def on_empty_log(race: Race, home: Path, bundle: Bundle, postgres: Postgres) -> None:
    url = postgres.new_database()
    with setup.counterlend(Settings(home, url), bundle) as ours:
        targets = ours.targets()
        race.ready_seconds.append(ours.ready_seconds)
        setup.wait_for_idle(ours.server)
        race.turn(DECISIONS, targets["decisions"], postgres)
        race.turn(BATCHES, targets["batches"], postgres)
        race.turn(COUNTERFACTUALS, targets["counterfactuals"], postgres)
        size = max(worker.memory_info().rss for worker in ours.server.workers())
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        stored, explained, expected, drawn = connection.exec_driver_sql(_MIX).one()
    print(
        f"{stored:,} stored, {explained:.0%} with reasons; "
        f"{drawn} draws, {expected:.0f} due; the larger worker holds {size / 1e6:.0f} MB",
        flush=True,
    )


def warm_up(target: Target) -> None:
    """Until most index pages are in memory, and have been logged whole since the checkpoint."""
    cold = target.load(seconds=3)
    print(f"The long log's first 3 s: {cold['requests'] / cold['seconds']:,.0f} a second")
    target.load(seconds=_WARM_UP_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--cache", type=Path, default=CACHE, help="keeps the trained models")
    parser.add_argument("--mlserver", type=Path, help="the `mlserver` program")
    parser.add_argument("--log", type=Path, help="a folder made by benchmarks.serving_log")
    options = parser.parse_args()
    bundle, race = USUAL.bundle(options.cache), Race(options.seconds)
    with contextlib.ExitStack() as stack:
        start = stack.enter_context
        folder, postgres = (
            Path(start(tempfile.TemporaryDirectory())),
            start(Postgres(*POSTGRES_SETTINGS)),
        )
        long = options.log and start(outcomes_data.cluster(options.log))
        peers = {MLFLOW: start(setup.mlflow_serve(folder, bundle))}
        for name, batch in MLSERVERS.items() if options.mlserver else ():
            program = options.mlserver.absolute()
            peers[name] = start(setup.mlserver(folder, bundle, program, batch=batch))
        textbook = start(setup.textbook(folder, bundle, postgres.new_database()))
        for number in range(options.rounds):
            homes = folder / uuid.uuid4().hex
            on_empty_log(race, homes / "empty", bundle, postgres)
            if long:
                with setup.counterlend(
                    Settings(homes / "long", long.url(f"log_{SIZE}")), bundle
                ) as ours:
                    if number == 0:
                        warm_up(ours.targets()["decisions"])
                    race.turn(ON_LOG, ours.targets()["decisions"], long)
            with setup.counterlend(Settings(homes / "sqlite"), bundle) as ours:
                race.turn(ON_SQLITE, ours.targets()["decisions"])
            for name, target in peers.items():
                race.turn(name, target)
            race.turn(TEXTBOOK, textbook, postgres)
    race.report()


if __name__ == "__main__":
    main()
