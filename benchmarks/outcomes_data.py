"""Prepare simulated decision logs for `outcomes_speed`, on SQLite and on PostgreSQL.

    python -m benchmarks.outcomes_data FOLDER 100000 1000000

Each log covers two years, with a report on every loan each quarter. Decisions and reviews are
written in bulk. So are the loan events, except the latest, as many as there are decisions, which
go to a CSV file for the timed import.
"""

import contextlib
import shutil
import sys
import uuid
from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from pathlib import Path

import numpy as np
import polars as pl
import sqlalchemy as sa
from dateutil.relativedelta import relativedelta

from counterlend.clock import ManualClock
from counterlend.database.actions import Actor
from counterlend.database.bulk import insert_rows
from counterlend.database.connection import Database
from counterlend.database.decision_tables import decisions
from counterlend.database.migrate import open_database
from counterlend.database.outcome_tables import outcomes, reviews
from counterlend.decisions.application import Identities
from counterlend.releases.bundles import Sealed
from counterlend.releases.changes import ModelRequest, release_model
from counterlend.settings import Settings
from counterlend_models.assessment import VERDICTS
from counterlend_models.holdout.labels import EVENTS
from counterlend_models.simulator.desk import Desk
from counterlend_models.simulator.history import loan_events, simulate_applications
from counterlend_models.simulator.lender import Lender, auto_loan
from tests.support.bank import NAME, changed
from tests.support.compose import POSTGRES_SETTINGS
from tests.support.postgres import Postgres

MONTHS = 24
_SECRET = bytes(32)


@contextlib.contextmanager
def cluster(folder: Path) -> Iterator[Postgres]:
    """A PostgreSQL cluster with the settings of Compose, whose files outlive the run."""
    postgres, link = Postgres(*POSTGRES_SETTINGS), folder / "postgres"
    if link.exists():
        postgres.folder.rmdir()
        postgres.folder = link.resolve()
        postgres.start()
    else:
        link.symlink_to(postgres.folder)
        postgres.__enter__()
    try:
        yield postgres
    finally:
        execute(Settings(folder, postgres.url("postgres")), "CHECKPOINT")
        postgres.stop()


def both_databases(folder: Path, postgres: Postgres, size: int) -> dict[str, Settings]:
    return {
        "PostgreSQL": Settings(folder / f"postgresql-{size}", postgres.url(f"log_{size}")),
        "SQLite": Settings(folder / f"sqlite-{size}"),
    }


@contextlib.contextmanager
def copy_of_log(folder: Path, size: int, work: Path, *, sqlite: bool) -> Iterator[Settings]:
    """A prepared log that may be changed, with its home folder in `work`."""
    if sqlite:
        yield Settings(shutil.copytree(folder / f"sqlite-{size}", work / "home"))
        return
    with cluster(folder) as postgres:
        server = Settings(folder, postgres.url("postgres"))
        execute(server, "DROP DATABASE IF EXISTS copy")
        execute(server, f"CREATE DATABASE copy TEMPLATE log_{size} STRATEGY FILE_COPY")
        yield Settings(work / "home", postgres.url("copy"))


def execute(settings: Settings, statement: str) -> None:
    database = Database(settings)
    with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql(statement)
    database.close()


def fixed_model() -> Sealed:
    from counterlend.training.bundling import TrainingSet, fit_bundle

    product = changed(
        auto_loan(),
        model={"trees": 100, "depth": 4},
        counterfactual={"treatments": []},
        holdout={"monthly_budget": 1e9},
    )
    applicants = Lender().applicants(10_000, np.random.default_rng(1))
    loans = TrainingSet(product.feature_set.derive(applicants.columns), applicants.defaults)
    source = {"pd_meaning": product.outcome.pd_meaning, "notes": []}
    return Sealed.of(fit_bundle(product, loans, source=source, progress=lambda _: None))


