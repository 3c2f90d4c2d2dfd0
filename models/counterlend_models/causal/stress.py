"""Apply one intervention to a segment of a portfolio."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from counterlend_models.arrays import BoolArray, Columns, FloatArray, row_count, take_rows
from counterlend_models.assessment import VERDICTS, Verdict, assess, loss_given_default
from counterlend_models.causal.changes import Intervention
from counterlend_models.causal.effects import Effects
from counterlend_models.causal.interventions import (
    Refusal,
    check_intervention,
    move,
    shared_terms,
)
from counterlend_models.causal.projection import Projection
from counterlend_models.errors import ExpressionError
from counterlend_models.expressions import parse_expression
from counterlend_models.product import Product
from counterlend_models.risk.model import RiskModel

# With less of the segment answered, the result would describe some other population.
MIN_ANSWERED_SHARE = 0.5
_BLOCK_ROWS = 20_000


@dataclass(frozen=True, slots=True)
class Shift:
    before: float
    after: float
    change: float
    interval: tuple[float, float]  # 95%, of the change
    rescored_change: float  # what merely re-scoring would say


@dataclass(frozen=True, slots=True)
class Totals:
    rows: int
    default_rate: Shift
    expected_loss: Shift | None  # summed over the loans whose amount is known


@dataclass(frozen=True, slots=True)
class Unanswered:
    field: str
    reason: str
    rows: int
    expected_loss: float | None  # as they stand


@dataclass(frozen=True, slots=True)
class Stress:
    segment_rows: int
    answered: Totals  # the rows of the segment that could be answered
    portfolio: Totals  # every row; the unanswered change in the same proportion as the answered
    unanswered: list[Unanswered]
    # What the policy makes of the answered rows, from their re-scored PDs.
    decisions_before: dict[Verdict, int]
    decisions_after: dict[Verdict, int]
    adjusted_for: list[str]
    assumption: str
    warnings: list[str]


def select_segment(product: Product, supplied: Columns, condition: str) -> BoolArray:
    """The rows that meet a condition written like a rule's. A row that cannot be checked is out."""
    expression = parse_expression(condition, product.feature_set.kinds)
    if expression.kind != "boolean":
        raise ExpressionError("A segment needs a condition, such as income < 40000.")
    columns = product.feature_set.derive(supplied)
    if absent := sorted(expression.inputs - columns.keys()):
        raise ExpressionError(f"The segment reads {', '.join(absent)}, which these loans lack.")
    chosen: BoolArray = expression.evaluate(columns) == 1
    return chosen


