"""A product's records as they stood at the end of a day."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Literal, Self

import sqlalchemy as sa

from counterlend.clock import Clock
from counterlend.database.control_tables import releases
from counterlend.database.decision_tables import decisions
from counterlend.errors import NoLiveModelError
from counterlend.validation import invalid_field
from counterlend_models.product import Product

# The limit on each statement that reads the whole log.
READ_SECONDS = 600


@dataclass(frozen=True, slots=True)
class Period:
    product: Product  # as it was released then
    as_of: date
    since: date | None = None  # leaves out earlier decisions
    share: float = 1.0  # of applications, picked by their keys
    mode: Literal["live", "shadow"] = "live"  # shadow decisions were never acted on

    @classmethod
    def of(cls, connection: sa.Connection, clock: Clock, name: str, as_of: date | None) -> Self:
        today = clock().astimezone(UTC).date()
        as_of = as_of or today
        if as_of > today:
            raise invalid_field("as_of", "It is in the future, when loans would look mature.")
        row = releases.c
        newest = sa.select(row.definition).where(row.product == name).order_by(row.id.desc())
        definition = connection.scalar(newest.where(row.recorded_at < _end_of(as_of)).limit(1))
        if definition is None:
            if connection.scalar(newest.limit(1)) is None:
                raise NoLiveModelError(name)
            raise invalid_field("as_of", "The product had not been released by then.")
        return cls(Product.model_validate_json(definition), as_of)

    @property
    def end(self) -> datetime:
        return _end_of(self.as_of)

    def decisions(self, *columns: Any) -> sa.Select[*tuple[Any, ...]]:
        row = decisions.c
        query = sa.select(*columns).where(
            row.product == self.product.name, row.mode == self.mode, row.recorded_at < self.end
        )
        return query.where(row.recorded_at >= start_of(self.since)) if self.since else query

    def sampled(self, key: sa.Column[bytes], dialect: sa.Dialect) -> sa.ColumnElement[bool]:
        """Keys are uniform hashes, so a range of them is a random sample that an index serves."""
        if self.share >= 1:
            return sa.true()
        # A literal, as COPY binds nothing.
        bound = f"{int(self.share * 2**32):08x}"
        text = f"x'{bound}'" if dialect.name == "sqlite" else f"decode('{bound}', 'hex')"
        return key < sa.literal_column(text)


def start_of(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def _end_of(day: date) -> datetime:
    return start_of(day + timedelta(days=1))
