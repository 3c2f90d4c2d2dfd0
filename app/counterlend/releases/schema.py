"""What a request's `features` must look like, and their passage into columns."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaValidator, ValidationError, core_schema

from counterlend.validation import invalid_input
from counterlend_models.arrays import LARGEST, normalise_level
from counterlend_models.features import MAX_TEXT, NOT_BLANK, PRINTABLE, Feature, FeatureSet

_level = lru_cache(10_000)(normalise_level)


@lru_cache(10_000)
def _present(text: str) -> str:
    if normalise_level(text) is None:
        raise ValueError("Required, and text such as N/A or null stands for a missing value")
    return text


class FeatureSchema:
    def __init__(self, features: FeatureSet) -> None:
        supplied = features.supplied
        self._names = list(supplied)
        self._categories = [name for name, spec in supplied.items() if spec.type == "category"]
        self._numbers = [name for name, spec in supplied.items() if spec.type != "category"]
        fields = {
            name: core_schema.typed_dict_field(_value_schema(spec), required=not spec.optional)
            for name, spec in supplied.items()
        }
        self._schema = core_schema.typed_dict_schema(fields, extra_behavior="forbid")
        self._validate = SchemaValidator(self._schema).validate_python

    def check(self, features: Mapping[str, Any]) -> dict[str, Any]:
        """Return the features with every number as a float, or name those that are wrong."""
        try:
            checked: dict[str, Any] = self._validate(features)
        except ValidationError as error:
            faults = error.errors(include_input=False, include_url=False)
            raise invalid_input(faults, under=["features"], known=self._names) from None
        return checked

    def faults(self, features: Mapping[str, Any]) -> set[str]:
        """The names for which `check` would refuse these features."""
        try:
            self._validate(features)
        except ValidationError as error:
            return {str(fault["loc"][0]) for fault in error.errors(include_input=False)}
        return set()

    def columns(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, NDArray[Any]]:
        """Takes features that passed `check`."""
        numbers = np.array([[*map(row.get, self._numbers)] for row in rows], dtype=np.float64)
        columns = dict(zip(self._numbers, numbers.T, strict=True))
        for name in self._categories:
            columns[name] = np.array([_level(row.get(name) or "") for row in rows], dtype=object)
        return columns

    def json_schema(self) -> dict[str, Any]:
        return GenerateJsonSchema().generate(self._schema)


def _value_schema(spec: Feature) -> core_schema.CoreSchema:
    schema: core_schema.CoreSchema
    if spec.type == "category":
        pattern = PRINTABLE if spec.optional else NOT_BLANK
        schema = core_schema.str_schema(strict=True, max_length=MAX_TEXT, pattern=pattern)
        if not spec.optional:
            schema = core_schema.no_info_after_validator_function(_present, schema)
    elif spec.type == "boolean":
        schema = core_schema.bool_schema(strict=True)
    else:
        schema = core_schema.float_schema(
            strict=True,
            allow_inf_nan=False,
            ge=-LARGEST if spec.min is None else max(spec.min, -LARGEST),
            le=LARGEST if spec.max is None else min(spec.max, LARGEST),
        )
        # A code for "unknown", such as -999, may lie outside the range.
        if codes := [code for code in spec.sentinels if isinstance(code, float)]:
            code = core_schema.chain_schema(
                [core_schema.float_schema(strict=True), core_schema.literal_schema(codes)]
            )
            schema = core_schema.union_schema(
                [schema, code],
                custom_error_type="number",
                custom_error_message="Should be a finite number in range, or one of its sentinels",
            )
    return core_schema.nullable_schema(schema) if spec.optional else schema
