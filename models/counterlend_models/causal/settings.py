"""The product file's `[counterfactual]` table."""

from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import Field, model_validator

from counterlend_models.causal.changes import Change, Value
from counterlend_models.documents import Document, did_you_mean
from counterlend_models.features import FeatureSet, Name

MAX_TREATMENTS = 100
MAX_EDGES = 10_000
MAX_GRID_SIDE = 200


class GridSettings(Document):
    """What is left empty is made up at the first training, and then carried forward."""

    applicants: dict[Name, dict[Name, Value]] = Field(default={}, max_length=MAX_GRID_SIDE)
    interventions: list[Annotated[dict[Name, Change], Field(min_length=1)]] = Field(
        default=[], max_length=MAX_GRID_SIDE
    )

    def faults(self, features: FeatureSet, treatments: list[str]) -> Iterator[str]:
        """Names that the product lacks, and values of the wrong type."""
        entries = [
            (
                f"applicants.{label}",
                name,
                Change(to=value),
                list(features.supplied),
                "supplied feature",
            )
            for label, applicant in self.applicants.items()
            for name, value in applicant.items()
        ] + [
            ("interventions", name, change, treatments, "treatment")
            for changes in self.interventions
            for name, change in changes.items()
        ]
        for key, name, change, known, role in entries:
            place = f"counterfactual.grid.{key}"
            if name not in known:
                yield f"{place} names {name!r}, which is no {role}.{did_you_mean(name, known)}"
            elif change.misfit(kind := features.kinds[name]):
                yield f"{place}: the value for {name} does not suit a {kind}."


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