def simulate(size: int, start: date, today: date, file: Path) -> dict[sa.Table, pl.DataFrame]:
    rng, identities = np.random.default_rng(0), Identities(_SECRET)
    product = changed(auto_loan(), holdout={"monthly_budget": 1e9})
    applications = simulate_applications(
        Lender(), start=start, months=MONTHS, per_month=-(-size // MONTHS), rng=rng
    )
    desk, applicants = Desk(applications, rng), applications.applicants
    desk.decide(product, applicants.true_pd, before=today)
    log = desk.log(product, as_of=today)
    numbers = pl.int_range(len(log), eager=True)
    ids, people = "A-" + numbers.cast(str), "C-" + pl.Series(log.applicant).cast(str)
    keys = pl.Series([identities.application(NAME, one) for one in ids])
    features = pl.DataFrame(
        pl.Series(name, values.tolist() if values.dtype == object else values, nan_to_null=True)
        for name, values in applicants.columns.items()
    ).with_columns(pl.col("cosigner", "fraud_flag").cast(bool))
    groups = pl.DataFrame({name: values.tolist() for name, values in applicants.groups.items()})
    at = pl.Series(applications.applied_at.astype("M8[us]")).dt.replace_time_zone("UTC")
    verdict, one = pl.Series(VERDICTS).gather(log.verdict), pl.lit(1)
    shared = {"product": pl.lit(NAME), "key_id": pl.lit("prepared"), "sequence": one}
    decided = pl.select(
        **shared,
        **dict.fromkeys(["revision", "release_id", "model_version", "policy_version"], one),
        **{name: pl.Series(getattr(log, name)) for name in ("pd", "amount", "ruled", "drawn")},
        id=numbers.cast(str).str.zfill(32),
        recorded_at=at,
        application_key=keys,
        applicant_token=pl.Series([identities.applicant(NAME, one) for one in people]),
        fingerprint=keys,
        mode=pl.lit("live"),
        decision=pl.when(pl.Series(log.drawn)).then(pl.lit("approve")).otherwise(verdict),
        policy_decision=verdict,
        score=pl.lit(600),
        probability=pl.Series(log.probability),
        application_id=ids,
        applicant_id=people,
        features=features.to_struct().struct.json_encode(),
        groups=groups.to_struct().struct.json_encode(),
    ).with_columns(
        ticket=pl.when(pl.col("probability") > 0).then(
            (pl.col("probability") > 0).cum_sum().over("applicant_id").cast(pl.Int32)
        )
    )
    reviewed = decided.select(
        *("id", "recorded_at"),
        **shared,
        decision_id="id",
        kind=pl.lit("referral"),
        decision=pl.Series(["decline", "approve"]).gather(log.approved.astype(int)),
        reviewer=pl.lit("simulated"),
    ).filter(log.manual)
    events = loan_events(applications, approved=log.approved, until=today)
    sent = pl.select(
        application_id=ids.gather(events.loan),
        event=pl.Series(EVENTS).gather(events.kind),
        occurred_on=pl.Series(events.occurred_on),
        days_past_due=pl.Series(events.days_past_due, nan_to_null=True).cast(pl.Int32),
        amount=pl.Series(events.amount, nan_to_null=True),
        application_key=keys.gather(events.loan),
    )
    sent.tail(size).drop("application_key").write_csv(file)
    earlier = sent.head(-size).drop("application_id").sort("application_key")
    stored = earlier.with_columns(
        product=pl.lit(NAME),
        source=pl.lit("prepared"),
        revision=one,
        retracted=False,
        recorded_at=pl.lit(at[-1]),
    )
    return {decisions: decided, reviews: reviewed, outcomes: stored}


def fill(
    settings: Settings, model: Sealed, start: date, tables: dict[sa.Table, pl.DataFrame]
) -> None:
    database = open_database(settings)
    actor = Actor("benchmark", ManualClock(datetime.combine(start, time(), UTC)))
    release_model(database, actor, ModelRequest(NAME, 1, model))
    with database.write(3_600) as connection:
        secret = sa.text("INSERT INTO secrets (name, value) VALUES ('fingerprints', :value)")
        connection.execute(secret, {"value": _SECRET})
        if database.is_sqlite:
            connection.exec_driver_sql("PRAGMA cache_size = -1000000")
        for table, frame in tables.items():
            for batch in frame.iter_slices(50_000):
                columns = [table.c[name] for name in batch.columns]
                cells = [series.to_list() for series in batch]
                for index, column in enumerate(columns):
                    # Binary COPY takes a UUID only as an object.
                    if isinstance(column.type, sa.Uuid) and not database.is_sqlite:
                        cells[index] = [*map(uuid.UUID, cells[index])]
                insert_rows(connection, columns, [*zip(*cells, strict=True)])
    database.close()
    if not database.is_sqlite:
        execute(settings, "VACUUM ANALYZE")  # as autovacuum would have, over two years


def main(folder: Path, sizes: list[int]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model, today = fixed_model(), datetime.now(UTC).date()
    start = today - relativedelta(months=MONTHS)
    with cluster(folder) as postgres:
        for size in sizes:
            tables = simulate(size, start, today, folder / f"outcomes-{size}.csv")
            execute(Settings(folder, postgres.url("postgres")), f"CREATE DATABASE log_{size}")
            for name, settings in both_databases(folder, postgres, size).items():
                fill(settings, model, start, tables)
                print(name, {table.name: len(rows) for table, rows in tables.items()}, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), [int(size) for size in sys.argv[2:]])
