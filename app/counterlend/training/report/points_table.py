"""A scorecard's table, in words."""

from dataclasses import asdict, dataclass

import polars as pl

from counterlend.tapes.writing import as_plain_text
from counterlend_models.bundle import Bundle
from counterlend_models.risk.banding import MISSING, UNSEEN, range_labels
from counterlend_models.risk.scorecard import Characteristic


@dataclass(frozen=True, slots=True)
class Line:
    feature: str
    bin: str
    points: float
    loans: int | None = None
    default_rate: float | None = None


def points_table(bundle: Bundle) -> list[Line]:
    """Empty for a model that is no scorecard."""
    card, encoder = bundle.model.scorecard, bundle.model.encoder
    if card is None:
        return []
    lines = [Line("(base points)", "everyone", card.base_points)]
    for each in card.characteristics:
        name = encoder.names[each.column]
        labels = _labels(each, encoder.levels.get(name), bundle.product.feature_set.kinds[name])
        for index, label in enumerate([*labels, MISSING]):
            loans = each.loans[index]
            rate = each.defaults[index] / loans if each.defaults and loans else None
            lines.append(Line(name, label, each.points[index], round(loans), rate))
    return lines


def points_csv(bundle: Bundle) -> str:
    return as_plain_text(pl.DataFrame(map(asdict, points_table(bundle)))).write_csv()


def _labels(each: Characteristic, levels: list[str] | None, kind: str) -> list[str]:
    if levels is None:
        is_flag = kind == "boolean" and each.bins.edges == [1]
        return ["false", "true"] if is_flag else range_labels(each.bins.edges)
    placed = list(zip([UNSEEN, *levels], each.bins.bin_of_range, strict=True))
    return [
        ", ".join(level for level, place in placed if place == index)
        for index in range(each.bins.missing)
    ]
