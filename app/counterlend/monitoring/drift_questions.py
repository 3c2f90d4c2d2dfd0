"""What may be asked of the drift report. Workers import this, so it needs nothing heavy."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from counterlend.outcomes.events import IsoDate
from counterlend.outcomes.questions import AsOf


class DriftOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    as_of: AsOf = None
    days: int | None = Field(
        default=None,
        ge=1,
        le=366,
        description="The window of applications, which ends on `as_of`. By default 30 days, or 90 "
        "where 30 hold too few.",
    )
    reference_from: IsoDate | None = Field(
        default=None,
        description="The first day of the applications to compare with. By default they are "
        "those of the live model's first three months.",
    )
    reference_to: IsoDate | None = Field(default=None, description="Their last day.")
    vintages: int = Field(
        default=6,
        ge=1,
        le=24,
        description="How many of the latest mature vintages to compare with those before them.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        first, last = self.reference_from, self.reference_to
        if (first is None) != (last is None):
            raise ValueError("Give both the first and the last day of the reference.")
        if first and last and first > last:
            raise ValueError("The reference ends before it starts.")
        return self
