"""Time `report drift` and `report fairness` as a user runs them, on PostgreSQL and on SQLite.

    python -m benchmarks.monitor_speed FOLDER --size 1000000
    python -m benchmarks.monitor_speed OTHER_FOLDER --size 100000 --features 200

The log is built in the folder, unless `serving_log` or an earlier run left one there. A copy of it
gets the latest loan events, and is timed.
"""

import argparse
import os
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
from dateutil.relativedelta import relativedelta

from benchmarks import outcomes_data as data
from benchmarks.commands_timing import COUNTERLEND, timed
from benchmarks.serving_log import as_served
from counterlend.database.decision_tables import decisions
from counterlend.releases.bundles import Sealed
from counterlend.settings import Settings
from counterlend.training.bundling import TrainingSet, fit_bundle
from counterlend_models.arrays import Columns
from counterlend_models.simulator.lender import Lender, auto_loan
from tests.support.bank import NAME, changed


def prepare(folder: Path, size: int, features: int) -> None:
    """The simulated lender, with features of noise added up to this number."""
    rng, product = np.random.default_rng(1), auto_loan()
    names = [f"noise_{number}" for number in range(features - len(product.features))]

    def noise(rows: int) -> Columns:
        return {name: rng.normal(size=rows).round(3) for name in names}

    product = changed(
        product,
        features={name: {"type": "number"} for name in names},
        model={"trees": 100, "depth": 4},
        counterfactual={"treatments": []},
    )
    past = Lender().applicants(10_000, rng)
    loans = TrainingSet(
        product.feature_set.derive({**past.columns, **noise(10_000)}), past.defaults
    )
    source = {"pd_meaning": product.outcome.pd_meaning, "notes": []}
    model = Sealed.of(fit_bundle(product, loans, source=source, progress=lambda _: None))

    today = datetime.now(UTC).date()
    start = today - relativedelta(months=data.MONTHS)
    tables = as_served(data.simulate(size, start, today, folder / f"outcomes-{size}.csv"))
    if names:
        more = pl.DataFrame(noise(len(tables[decisions]))).to_struct().struct.json_encode()
        joined = pl.col("features").str.head(-1) + "," + more.str.slice(1)
        tables[decisions] = tables[decisions].with_columns(features=joined)
    with data.cluster(folder) as postgres:
        data.execute(Settings(folder, postgres.url("postgres")), f"CREATE DATABASE log_{size}")
        for settings in data.both_databases(folder, postgres, size).values():
            data.fill(settings, model, start, tables)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("--size", type=int, default=1_000_000)
    parser.add_argument("--features", type=int, default=len(auto_loan().features))
    parser.add_argument("--only", choices=["PostgreSQL", "SQLite"])
    options = parser.parse_args()
    folder, size = options.folder, options.size
    if not (events := folder / f"outcomes-{size}.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        prepare(folder, size, options.features)
    for store in [options.only] if options.only else ["PostgreSQL", "SQLite"]:
        with (
            tempfile.TemporaryDirectory() as work,
            data.copy_of_log(folder, size, Path(work), sqlite=store == "SQLite") as settings,
        ):
            env = {**os.environ, "COUNTERLEND_HOME": str(settings.home)}
            if store == "PostgreSQL":
                env["COUNTERLEND_DATABASE_URL"] = str(settings.database_url)
            timed([COUNTERLEND, "outcomes", "import", NAME, events], env)
            for report in "drift", "fairness":
                print(store, report, timed([COUNTERLEND, "report", report, NAME], env), flush=True)


if __name__ == "__main__":
    main()
