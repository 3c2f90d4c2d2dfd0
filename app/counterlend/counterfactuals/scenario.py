"""A stress scenario, and its result on a set of loans. Workers import this."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from counterlend.counterfactuals.asking import MAX_CHANGES
from counterlend.decisions.application import Features
from counterlend.errors import InvalidInputError
from counterlend.releases.release import Release
from counterlend.validation import invalid_field
from counterlend_models.arrays import Columns
from counterlend_models.causal.changes import Change
from counterlend_models.causal.interventions import Refusal
from counterlend_models.causal.stress import Stress, select_segment, stress_portfolio
from counterlend_models.errors import ExpressionError
from counterlend_models.features import Name

MAX_APPLICANTS = 20_000


class Scenario(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    intervention: dict[Name, Change] = Field(min_length=1, max_length=MAX_CHANGES)
    segment: str | None = Field(
        default=None,
        max_length=20_000,
        description="A condition, written like a rule's. By default, every loan.",
    )


class StressRequest(Scenario):
    applicants: list[Features] | None = Field(
        default=None,
        min_length=1,
        max_length=MAX_APPLICANTS,
        description="Loans to stress in place of the book. They are not stored.",
    )


@dataclass(frozen=True, slots=True)
class Stressed:
    model_version: int
    population: str
    left_out: int  # erased, or lacking something that the model needs
    stress: Stress


def apply_scenario(
    release: Release, scenario: Scenario, supplied: Columns, *, population: str, left_out: int = 0
) -> Stressed:
    product, segment = release.product, None
    if scenario.segment is not None:
        try:
            segment = select_segment(product, supplied, scenario.segment)
        except ExpressionError as error:
            raise invalid_field("segment", str(error)) from None
    result = stress_portfolio(
        product=product,
        model=release.bundle.model,
        effects=release.bundle.effects,
        supplied=supplied,
        intervention=scenario.intervention,
        segment=segment,
    )
    if isinstance(result, Refusal):
        raise invalid_field(result.field, result.reason)
    return Stressed(release.model_version, population, left_out, result)


def stress_applicants(release: Release, scenario: Scenario, rows: list[dict[str, Any]]) -> Stressed:
    for number, row in enumerate(rows):
        try:
            release.schema.check(row)
        except InvalidInputError as error:
            raise invalid_field(f"applicants.{number}", str(error)) from None
    columns = release.schema.columns(rows)
    return apply_scenario(release, scenario, columns, population="the applicants sent")
