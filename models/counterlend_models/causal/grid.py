"""The same hypothetical questions, put to every model version so that versions can be compared."""

import hashlib
from collections import Counter
from typing import Any, Literal

import numpy as np
import orjson
from numpy.typing import NDArray

from counterlend_models.arrays import Columns, is_missing, normalise_level, row_count, take_rows
from counterlend_models.causal.changes import MAX_LEVEL_LENGTH, Change, Value, describe, round_step
from counterlend_models.causal.effects import Effects
from counterlend_models.causal.questions import Answer, answer_questions
from counterlend_models.documents import Document
from counterlend_models.product import Product
from counterlend_models.risk.model import RiskModel

type Applicant = dict[str, Value]
type Status = Literal[
    "sign flip", "sign flip within noise", "moved", "no longer answered", "newly answered", "steady"
]

# Each made-up applicant is typical of the loans whose PDs lie between two quantiles.
_BANDS = {
    "very safe": (0.0, 0.2),
    "safe": (0.2, 0.4),
    "middling": (0.4, 0.6),
    "risky": (0.6, 0.85),
    "very risky": (0.85, 1.0),
}
_SURVEY_ROWS = 20_000


class Cell(Document):
    """One applicant under one intervention: the figures, or else the refusal."""

    applicant: str
    intervention: str
    pd: float | None = None
    pd_change: float | None = None
    interval: tuple[float, float] | None = None
    rescored_pd_change: float | None = None
    refusal: str | None = None


class Grid(Document):
    applicants: dict[str, Applicant] = {}
    interventions: list[dict[str, Change]] = []
    cells: list[Cell] = []

    @property
    def version(self) -> str:
        """The same for two grids that ask the same questions, whatever their answers."""
        questions = self.model_dump(exclude={"cells"})
        return hashlib.sha256(orjson.dumps(questions, option=orjson.OPT_SORT_KEYS)).hexdigest()[:12]


class CellComparison(Document):
    status: Status
    before: Cell
    after: Cell

    def __str__(self) -> str:
        ends = (
            "refused" if cell.pd_change is None else f"{100 * cell.pd_change:+.2f} points"
            for cell in (self.before, self.after)
        )
        question = f"{self.after.applicant}, {self.after.intervention}"
        return f"{question}: {', then '.join(ends)} ({self.status})"


class GridComparison(Document):
    cells: list[CellComparison]
    not_comparable: int  # questions that only one of the versions was asked

    @property
    def sign_flips(self) -> list[CellComparison]:
        return [cell for cell in self.cells if cell.status.startswith("sign flip")]

    @property
    def counts(self) -> dict[Status, int]:
        return dict(Counter(cell.status for cell in self.cells))


