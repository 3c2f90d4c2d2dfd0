"""Everything that one training produces, as one JSON document. Nothing in it is code."""

from typing import Any, Self

import numpy as np
import orjson
from pydantic import ValidationError

from counterlend_models.causal.effects import Effects
from counterlend_models.causal.grid import Grid
from counterlend_models.documents import Document
from counterlend_models.errors import InvalidModelError
from counterlend_models.product import Product
from counterlend_models.risk.findings import Findings
from counterlend_models.risk.model import RiskModel

FORMAT_VERSION = 1
# The trainer sums in single precision, and we in double.
_PROBE_TOLERANCE = 1e-4


class Probes(Document):
    """Made-up encoded applicants, and the raw scores that the training library gave them."""

    matrix: list[list[float | None]]
    margins: list[float]


class Bundle(Document):
    format_version: int = FORMAT_VERSION
    product: Product
    model: RiskModel
    effects: Effects
    probes: Probes
    metrics: dict[str, float]  # on rows that the model never saw
    training: dict[str, Any]  # what it was trained on, for people to read
    grid: Grid = Grid()
    findings: Findings | None = None  # None for a model that was imported with no tape

    def to_bytes(self) -> bytes:
        return self.model_dump_json().encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        try:
            document = orjson.loads(content)
            if document["format_version"] > FORMAT_VERSION:
                raise InvalidModelError("A newer Counterlend wrote this bundle. Upgrade to use it.")
            return cls.model_validate(document)
        except (orjson.JSONDecodeError, ValidationError, KeyError, TypeError) as error:
            raise InvalidModelError("This is not a Counterlend model bundle.") from error

    def self_test(self) -> None:
        """Check that serving reproduces the trainer's scores, and that the reasons add up."""
        if sorted(self.model.encoder.names) != sorted(self.product.feature_set.modelled):
            raise InvalidModelError("The model's features are not those of its product file.")
        forest, width = self.model.forest, len(self.model.encoder.names)
        if {len(row) for row in self.probes.matrix} != {width}:
            raise InvalidModelError("The bundle has no self-test that fits its model.")
        matrix = np.array(self.probes.matrix, dtype=np.float32)
        self.model.unfamiliar(matrix)  # compiled now, and not during a request
        for margins in forest.margins(matrix), forest.contributions(matrix).sum(1) + forest.bias:
            if margins.shape != (len(self.probes.margins),) or not np.allclose(
                margins, self.probes.margins, rtol=0, atol=_PROBE_TOLERANCE
            ):
                raise InvalidModelError("The model fails its self-test: its scores have changed.")