def stress_portfolio(
    *,
    product: Product,
    model: RiskModel,
    effects: Effects,
    supplied: Columns,
    intervention: Intervention,
    segment: BoolArray | None = None,
) -> Stress | Refusal:
    """The change in default rate and expected loss if the segment (or everyone) were so changed.

    Every loan shares the same estimated effect, so its error does not average away: the interval
    is the delta method on the summed gradient. It takes the model's PDs as given, but for their
    error within each level of a yes or no, or a category.
    """
    if refusal := check_intervention(product, effects, intervention):
        return refusal
    for name in sorted(intervention.keys() - supplied.keys()):
        return Refusal(f"features.{name}", f"These loans have no {name}.")
    count = row_count(supplied)
    chosen = np.ones(count, dtype=bool) if segment is None else segment
    if not chosen.any():
        return Refusal("segment", "No loan is in the segment.")
    tally = _Tally(product, model, effects, intervention)
    for start in range(0, count, _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        tally.add(take_rows(supplied, block), chosen[block])
    return tally.result(count, int(chosen.sum()))


class _Tally:
    """Running sums. In each pair, the first entry is of PDs and the second of expected losses."""

    def __init__(
        self, product: Product, model: RiskModel, effects: Effects, intervention: Intervention
    ) -> None:
        self._product, self._model, self._effects = product, model, effects
        self._intervention = intervention
        self._everyone, self._before, self._after, self._rescored = np.zeros((4, 2))
        self._segment = np.zeros(2)
        self._gradient = np.zeros((2, len(effects.covariance)))
        self._verdicts = np.zeros((2, len(VERDICTS)), dtype=np.int64)
        self._refused: Counter[Refusal] = Counter()
        self._refused_loss: dict[Refusal, float] = {}
        self._unpriced = 0

    def add(self, supplied: Columns, chosen: BoolArray) -> None:
        product, effects = self._product, self._effects
        now = assess(product, self._model, supplied)
        severity = loss_given_default(product)
        exposed = now.amount * severity
        losses = np.nan_to_num(now.pd * exposed)
        self._everyone += now.pd.sum(), losses.sum()
        self._segment += now.pd[chosen].sum(), losses[chosen].sum()
        self._unpriced += int(np.isnan(exposed).sum())
        moves = move(product, effects, now.columns, self._targets(supplied, chosen))
        answered = chosen.copy()
        for refusal, rows in moves.refused:
            answered &= ~rows
            self._refused[refusal] += int(rows.sum())
            self._refused_loss[refusal] = self._refused_loss.get(refusal, 0) + losses[rows].sum()

        then = assess(product, self._model, take_rows(moves.columns, answered))
        projected = Projection.of(effects, moves, now.log_odds)
        priced = ~np.isnan(exposed[answered] + then.amount)
        at_risk = np.where(priced, then.amount * severity, 0)
        units = np.array([np.ones(len(at_risk)), at_risk])
        self._before += now.pd[answered].sum(), losses[answered][priced].sum()
        self._after += units @ projected.pd()[answered]
        self._rescored += units @ then.pd
        gradient = (units * projected.slope[answered]) @ projected.gradients[answered]
        self._gradient[:, : gradient.shape[1]] += gradient
        for counts, verdicts in zip(
            self._verdicts, (now.verdict[answered], then.verdict), strict=True
        ):
            counts += np.bincount(verdicts, minlength=len(VERDICTS))

    def _targets(
        self, supplied: Columns, chosen: BoolArray
    ) -> dict[str, tuple[BoolArray, NDArray[Any]]]:
        # An overflow is out of range like any other huge value, and is refused as one.
        with np.errstate(over="ignore"):
            return {
                name: (chosen, np.full_like(supplied[name], change.apply(supplied[name])))
                for name, change in self._intervention.items()
            }

    def result(self, count: int, segment_rows: int) -> Stress | Refusal:
        left_out = self._refused.total()
        if segment_rows - left_out < MIN_ANSWERED_SHARE * segment_rows:
            [(commonest, _)] = self._refused.most_common(1)
            return Refusal(
                commonest.field,
                f"{left_out:,} of the segment's {segment_rows:,} loans cannot be answered. Try a "
                f"smaller change or another segment. The commonest reason: {commonest.reason}",
            )
        priced = self._unpriced < count
        controls, assumption, warnings = shared_terms(self._effects, self._intervention)
        if left_out:
            warnings.append(
                f"{left_out:,} of the segment's {segment_rows:,} loans cannot be answered. The "
                "portfolio's figures take their PDs and losses to change in the same proportion as "
                "the others'."
            )
        if priced and self._unpriced:
            warnings.append(f"{self._unpriced:,} loans have no amount, and so no expected loss.")
        before, after = (dict(zip(VERDICTS, row, strict=True)) for row in self._verdicts.tolist())
        # The unanswered are often the riskiest, so leaving them unchanged would flatter the book.
        reach = np.divide(self._segment, self._before, out=np.ones(2), where=self._before > 0)
        return Stress(
            segment_rows=segment_rows,
            answered=self._totals(segment_rows - left_out, self._before, np.ones(2), priced),
            portfolio=self._totals(count, self._everyone, reach, priced),
            unanswered=[
                Unanswered(
                    why.field, why.reason, rows, float(self._refused_loss[why]) if priced else None
                )
                for why, rows in self._refused.most_common()
            ],
            decisions_before=before,
            decisions_after=after,
            adjusted_for=controls,
            assumption=assumption,
            warnings=warnings,
        )

    def _totals(self, rows: int, base: FloatArray, reach: FloatArray, priced: bool) -> Totals:
        """`reach` multiplies the answered loans' changes."""
        margins = self._effects.margins_of_error(self._gradient)
        changes = np.array([self._after - self._before, margins, self._rescored - self._before])
        sums = np.vstack([base, reach * changes])
        rate, loss = (
            Shift(before, before + change, change, (change - margin, change + margin), rescored)
            for before, change, margin, rescored in (sums / [rows, 1]).T.tolist()
        )
        return Totals(rows, rate, loss if priced else None)
