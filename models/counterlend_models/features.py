"""What a product knows about an applicant: supplied features, and formulas of them."""

import graphlib
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, StrictBool, StrictFloat, model_validator

from counterlend_models.arrays import Columns, normalise_level
from counterlend_models.documents import Document
from counterlend_models.errors import ExpressionError
from counterlend_models.expression_syntax import names_in
from counterlend_models.expressions import Expression, Kind, parse_expression

# Neither database can store control characters everywhere, so no stored text holds one.
PRINTABLE = r"^[^\x00-\x1f\x7f]*$"
NOT_BLANK = r"^[^\x00-\x1f\x7f]*[^\x00-\x1f\x7f\s][^\x00-\x1f\x7f]*$"
MAX_TEXT = 200
Name = Annotated[str, Field(min_length=1, max_length=MAX_TEXT, pattern=PRINTABLE)]
Sentence = Annotated[str, Field(min_length=1, max_length=500, pattern=PRINTABLE)]
_NUMERAL = re.compile(r"-?\d+(\.\d+)?(e[+-]\d+)?")


class Feature(Document):
    type: Kind | None = None
    formula: str | None = None
    optional: StrictBool = False
    min: StrictFloat | None = None
    max: StrictFloat | None = None
    monotone: Literal["increasing", "decreasing"] | None = None
    reason: Sentence | None = None
    model: StrictBool = True
    # Codes that stand for "unknown", such as 999. They are missing, in training and in serving.
    sentinels: list[StrictFloat | Name] = Field(default=[], max_length=100)
    # Lets a protected attribute or a near-perfect predictor into the model.
    intended: StrictBool = False
    # The tape's name for this feature, where it differs.
    column: Name | None = None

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
        if self.formula is not None and (self.sentinels or self.column):
            raise ValueError(
                "A formula is not read from the tape: it takes no sentinels or column."
            )
        if self.sentinels and not self.optional:
            raise ValueError("A sentinel is a missing value, so add optional = true.")
        return self

    @property
    def sentinel_texts(self) -> list[str]:
        return [code if isinstance(code, str) else f"{code:.15g}" for code in self.sentinels]

    def without_sentinels(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.type == "category":
            levels = [normalise_level(text) for text in self.sentinel_texts]
            return np.where(np.isin(values, np.array(levels, dtype=object)), np.array(None), values)
        codes = [float(text) for text in self.sentinel_texts if _NUMERAL.fullmatch(text)]
        return np.where(np.isin(values, codes), np.nan, values)


class FeatureSet:
    """A product's features, with their formulas parsed and put in dependency order."""

    def __init__(self, features: Mapping[str, Feature]) -> None:
        self.features = dict(features)
        self.supplied = {name: spec for name, spec in features.items() if spec.formula is None}
        self.modelled = [name for name, spec in features.items() if spec.model]
        self.kinds: dict[str, Kind] = {
            name: spec.type or "number" for name, spec in features.items()
        }
        self._coded = {name: spec for name, spec in features.items() if spec.sentinels}
        self.formulas: dict[str, Expression] = {}
        # A formula may use a later one as a condition, so order is settled before kinds are.
        for name in self._formula_order():
            self.formulas[name] = self._parse(name)
            self.kinds[name] = self.formulas[name].kind

    @property
    def model_inputs(self) -> set[str]:
        """The modelled features, with their formulas' inputs."""
        return self.with_inputs(self.modelled)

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
        """Blank the sentinels, then compute every formula whose inputs are present, afresh."""
        derived = dict(columns)
        for name in self._coded.keys() & derived.keys():
            derived[name] = self._coded[name].without_sentinels(derived[name])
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
