"""The product file's `[model]` table."""

from typing import Annotated

from pydantic import Field, StrictFloat, StrictInt

from counterlend_models.documents import Document


class ModelSettings(Document):
    """What is left unset is chosen by cross-validation on the training rows."""

    trees: Annotated[StrictInt, Field(ge=1, le=5_000)] | None = None
    depth: Annotated[StrictInt, Field(ge=1, le=12)] | None = None
    learning_rate: StrictFloat = Field(default=0.06, gt=0, le=1)
    seed: StrictInt = Field(default=0, ge=0, lt=2**31)
