"""What may be asked of a report. Workers import this, so it needs nothing heavy."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from counterlend.outcomes.events import IsoDate

type ReportKind = Literal["holdout", "cutoff"]
AsOf = Annotated[
    IsoDate | None, Field(description="Use only what was recorded by the end of this day, in UTC.")
]


class ReportOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    as_of: AsOf = None
    max_default_rate: float | None = Field(
        default=None, gt=0, le=1, description="`cutoff`: a ceiling for the recommendation."
    )
    min_parity: float | None = Field(
        default=None,
        gt=0,
        le=1,
        description="`cutoff`: a floor for the lowest group's approval rate over the highest.",
    )


class DraftOptions(ReportOptions):
    draft: str | None = Field(default=None, description="The text of a draft product file.")


class ReportQuestion(DraftOptions):
    kind: ReportKind

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind != "cutoff" and (self.max_default_rate or self.min_parity or self.draft):
            raise ValueError("Only the cutoff report takes a ceiling, a floor or a draft.")
        return self
