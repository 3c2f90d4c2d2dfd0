"""Which model scored each logged application, and what its PD is worth on the live one's scale."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
import sqlalchemy as sa

from counterlend.database.control_tables import releases
from counterlend.database.decision_tables import decisions
from counterlend.outcomes.log import Loaded
from counterlend.outcomes.period import Period
from counterlend.outcomes.stored_features import load_features
from counterlend.releases.bundles import find_bundle
from counterlend_models.arrays import BoolArray, FloatArray, IntArray, take_rows
from counterlend_models.bundle import Bundle
from counterlend_models.errors import InvalidModelError, NotIdentifiedError
from counterlend_models.holdout.rescaling import rescale

# Applications to score afresh, in all and at least for each version. The approval rate at a
# translated cut-off then has a standard error of at most half a point.
_SAMPLE, _SAMPLE_OF_EACH = 20_000, 2_000
_MIN_LIVE_DECISIONS = 1_000
# A version that scored a stray few, all since erased, should not silence the recommendation.
_MAX_UNTRANSLATED_SHARE = 0.002


@dataclass(frozen=True, slots=True)
class Versions:
    period: Period
    released: list[int]  # by the period's end, the live one first

    @classmethod
    def of(cls, connection: sa.Connection, period: Period) -> Self:
        row = releases.c
        query = sa.select(row.model_version).order_by(row.id.desc())
        query = query.where(row.product == period.product.name, row.recorded_at < period.end)
        return cls(period, list(dict.fromkeys(connection.scalars(query))))

    @property
    def live(self) -> int:
        return self.released[0]

    @property
    def columns(self) -> list[sa.Column[Any]]:
        """What to load with the log, as drawn. With one model there is nothing to tell apart."""
        return [decisions.c.model_version] if len(self.released) > 1 else []

    def of_rows(self, loaded: Loaded) -> IntArray:
        if not self.columns:
            return np.full(len(loaded.log), self.live)
        return loaded.frame["model_version"].to_numpy()

    def among(self, loaded: Loaded, rows: BoolArray) -> list[int]:
        return np.flatnonzero(np.bincount(self.of_rows(loaded)[rows])).tolist()

    def bundle(self, connection: sa.Connection, version: int) -> Bundle:
        sealed = find_bundle(connection, self.period.product.name, version)
        if sealed is None:
            raise InvalidModelError(f"The database has lost version {version} of the model.")
        return sealed.open()

    def on_live_scale(
        self, connection: sa.Connection, loaded: Loaded, rows: BoolArray
    ) -> FloatArray:
        """The logged PDs, with other versions' among `rows` translated by approval rate.

        The live model scores a sample of each version's applications. Where they lack its
        features, the applications that it has decided itself stand in.
        """
        log, version = loaded.log, self.of_rows(loaded)
        others = [one for one in self.among(loaded, rows) if one != self.live]
        live, pd, untranslated = self.bundle(connection, self.live), log.pd.copy(), 0
        decided_live = log.pd[(version == self.live) & ~log.ruled]
        for other in others:
            scored = version == other
            own = np.flatnonzero(rows & scored & ~log.ruled)
            if not len(own):
                continue
            size = min(len(own), max(_SAMPLE // len(others), _SAMPLE_OF_EACH))
            sample = own[np.arange(size) * len(own) // size]
            then, now = self._scored_twice(connection, live, loaded.frame[sample])
            if 2 * len(now) >= size:
                pd[scored] = rescale(pd[scored], own=then, other=now)
            elif len(decided_live) >= _MIN_LIVE_DECISIONS:
                pd[scored] = rescale(pd[scored], own=pd[sample], other=decided_live)
            else:
                untranslated += len(own)
        if untranslated > _MAX_UNTRANSLATED_SHARE * rows.sum():
            raise NotIdentifiedError(
                f"{untranslated:,} applications were scored by another model than the live one, "
                f"version {self.live}, and lack the features that it needs. A cut-off can be put "
                f"on its scale once it has decided {_MIN_LIVE_DECISIONS:,} applications."
            )
        return pd

    def _scored_twice(
        self, connection: sa.Connection, live: Bundle, sample: pl.DataFrame
    ) -> tuple[FloatArray, FloatArray]:
        """The PDs as logged and the live model's, of those that it can score."""
        features = self.period.product.feature_set
        as_drawn = sample.with_columns(sequence="drawn_sequence")
        supplied, usable = load_features(connection, features, as_drawn)
        if not usable.any():
            return np.zeros(0), np.zeros(0)
        now = live.model.pd(features.derive(take_rows(supplied, usable)))
        return sample["pd"].to_numpy()[usable], now