def score_grid(
    *,
    product: Product,
    model: RiskModel,
    effects: Effects,
    columns: Columns,
    previous: Grid | None = None,
) -> Grid:
    """Answer the product file's grid, or else the previous version's, or else a new one.

    The training tape's `columns` fill in only what those leave open, such as a new feature.
    """
    if not product.counterfactual.treatments:
        return Grid()
    previous = previous or Grid()
    survey = take_rows(columns, slice(None, None, 1 + row_count(columns) // _SURVEY_ROWS))
    applicants = _applicants(product, model, survey, previous)
    interventions = product.counterfactual.grid.interventions or _interventions(
        product, effects, survey, previous
    )
    questions = [(name, changes) for name in applicants for changes in interventions]
    supplied = {
        feature: _column(product, feature, [applicants[name].get(feature) for name, _ in questions])
        for feature in product.feature_set.supplied
    }
    results = answer_questions(
        product=product,
        model=model,
        effects=effects,
        supplied=supplied,
        interventions=[changes for _, changes in questions],
        outcomes=[None] * len(questions),
    )
    cells = []
    for (name, changes), result in zip(questions, results, strict=True):
        fields: dict[str, Any] = (
            {
                key: getattr(result, key)
                for key in ("pd", "pd_change", "interval", "rescored_pd_change")
            }
            if isinstance(result, Answer)
            else {"refusal": result.reason}
        )
        cells.append(Cell(applicant=name, intervention=describe(changes), **fields))
    return Grid(applicants=applicants, interventions=interventions, cells=cells)


def compare_grids(before: Grid, after: Grid) -> GridComparison:
    """Match the questions that both versions were asked, about applicants who are unchanged."""
    unchanged = {
        name
        for name, new in after.applicants.items()
        if (old := before.applicants.get(name)) is not None
        and all(old[feature] == new[feature] for feature in old.keys() & new.keys())
    }
    earlier = {(cell.applicant, cell.intervention): cell for cell in before.cells}
    cells = [
        CellComparison(status=_status(match, cell), before=match, after=cell)
        for cell in after.cells
        if cell.applicant in unchanged
        and (match := earlier.get((cell.applicant, cell.intervention)))
    ]
    unmatched = len(before.cells) + len(after.cells) - 2 * len(cells)
    return GridComparison(cells=cells, not_comparable=unmatched)


def _status(before: Cell, after: Cell) -> Status:
    if not before.interval or not after.interval:
        if before.interval or after.interval:
            return "newly answered" if after.interval else "no longer answered"
        return "steady"
    apart = before.interval[0] > after.interval[1] or after.interval[0] > before.interval[1]
    if (before.pd_change or 0) * (after.pd_change or 0) < 0:
        return "sign flip" if apart else "sign flip within noise"
    return "moved" if apart else "steady"


def _applicants(
    product: Product, model: RiskModel, survey: Columns, previous: Grid
) -> dict[str, Applicant]:
    order = np.argsort(model.pd(survey), kind="stable")
    made_up = {
        name: _typical(
            product, take_rows(survey, order[int(low * len(order)) : int(high * len(order))])
        )
        for name, (low, high) in _BANDS.items()
    }
    stated, kinds = product.counterfactual.grid.applicants, product.feature_set.kinds
    applicants = {}
    for name in stated or previous.applicants or made_up:
        carried = {
            feature: value
            for feature, value in previous.applicants.get(name, {}).items()
            if feature not in kinds or not Change(to=value).misfit(kinds[feature])
        }
        applicants[name] = made_up.get(name, made_up["middling"]) | carried | stated.get(name, {})
    return applicants


def _typical(product: Product, columns: Columns) -> Applicant:
    """Each feature's own median or commonest level, so that the result is nobody's record."""
    applicant: Applicant = {}
    for name, spec in product.feature_set.supplied.items():
        if name in columns and len(known := columns[name][~is_missing(columns[name])]):
            if spec.type == "category":
                for level, _ in Counter(filter(_can_be_stated, known)).most_common(1):
                    applicant[name] = level
            else:
                middle = float(np.quantile(known, 0.5, method="lower"))
                applicant[name] = bool(middle) if spec.type == "boolean" else float(f"{middle:.4g}")
    return applicant


def _interventions(
    product: Product, effects: Effects, survey: Columns, previous: Grid
) -> list[dict[str, Change]]:
    treatments = product.counterfactual.treatments
    kept = [changes for changes in previous.interventions if changes.keys() <= {*treatments}]
    for name, effect in effects.fitted.items():
        if any(changes.keys() == {name} for changes in kept):
            continue
        support = effect.support
        values = survey[name][support.holds(survey[name])]
        if support.levels:
            kept += [{name: Change(to=level)} for level in filter(_can_be_stated, support.levels)]
        elif product.features[name].type == "boolean":
            kept += [{name: Change(to=value)} for value in (False, True)]
        elif len(np.unique(values)) <= 2:
            kept += [{name: Change(to=value)} for value in (support.low, support.high)]
        else:
            step = round_step(values)
            kept += [{name: Change(by=steps * step)} for steps in (-2, -1, 1, 2)]
    return kept


def _can_be_stated(level: str) -> bool:
    return len(level) <= MAX_LEVEL_LENGTH and level.isprintable()


def _column(product: Product, feature: str, values: list[Value | None]) -> NDArray[Any]:
    if product.features[feature].type == "category":
        return np.array([normalise_level(str(value or "")) for value in values], dtype=object)
    return np.array(values, dtype=np.float64)
