"""The product file's `[counterfactual]` table."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from counterlend_models.causal.changes import Change, Value
from counterlend_models.documents import Document
from counterlend_models.features import Name

MAX_TREATMENTS = 100
MAX_EDGES = 10_000
MAX_GRID_SIDE = 500


class GridSettings(Document):
    """What is left empty is made up at the first training, and then carried forward."""

    applicants: dict[Name, dict[Name, Value]] = Field(default={}, max_length=MAX_GRID_SIDE)
    interventions: list[Annotated[dict[Name, Change], Field(min_length=1)]] = Field(
        default=[], max_length=MAX_GRID_SIDE
    )


class Counterfactual(Document):
    treatments: list[Name] = Field(default=[], max_length=MAX_TREATMENTS)
    graph: list[Annotated[str, Field(max_length=2_000)]] = Field(default=[], max_length=MAX_EDGES)
    # Nodes of the graph that no feature records.
    unobserved: list[Name] = Field(default=[], max_length=MAX_EDGES)
    # The node that stands for "this loan is on the tape", such as past approval.
    selection: Name | None = None
    grid: GridSettings = GridSettings()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.treatments)) < len(self.treatments):
            raise ValueError("A treatment is listed twice.")
        return self
