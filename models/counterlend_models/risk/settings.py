"""The product file's `[model]` table."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, StrictFloat, StrictInt, model_validator

from counterlend_models.documents import Document
from counterlend_models.features import Name

_ErrorRate = Annotated[StrictFloat, Field(gt=0, le=0.5)]


class ModelSettings(Document):
    """What is left unset is chosen by cross-validation on the training rows."""

    family: Literal["xgboost", "scorecard", "best"] = "xgboost"
    trees: Annotated[StrictInt, Field(ge=1, le=5_000)] | None = None
    depth: Annotated[StrictInt, Field(ge=1, le=12)] | None = None
    learning_rate: StrictFloat = Field(default=0.06, gt=0, le=1)
    seed: StrictInt = Field(default=0, ge=0, lt=2**31)
    # The search ends at whichever limit comes first. Only the count gives a repeatable result.
    search_trials: Annotated[StrictInt, Field(ge=1, le=10_000)] | None = None
    search_seconds: Annotated[StrictFloat, Field(gt=0, le=86_400)] | None = None
    imbalance: Literal["class_weights", "smote"] | None = None
    calibration: Literal["platt", "isotonic"] = "platt"
    max_features: Annotated[StrictInt, Field(ge=1)] | None = None
    # Whether `train` also fits the families that it will not serve.
    compare: StrictBool = True
    # Columns of the tape for the report alone. Unset, groups are states and protected attributes.
    groups: Annotated[list[Name], Field(max_length=20)] | None = None
    incumbent: Name | None = None
    # For a model of underwriters' decisions: the errors tolerated, from which cut-offs are set.
    wrong_rejections: _ErrorRate | None = None
    wrong_approvals: _ErrorRate | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.is_sized and (self.search_trials or self.search_seconds):
            raise ValueError("With both trees and depth given there is no search to limit.")
        if self.family == "scorecard" and (self.trees or self.depth):
            raise ValueError("A scorecard has no trees or depth.")
        return self

    @property
    def is_sized(self) -> bool:
        return bool(self.trees and self.depth)
