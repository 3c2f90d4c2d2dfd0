"""Stress the book, or a tape, under the live model."""

from pathlib import Path
from typing import Any

import numpy as np

from counterlend.clock import Clock
from counterlend.counterfactuals.scenario import Scenario, Stressed, apply_scenario
from counterlend.database.connection import Database
from counterlend.errors import InvalidInputError
from counterlend.outcomes.log import load_log
from counterlend.outcomes.period import READ_SECONDS, Period
from counterlend.outcomes.stored_features import load_features
from counterlend.releases.release import live_release
from counterlend.tapes.loans import read_applicants
from counterlend_models.arrays import Columns, is_missing, take_rows
from counterlend_models.holdout.labels import NO_REPORT, OPEN
from counterlend_models.risk.model import RiskModel
from counterlend_models.wording import counted

_BOOK = "approved loans within their horizon that are not reported ended or not taken up"


def stress_book(database: Database, clock: Clock, name: str, arguments: dict[str, Any]) -> Stressed:
    """Each loan is taken as it was applied for: the service knows no later balance or income."""
    with database.read(READ_SECONDS) as connection:
        release = live_release(connection, name)
        loaded = load_log(connection, Period.of(connection, clock, name, None))
        labels = loaded.log.labels
        running = np.isin(labels.status, [NO_REPORT, OPEN]) & ~labels.due
        book = loaded.frame.filter(running & (loaded.log.approved | labels.funded))
        supplied, usable = load_features(connection, release.product.feature_set, book)
    if not usable.any():
        raise InvalidInputError(f"The book is empty: there are no {_BOOK}. Stress a tape instead.")
    return apply_scenario(
        release,
        Scenario.model_validate(arguments),
        take_rows(supplied, usable),
        population=_BOOK,
        left_out=int((~usable).sum()),
    )


def stress_tape(
    database: Database, name: str, scenario: Scenario, tape: Path
) -> tuple[Stressed, list[str]]:
    """Return the result, and notes on how the tape was read."""
    with database.read() as connection:
        release = live_release(connection, name)
    applicants = read_applicants(tape, release.product)
    usable = is_missing(applicants.refusals)
    if not usable.any():
        raise InvalidInputError(f"No row of {tape.name} can be scored: {applicants.refusals[0]}")
    columns = applicants.columns if usable.all() else take_rows(applicants.columns, usable)
    stressed = apply_scenario(
        release,
        scenario,
        columns,
        population=f"the rows of {tape.name}",
        left_out=int((~usable).sum()),
    )
    return stressed, [*applicants.notes, *_new_values(release.bundle.model, columns)]


def _new_values(model: RiskModel, columns: Columns) -> list[str]:
    """A tape that spells its levels another way, or has other units, is scored all the same."""
    counts = model.unfamiliar(model.encoder.encode(columns)).sum(axis=0).tolist()
    return [
        f"In {counted(count, 'row')}, {name} has a value that was rare or unseen in training."
        for name, count in zip(model.encoder.names, counts, strict=True)
        if count
    ]
