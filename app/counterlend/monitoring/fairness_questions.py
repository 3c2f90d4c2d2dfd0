"""What may be asked of the fairness report. Workers import this, so it needs nothing heavy."""

from pydantic import BaseModel, ConfigDict, Field

from counterlend.outcomes.questions import AsOf


class FairnessOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    as_of: AsOf = None
    days: int = Field(default=365, ge=1, le=3_660, description="The window, which ends on `as_of`.")
    shadow: bool = Field(
        default=False, description="Report on decisions made in shadow mode, in place of live ones."
    )
