"""Run every live check of a product again, on the data as it now stands."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import bdtrc

from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.errors import InvalidInputError
from counterlend.evaluation.book import Book
from counterlend.evaluation.cutoff_change import draw_check
from counterlend.evaluation.entries import (
    ALERT_LEVEL,
    EFFECT,
    HOLDOUT,
    Entry,
    list_entries,
    live_check,
    store_check,
)
from counterlend.evaluation.on_files import estimate_on_file
from counterlend.evaluation.on_log import estimate_on_log
from counterlend.evaluation.partitioned import estimate_on_partitions, is_partitioned
from counterlend.releases.release import Release, live_release
from counterlend_models.arrays import is_missing, take_rows
from counterlend_models.causal.effects import Effect
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.evaluation.results import Check

_RECENT_APPLICANTS = 5_000
_MIN_APPLICANTS = 100
_TOLERATED_OUTSIDE = 0.1


def recheck(database: Database, clock: Clock, name: str, _: object = None) -> dict[str, Any]:
    """Also a kind of job. Returns the product's entries."""
    with database.read() as connection:
        release = live_release(connection, name)
        entries = list_entries(connection, release)
    book = functools.cache(lambda: Book.load(database, clock, name))
    for entry in entries:
        try:
            check = _check(entry, release, book)
        except NotIdentifiedError as refusal:
            check = Check(entry.check, "failed", f"The design is now refused. {refusal}")
        except InvalidInputError as error:
            # An estimate that can no longer be checked must not look sound.
            check = Check(entry.check, "failed", f"Its data can no longer be read. {error}")
        with database.write() as connection:
            store_check(connection, name, entry.subject, check, clock())
    with database.read() as connection:
        return {
            "estimates": [
                entry.model_dump(mode="json") for entry in list_entries(connection, release)
            ]
        }


def _check(entry: Entry, release: Release, book: Callable[[], Book]) -> Check:
    question = entry.question
    if question is None:
        if entry.name == HOLDOUT:
            return draw_check(book().log)
        treatment = entry.name.removeprefix(EFFECT)
        return _overlap(book(), treatment, release.bundle.effects.fitted[treatment])
    if question.product:
        return live_check(estimate_on_log(book(), question))
    estimate = estimate_on_partitions if is_partitioned(question) else estimate_on_file
    return live_check(estimate(question))


def _overlap(book: Book, treatment: str, effect: Effect) -> Check:
    """Whether the latest applicants are still like the loans that the effect was measured on."""
    rows = np.flatnonzero(~is_missing(book.features[treatment]))[-_RECENT_APPLICANTS:]
    if len(rows) < _MIN_APPLICANTS:
        return Check(
            "overlap", "untested", f"It takes {_MIN_APPLICANTS} applicants with {treatment}."
        )
    columns = take_rows(book.features, rows)
    values = columns[treatment]
    covered = effect.support.holds(values) & effect.support.among_peers(columns, values, values)[0]
    outside = int((~covered).sum())
    p_value = float(bdtrc(outside - 1, len(rows), _TOLERATED_OUTSIDE)) if outside else 1.0
    reading = (
        f"{outside / len(rows):.1%} of the last {len(rows):,} applicants have a value of "
        f"{treatment} that similar training loans did not show. The limit is "
        f"{_TOLERATED_OUTSIDE:.0%}."
    )
    return Check(
        "overlap",
        "failed" if p_value < ALERT_LEVEL else "passed",
        reading,
        outside / len(rows),
        p_value,
    )
