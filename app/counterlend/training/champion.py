"""The live model, as the one that a new version must measure up to."""

import hashlib
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any

import numpy as np
import sqlalchemy as sa

from counterlend.database.connection import Database
from counterlend.database.control_tables import bundles
from counterlend.releases.bundles import find_bundle, stored_versions
from counterlend.releases.release import find_live_release
from counterlend_models.arrays import BoolArray, Columns, DateArray, take_rows
from counterlend_models.bundle import Bundle
from counterlend_models.causal.grid import Grid, compare_grids
from counterlend_models.risk.validation import Rival


@dataclass(frozen=True, slots=True)
class Champion:
    version: int
    bundle: Bundle
    # The new tape as the champion's own product file reads it, where that differs.
    supplied: Columns | None = None
    # For a training on the log alone: the first day of loans that it cannot have learned from,
    # and the first day of the loans at hand.
    new_from: date | None = None
    first_day: date | None = None

    @property
    def inputs(self) -> list[str]:
        features = self.bundle.product.feature_set
        read = features.model_inputs
        return [name for name in features.supplied if name in read]

    def may_have_seen(self, split: dict[str, Any]) -> bool:
        """False only where the two trainings prove that the test rows are new to it."""
        its = self.bundle.training
        through, since = its.get("trained_through"), split.get("tested_from")
        same_split = its.get("split_digest") == split["split_digest"] and "imported" not in its
        earliest = date.fromisoformat(since) if since else self.first_day
        came_later = self.new_from and earliest and self.new_from <= earliest
        return not (same_split or came_later or (through and since and through < since))

    def as_rival(
        self, columns: Columns, unseen: BoolArray, split: dict[str, Any], pd_meaning: str
    ) -> Rival:
        name, features = f"Live version {self.version}", self.bundle.product.feature_set
        columns = columns if self.supplied is None else self.supplied
        if lacking := [
            feature
            for feature in self.inputs
            if feature not in columns
            or (columns[feature].dtype == object) != (features.kinds[feature] == "category")
        ]:
            return Rival(name, None, caveat=f"It reads {', '.join(lacking)}, which the tape lacks.")
        supplied = take_rows({feature: columns[feature] for feature in self.inputs}, unseen)
        its_meaning = self.bundle.training["pd_meaning"]
        return Rival(
            name,
            self.bundle.model.pd(features.derive(supplied)),
            detail=self.bundle.model.description
            + ("" if its_meaning == pd_meaning else f"; its PD means {its_meaning}"),
            is_pd=its_meaning == pd_meaning,
            caveat="It may have been trained on these test rows, which would flatter it."
            if self.may_have_seen(split)
            else None,
        )

    def grid_changes(self, grid: Grid) -> dict[str, Any]:
        comparison = compare_grids(self.bundle.grid, grid)
        return {
            "against_version": self.version,
            "counts": comparison.counts,
            "not_comparable": comparison.not_comparable,
            "sign_flips": [str(cell) for cell in comparison.sign_flips],
        }


def find_champion(database: Database, name: str) -> Champion | None:
    with database.read() as connection:
        live = find_live_release(connection, name)
    return None if live is None else Champion(live.model_version, live.bundle)


def find_champion_for_log(database: Database, name: str, first_day: date) -> Champion | None:
    """No model learns from a loan that is decided after it, or that had not matured by then."""
    if (champion := find_champion(database, name)) is None:
        return None
    query = sa.select(bundles.c.recorded_at).filter_by(product=name, version=champion.version)
    with database.read() as connection:
        new_from = connection.execute(query).scalar_one().date()
    if through := champion.bundle.training.get("log_through"):
        new_from = date.fromisoformat(through) + timedelta(days=1)
    return replace(champion, new_from=new_from, first_day=first_day)


def latest_grid(database: Database, name: str) -> Grid | None:
    with database.read() as connection:
        versions = stored_versions(connection, name)
        sealed = find_bundle(connection, name, versions[-1]) if versions else None
    return None if sealed is None else sealed.open().grid


def describe_split(
    defaulted: BoolArray, dates: DateArray | None, unseen: BoolArray
) -> dict[str, Any]:
    """Enough for a later training to tell whether its test rows are new to this model."""
    digest = hashlib.sha256(np.packbits([defaulted, unseen]).tobytes()).hexdigest()
    kind = "whole tape" if unseen.all() else "random" if dates is None else "out of time"
    facts = {"split": kind, "test_rows": int(unseen.sum()), "split_digest": digest[:16]}
    if dates is not None:
        days = dates.astype("datetime64[D]")
        facts["tested_from"] = str(days[unseen].min())
        if not unseen.all():
            facts["trained_through"] = str(days[~unseen].max())
    return facts
