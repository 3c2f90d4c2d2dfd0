"""Set up the simulated lender: its tape, its product file, its model and its history."""

from collections.abc import Callable
from datetime import UTC, date, datetime, time

import numpy as np
import polars as pl
from dateutil.relativedelta import relativedelta

from counterlend.charts.states import TILES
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
from counterlend_models.simulator.history import Applications, simulate_applications
from counterlend_models.simulator.lender import PRODUCT_FILE, Lender

MONTHS = 24
TAPE = "tape.csv"
_PAST_APPLICANTS = 20_000
_PAST_APPROVAL_RATE = 0.8
# Its loan officers saw something that no feature records, so its tape flatters the risky.
_LENDER = Lender(soft_effect=0.6)
_DATES = """\
[outcome]
date = "issued_on"
default_date = "defaulted_on"
as_of = {as_of}
"""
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
    file, tape = settings.in_home("auto-loan.toml"), settings.in_home(TAPE)
    timed = PRODUCT_FILE.replace("[outcome]\n", _DATES.format(as_of=start))
    file.write_text(timed + _MODEL, encoding="utf-8")
    _past_loans(start, rng).write_csv(tape)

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
        _across_the_country(applications, rng)
        History(database, clock, product.name, applications).write(
            until=now.date(), progress=progress
        )
    finally:
        database.close()


def _past_loans(as_of: date, rng: np.random.Generator) -> pl.DataFrame:
    """As on a real tape, only those who were approved."""
    applicants = _LENDER.applicants(_PAST_APPLICANTS, rng)
    loans = applicants.take(_LENDER.past_approvals(applicants, share=_PAST_APPROVAL_RATE, rng=rng))
    features = pl.DataFrame(loans.as_features(), infer_schema_length=None)
    issued_on = np.datetime64(as_of) - rng.integers(420, 1_150, len(features)).astype("m8[D]")
    defaulted_on = pl.Series(issued_on + rng.integers(90, 360, len(features)).astype("m8[D]"))
    return features.with_columns(
        issued_on=pl.Series(issued_on),
        defaulted=pl.Series(loans.defaults).cast(pl.Int8),
        defaulted_on=pl.when(pl.Series(loans.defaults)).then(defaulted_on),
    )


def _across_the_country(applications: Applications, rng: np.random.Generator) -> None:
    """Give the fairness map every state, some of them too small to judge."""
    sizes = rng.lognormal(size=len(TILES))
    homes = rng.choice(list(TILES), applications.applicant.max() + 1, p=sizes / sizes.sum())
    applications.applicants.groups["state"] = homes[applications.applicant].astype(object)
