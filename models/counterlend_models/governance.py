"""The product file's `[release]` and `[retention]` tables."""

from typing import Annotated

from pydantic import Field, StrictBool, StrictInt

from counterlend_models.documents import Document, Share


class ReleaseLimits(Document):
    """What a new model or policy must meet. The defaults stop only what is plainly a mistake."""

    max_calibration_gap: Share = 0.1  # between the mean PD and the default rate, on unseen rows
    max_auc_drop: Share = 0.1  # below the live model's
    max_changed_decisions: Share = 0.5  # of recent applications, by the change of model alone
    max_changed_by_policy: Share = 0.25  # of recent applications, by a new policy
    max_sign_flips: Annotated[StrictInt, Field(ge=0)] | None = None  # in the counterfactual grid
    confirm_alias: StrictBool = False  # an alias move waits for `counterlend promote`


class Retention(Document):
    months: StrictInt = Field(default=25, ge=1, le=1_200)

    def outlasting(self, horizon_months: int) -> Retention:
        """Unless `months` is stated, leave a year in which to learn from each matured vintage."""
        if "months" in self.model_fields_set:
            return self
        return Retention(months=max(self.months, horizon_months + 13))
