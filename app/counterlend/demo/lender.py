"""Set up the simulated lender: its tape, its product file, its model and its history."""

from collections.abc import Callable
from datetime import UTC, datetime, time

import numpy as np
import polars as pl
from dateutil.relativedelta import relativedelta

from counterlend.clock import ManualClock
from counterlend.database.actions import Actor
from counterlend.database.migrate import open_database
from counterlend.demo.history import History
from counterlend.registry.aliases import Aliases
from counterlend.registry.client import Registry
from counterlend.releases.changes import ModelRequest, release_model
from counterlend.releases.product_file import read_product_file
from counterlend.settings import Settings
from counterlend.training.train import train
from counterlend_models.simulator.history import simulate_applications
from counterlend_models.simulator.lender import PRODUCT_FILE, Lender

MONTHS = 24
_PAST_APPLICANTS = 20_000
_PAST_APPROVAL_RATE = 0.8
# Its loan officers saw something that no feature records, so its tape flatters the risky.
_LENDER = Lender(soft_effect=0.6)
_MODEL = """
# Stated, so that training need not search for them.
[model]
trees = 150
depth = 3
compare = false
"""


def build(
    settings: Settings, now: datetime, progress: Callable[[str], None], *, per_month: int = 1_200
) -> None:
    rng = np.random.default_rng(0)
    start = now.date() - relativedelta(months=MONTHS)
    clock = ManualClock(datetime.combine(start, time(), UTC))
    file, tape = settings.in_home("auto-loan.toml"), settings.in_home("tape.csv")
    file.write_text(PRODUCT_FILE + _MODEL, encoding="utf-8")
    _past_loans(rng).write_csv(tape)

    database, registry, actor = open_database(settings), Registry(settings), Actor("demo", clock)
    try:
        product = read_product_file(file)
        trained = train(database, registry, clock, product, tape, progress)
        request = ModelRequest(product.name, trained.version, trained.sealed, with_policy=True)
        release_model(database, actor, request)
        Aliases(database, registry, actor).publish(product.name)
        applications = simulate_applications(
            _LENDER, start=start, months=MONTHS, per_month=per_month, rng=rng
        )
        History(database, clock, product.name, applications).write(
            until=now.date(), progress=progress
        )
    finally:
        database.close()


def _past_loans(rng: np.random.Generator) -> pl.DataFrame:
    """As on a real tape, only those who were approved."""
    applicants = _LENDER.applicants(_PAST_APPLICANTS, rng)
    loans = applicants.take(_LENDER.past_approvals(applicants, share=_PAST_APPROVAL_RATE, rng=rng))
    features = pl.DataFrame(loans.as_features(), infer_schema_length=None)
    return features.with_columns(defaulted=pl.Series(loans.defaults).cast(pl.Int8))
