"""Prepare a long decision log: `python -m benchmarks.serving_log FOLDER [--sqlite]`.

It holds two years of the simulated lender, with groups, reviews, draws and loan events, loaded in
bulk. `serving` and `routes` take the folder as `--log`.
"""

import argparse
import io
from datetime import UTC, datetime
from pathlib import Path

import orjson
import polars as pl
import sqlalchemy as sa
from dateutil.relativedelta import relativedelta

from benchmarks import outcomes_data as data
from counterlend.database.bulk import driver_cursor
from counterlend.database.connection import Database
from counterlend.database.decision_tables import decisions, holdout_draws
from counterlend.database.outcome_tables import reviews
from counterlend.settings import Settings
from counterlend_models.simulator.lender import auto_loan

SIZE = 5_000_000
Tables = dict[sa.Table, pl.DataFrame]


def as_served(tables: Tables) -> Tables:
    """Add what the service writes and reports ignore: ids in order of time, reasons and draws."""
    features = list(auto_loan().features.items())[:4]
    reasons = orjson.dumps([{"code": name, "text": one.reason} for name, one in features]).decode()
    milliseconds = tables[decisions]["recorded_at"].dt.epoch("ms")
    stamp = pl.Series([f"{one:012x}7" for one in milliseconds.to_list()])

    def in_time(column: str) -> pl.Expr:
        number = pl.col(column).str.tail(19)
        return (pl.lit(stamp).gather(number.cast(pl.Int64)) + number).alias(column)

    adverse = pl.col("policy_decision") != "approve"
    decided = tables[decisions].with_columns(
        in_time("id"),
        reasons=pl.when(adverse).then(pl.lit(reasons)).otherwise(pl.lit("[]")),
        warnings=pl.lit("[]"),
        dequeued_at=pl.when(pl.col("id").is_in(tables[reviews]["decision_id"].implode())).then(
            "recorded_at"
        ),
        expected_loss=pl.col("pd") * pl.col("amount") * auto_loan().economics.loss_given_default,
    )
    cents = pl.when(adverse).then((pl.col("amount") * 100).cast(pl.Int64))
    draws = decided.filter("drawn").select(
        *("recorded_at", "product", "probability", "policy_decision"),
        decision_id="id",
        charged_cents=cents,
        debit=cents.fill_null(0),
    )
    reviewed = tables[reviews].with_columns(in_time("id"), in_time("decision_id"))
    return tables | {decisions: decided, holdout_draws: draws, reviews: reviewed}


def copy_in(settings: Settings, tables: Tables) -> None:
    """Indexes are built last, and as full as years of inserts at random leave them."""
    database = Database(settings)
    for table, frame in tables.items():
        with database.write(3_600) as connection, driver_cursor(connection) as cursor:
            cursor.execute("SET LOCAL maintenance_work_mem = '1GB'")
            for index in table.indexes:
                index.drop(connection)
            names = ", ".join(frame.columns)
            with cursor.copy(f"COPY {table.name} ({names}) FROM STDIN (FORMAT CSV)") as copy:
                for rows in frame.iter_slices(50_000):
                    text = io.BytesIO()
                    escaped = ("\\x" + pl.col(pl.Binary).bin.encode("hex")).name.keep()
                    rows.with_columns(escaped).write_csv(text, include_header=False)
                    copy.write(text.getvalue())
            for index in table.indexes:
                head, where, rest = str(sa.schema.CreateIndex(index).compile(connection)).partition(
                    " WHERE "
                )
                cursor.execute(f"{head} WITH (fillfactor = 70){where}{rest}")
                cursor.execute(f"ALTER INDEX {index.name} RESET (fillfactor)")
        print(table.name, f"{len(frame):,}", flush=True)
    database.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("--size", type=int, default=SIZE)
    parser.add_argument("--sqlite", action="store_true", help="the same decisions on SQLite too")
    options = parser.parse_args()
    folder, size = options.folder, options.size
    folder.mkdir(parents=True, exist_ok=True)
    model, today = data.fixed_model(), datetime.now(UTC).date()
    start = today - relativedelta(months=data.MONTHS)
    tables = as_served(data.simulate(size, start, today, folder / f"outcomes-{size}.csv"))
    with data.cluster(folder) as postgres:
        data.execute(Settings(folder, postgres.url("postgres")), f"CREATE DATABASE log_{size}")
        homes = data.both_databases(folder, postgres, size)
        data.fill(homes["PostgreSQL"], model, start, {})
        copy_in(homes["PostgreSQL"], tables)
        data.execute(homes["PostgreSQL"], "VACUUM ANALYZE")
    if options.sqlite:
        kept = decisions, holdout_draws, reviews
        data.fill(homes["SQLite"], model, start, {table: tables[table] for table in kept})


if __name__ == "__main__":
    main()
