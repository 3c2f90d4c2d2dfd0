"""The matured loans that a model learns from, with their weights and their features."""

from dataclasses import dataclass

import polars as pl
import sqlalchemy as sa

from counterlend.database.decision_tables import decisions
from counterlend.outcomes.inputs import as_columns, complete_rows, decode_features
from counterlend.outcomes.log import load_log
from counterlend.outcomes.period import Period
from counterlend_models.arrays import BoolArray, Columns
from counterlend_models.holdout.draw_check import check_draws
from counterlend_models.holdout.log import DecisionLog
from counterlend_models.holdout.report import log_warnings


@dataclass(frozen=True, slots=True)
class FeaturedLog:
    """Features are the latest revision's, which are the terms on which the loan was made."""

    log: DecisionLog
    frame: pl.DataFrame
    supplied: Columns
    usable: BoolArray  # not erased, and with every feature that the model requires

    @property
    def unusable_loans(self) -> int:
        return int((self.log.sampled & self.log.labels.known & ~self.usable).sum())

    @property
    def warnings(self) -> list[str]:
        return log_warnings(self.log, check_draws(self.log))


def load_featured_log(
    connection: sa.Connection, period: Period, *, described: bool = False, groups: bool = False
) -> FeaturedLog:
    """`described` adds what an analyst wants beside the features: ids and versions."""
    features, row = period.product.feature_set, decisions.c
    decoded = decode_features(pl.col("features"), features, features.supplied)
    details = row.id, row.application_id, row.model_version
    loaded = load_log(
        connection,
        period,
        extra=[row.features, *(details if described else ()), *[row.groups] * groups],
        decoded=[decoded],
        as_drawn=["model_version"] if described else [],
    )
    supplied, needed = as_columns(loaded.frame["features"]), features.with_inputs(features.modelled)
    inputs = {name: values for name, values in supplied.items() if name in needed}
    usable = complete_rows(loaded.frame["features"], inputs, features)
    return FeaturedLog(loaded.log, loaded.frame, supplied, usable)
