"""A loan event as a caller sends it, and the receipt for a batch of them."""

from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from counterlend.decisions.application import MAX_REVISION, Identifier
from counterlend_models.holdout.labels import Event
from counterlend_models.product import Money

MAX_DAYS_PAST_DUE = 36_500


def _iso_date(value: Any) -> Any:
    # Pydantic's own parser would also take a number, as seconds since 1970.
    try:
        return value if isinstance(value, date) else date.fromisoformat(value)
    except TypeError, ValueError:
        raise ValueError("Should be a date such as 2026-01-31.") from None


IsoDate = Annotated[date, BeforeValidator(_iso_date)]


class Outcome(BaseModel):
    """An event is named by its first three fields."""

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)

    application_id: Identifier
    event: Event
    occurred_on: IsoDate
    days_past_due: int | None = Field(
        default=None, ge=0, le=MAX_DAYS_PAST_DUE, description="Required with `delinquent`."
    )
    amount: Money | None = Field(default=None, description="With `funded`: what was lent.")
    revision: int = Field(
        default=1, ge=1, le=MAX_REVISION, description="Of this event. A higher one corrects it."
    )
    retracted: bool = Field(default=False, description="The event did not happen.")


class Report(NamedTuple):
    """An `Outcome` whose fields are in range, and its place in what was sent."""

    row: int
    application_id: str
    event: str
    occurred_on: date
    days_past_due: int | None = None
    amount: float | None = None
    revision: int = 1
    retracted: bool = False


@dataclass(frozen=True, slots=True)
class RefusedOutcome:
    row: int
    field: str
    message: str


@dataclass(slots=True)
class Receipt:
    """Every row is counted once: as stored, as a repeat of a stored one, or as refused."""

    stored: int = 0
    repeated: int = 0
    refused: int = 0
    errors: list[RefusedOutcome] = field(default_factory=list)

    def refuse(self, row: int, column: str, message: str) -> None:
        self.refused += 1
        self.errors.append(RefusedOutcome(row, column, message))
