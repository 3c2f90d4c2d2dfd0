"""What a product knows about an applicant: supplied features, and formulas of them."""

import graphlib
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from numpy.typing import NDArray
from pydantic import Field, StrictBool, StrictFloat, model_validator

from counterlend_models.arrays import Columns
from counterlend_models.documents import Document
from counterlend_models.errors import ExpressionError
from counterlend_models.expressions import Expression, Kind, names_in, parse_expression

# Neither database can store control characters everywhere, so no stored text holds one.
PRINTABLE = r"^[^\x00-\x1f\x7f]*$"
Name = Annotated[str, Field(min_length=1, max_length=200, pattern=PRINTABLE)]
Sentence = Annotated[str, Field(min_length=1, max_length=500, pattern=PRINTABLE)]


class Feature(Document):
    type: Kind | None = None
    formula: str | None = None
    optional: StrictBool = False
    min: StrictFloat | None = None
    max: StrictFloat | None = None
    monotone: Literal["increasing", "decreasing"] | None = None
    reason: Sentence | None = None
    model: StrictBool = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.type is None) == (self.formula is None):
            raise ValueError("Give either a type (number, category or boolean) or a formula.")
        if self.type != "number" and (self.min, self.max) != (None, None):
            raise ValueError("Only a feature of type number takes min and max.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max.")
        if self.type == "category" and self.monotone:
            raise ValueError("A category has no order, so it cannot be monotone.")
        return self


class FeatureSet:
    """A product's features, with their formulas parsed and put in dependency order."""

    def __init__(self, features: Mapping[str, Feature]) -> None:
        self.features = dict(features)
        self.supplied = {name: spec for name, spec in features.items() if spec.formula is None}
        self.modelled = [name for name, spec in features.items() if spec.model]
        self.kinds: dict[str, Kind] = {
            name: spec.type or "number" for name, spec in features.items()
        }
        self.formulas: dict[str, Expression] = {}
        # A formula may use a later one as a condition, so order is settled before kinds are.
        for name in self._formula_order():
            self.formulas[name] = self._parse(name)
            self.kinds[name] = self.formulas[name].kind

    def _parse(self, name: str) -> Expression:
        try:
            return parse_expression(self.features[name].formula or "", self.kinds)
        except ExpressionError as error:
            raise ExpressionError(f"The formula of {name}: {error}") from None

    def _formula_order(self) -> list[str]:
        sources = {
            name: spec.formula for name, spec in self.features.items() if spec.formula is not None
        }
        graph = {name: names_in(source) & sources.keys() for name, source in sources.items()}
        try:
            return list(graphlib.TopologicalSorter(graph).static_order())
        except graphlib.CycleError as error:
            raise ExpressionError(
                f"Formulas go in a circle: {' -> '.join(error.args[1])}."
            ) from None

    def derive(self, columns: Columns) -> dict[str, NDArray[Any]]:
        """Add every formula whose inputs are present, replacing any value that it had."""
        derived = dict(columns)
        for name, formula in self.formulas.items():
            if formula.inputs <= derived.keys():
                derived[name] = formula.evaluate(derived)
        return derived

    def with_inputs(self, names: Iterable[str]) -> set[str]:
        """These features, and every one that they are computed from."""
        needed = set(names)
        for name in reversed(self.formulas):
            if name in needed:
                needed |= self.formulas[name].inputs
        return needed
