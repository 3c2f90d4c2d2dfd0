"""The product file's `[counterfactual]` table."""

from counterlend_models.documents import Document
from counterlend_models.features import Name


class Counterfactual(Document):
    treatments: list[Name] = []
    graph: list[str] = []
