"""A product's decisions, with who reviewed each and which cut-off it met."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import Any, Self

import numpy as np
import polars as pl
import sqlalchemy as sa
from numpy.typing import NDArray

from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.database.control_tables import releases
from counterlend.database.decision_tables import decisions
from counterlend.database.outcome_tables import reviews
from counterlend.errors import InvalidInputError
from counterlend.outcomes.frames import APPLICATION_KEY, read_frame
from counterlend.outcomes.inputs import as_columns, decode_features
from counterlend.outcomes.log import load_log
from counterlend.outcomes.period import READ_SECONDS, Period
from counterlend_models.arrays import BoolArray, Columns, FloatArray, IntArray, level_codes
from counterlend_models.documents import did_you_mean
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.holdout.log import DecisionLog
from counterlend_models.product import Policy, Product


@dataclass(frozen=True, slots=True)
class Era:
    """A run of live releases with one approval cut-off."""

    first_release: int
    began_on: date
    policy: Policy


@dataclass(frozen=True, slots=True)
class Book:
    product: Product
    log: DecisionLog
    features: Columns  # with the formulas' values; missing where erased
    erased: BoolArray
    model_version: IntArray
    reviewer: IntArray  # who first took the referral; −1 where nobody did
    eras: list[Era]
    era: IntArray

    @classmethod
    def load(cls, database: Database, clock: Clock, name: str, as_of: date | None = None) -> Self:
        row = decisions.c
        with database.read(READ_SECONDS) as connection:
            period = Period.of(connection, clock, name, as_of)
            features = period.product.feature_set
            loaded = load_log(
                connection,
                period,
                extra=[row.features, row.groups, row.release_id, row.model_version],
                decoded=[decode_features(pl.col("features"), features, features.supplied)],
                as_drawn=["release_id", "model_version"],
            )
            frame = loaded.frame.join(
                _first_reviewers(connection, period),
                on="application_key",
                how="left",
                maintain_order="left",
            )
            eras = _eras(connection, period)
        starts = np.array([era.first_release for era in eras])
        return cls(
            period.product,
            loaded.log,
            features.derive(as_columns(frame["features"])),
            frame["features"].is_null().to_numpy(),
            frame["model_version"].to_numpy(),
            level_codes(frame["reviewer"].to_numpy())[0],
            eras,
            starts.searchsorted(frame["release_id"].to_numpy(), side="right") - 1,
        )

    @property
    def loan(self) -> FloatArray:
        """1 for a loan whose outcome is known. An offer that lapsed, or a silent loan, is 0."""
        return self.log.labels.known.astype(float)

    @property
    def bad(self) -> FloatArray:
        return self.loan * self.log.labels.defaulted

    @property
    def scored(self) -> BoolArray:
        """Matured, and decided by the score rather than by a hard rule."""
        self.log.require_maturity()
        return self.log.labels.matured & ~self.log.ruled

    def columns(self, names: Iterable[str], rows: BoolArray) -> dict[str, NDArray[Any]]:
        """Features, the logged `pd`, the `vintage` and the protected attributes."""
        found = {}
        for name in names:
            if name in self.features:
                found[name] = self.features[name][rows]
            elif name == "pd":
                found[name] = self.log.pd[rows]
            elif name == "vintage":
                found[name] = self.log.decided_on[rows].astype("M8[M]").astype(str).astype(object)
            elif group := self.log.groups.get(name):
                found[name] = np.array([*group.levels, None], dtype=object)[group.codes[rows]]
            else:
                hint = did_you_mean(name, [*self.features, "pd", "vintage", *self.log.groups])
                raise InvalidInputError(f"The log has no feature or group called {name!r}.{hint}")
        return found

    def change(self, on: date | None) -> int:
        """The era that the latest change of cut-off began, or the one on this day."""
        days = [era.began_on for era in self.eras[1:]]
        if not days:
            raise NotIdentifiedError("This product's approval cut-off has never changed.")
        if on is not None and on not in days:
            listed = ", ".join(map(str, days))
            raise InvalidInputError(f"The approval cut-off changed on {listed}, not on {on}.")
        return max(index for index, day in enumerate(days, 1) if on in (None, day))


def _eras(connection: sa.Connection, period: Period) -> list[Era]:
    row, eras = releases.c, list[Era]()
    query = sa.select(row.id, row.recorded_at, row.definition).where(
        row.product == period.product.name
    )
    for number, when, definition in connection.execute(
        query.where(row.recorded_at < period.end).order_by(row.id)
    ):
        policy = Product.model_validate_json(definition).policy
        if policy.mode == "live" and (
            not eras or policy.approve_below != eras[-1].policy.approve_below
        ):
            eras.append(Era(number, when.date(), policy))
    return eras


def _first_reviewers(connection: sa.Connection, period: Period) -> pl.DataFrame:
    """Whoever hears an appeal was not assigned by chance, so only the first reviewer counts."""
    review = reviews.c
    query = (
        sa.select(decisions.c.application_key, decisions.c.sequence, review.reviewer)
        .join_from(reviews, decisions, decisions.c.id == review.decision_id)
        .where(review.product == period.product.name, review.recorded_at < period.end)
        .where(review.kind == "referral")
    )
    in_order = read_frame(connection, query, [APPLICATION_KEY]).sort("sequence").drop("sequence")
    return in_order.unique("application_key", keep="first", maintain_order=True)
