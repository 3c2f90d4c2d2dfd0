"""The product file's `[outcome]` and `[tape]` tables: how a loan tape is read and labelled."""

from typing import Self

from pydantic import ConfigDict, Field, StrictInt, model_validator

from counterlend_models.documents import Document
from counterlend_models.features import Name


class Outcome(Document):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    column: Name
    default: list[str] = Field(min_length=1)
    repaid: list[str] = Field(min_length=1)
    horizon_months: StrictInt = Field(default=12, ge=1, le=600)
    default_days_past_due: StrictInt = Field(default=90, ge=1, le=1_000)
    date: Name | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if {*map(str.casefold, self.default)} & {*map(str.casefold, self.repaid)}:
            raise ValueError("A value cannot mean both default and repaid.")
        return self


class TapeSettings(Document):
    """What settles a file that could be read in more than one way."""
