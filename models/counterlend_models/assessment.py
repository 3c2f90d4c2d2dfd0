"""What a product's policy makes of applicants, before any holdout draw.

Serving, scoring, replay and backtests all decide through this one module.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypedDict

import numpy as np

from counterlend_models.arrays import (
    BoolArray,
    Columns,
    FloatArray,
    IntArray,
    Matrix,
    expit,
    is_missing,
    row_count,
)
from counterlend_models.features import FeatureSet
from counterlend_models.product import Policy, Product
from counterlend_models.risk.model import RiskModel
from counterlend_models.risk.scorecard import POINTS_PER_LOG_ODDS, SCORE_AT_EVEN_ODDS

type Verdict = Literal["approve", "refer", "decline"]
# In order of strictness, so that the strictest of several results is their maximum.
APPROVE, REFER, DECLINE = range(3)
VERDICTS: tuple[Verdict, ...] = ("approve", "refer", "decline")

MAX_REASONS = 4


class Reason(TypedDict):
    code: str
    text: str


class Ruling(NamedTuple):
    rule_results: FloatArray
    by_rules: IntArray
    verdict: IntArray


@dataclass(frozen=True, slots=True)
class Assessments:
    """One entry per applicant. Verdicts are APPROVE, REFER or DECLINE."""

    columns: Columns  # with the formulas' values
    matrix: Matrix
    log_odds: FloatArray
    pd: FloatArray
    amount: FloatArray  # NaN where unknown, as is the expected loss
    expected_loss: FloatArray
    rule_results: FloatArray  # rules by applicants: 1 fired, 0 passed, NaN could not be checked
    undefined: dict[str, BoolArray]  # by formula, the applicants whom it refers
    by_rules: IntArray
    verdict: IntArray

    @property
    def ruled(self) -> BoolArray:
        """Who met a hard rule, or could not be checked against one."""
        ruled: BoolArray = self.by_rules != APPROVE
        return ruled

    @property
    def score(self) -> IntArray:
        """600 at odds of 50 to 1 against default, and 20 points more for twice the odds."""
        return np.rint(SCORE_AT_EVEN_ODDS - POINTS_PER_LOG_ODDS * self.log_odds).astype(np.int64)


def assess(product: Product, model: RiskModel, supplied: Columns) -> Assessments:
    """Apply the rules and the score.

    A rule is skipped when a column that it reads is absent altogether, as on a tape that never
    held it. The API supplies every column.
    """
    columns = product.feature_set.derive(supplied)
    matrix = model.encoder.encode(columns)
    log_odds = model.log_odds(matrix)
    pd = expit(log_odds)
    amount = amounts(product, columns)
    undefined = undefined_formulas(product.feature_set, model.never_missing, columns)
    results, by_rules, verdict = give_ruling(product, columns, pd, undefined)
    return Assessments(
        columns=columns,
        matrix=matrix,
        log_odds=log_odds,
        pd=pd,
        amount=amount,
        expected_loss=pd * amount * loss_given_default(product),
        rule_results=results,
        undefined=undefined,
        by_rules=by_rules,
        verdict=verdict,
    )


def give_ruling(
    product: Product, columns: Columns, pd: FloatArray, undefined: Mapping[str, BoolArray]
) -> Ruling:
    """The strictest of the rules, the referral of `undefined_formulas`, and the cut-offs."""
    results, by_rules = apply_rules(product, columns)
    for rows in undefined.values():
        by_rules[rows & (by_rules == APPROVE)] = REFER
    return Ruling(results, by_rules, np.maximum(by_rules, apply_cutoffs(product.policy, pd)))


def undefined_formulas(
    features: FeatureSet, never_missing: Iterable[str], columns: Columns
) -> dict[str, BoolArray]:
    """Formulas with no value though every input has one, where training met no such case.

    The model would score a payment over an income of 0 like an average applicant's.
    """
    found = {}
    for name in features.formulas.keys() & never_missing if features.formulas else ():
        if np.count_nonzero(rows := np.isnan(columns[name])):
            for given in features.with_inputs([name]) & features.supplied.keys():
                rows &= ~is_missing(columns[given])
            found[name] = rows
    return found


def amounts(product: Product, columns: Columns) -> FloatArray:
    amount = product.economics.amount
    if isinstance(amount, str) and amount in columns:
        return columns[amount]
    return np.full(row_count(columns), amount if isinstance(amount, float) else np.nan)


def loss_given_default(product: Product) -> float:
    """NaN for a model of underwriters' rejections, from which no loss follows."""
    is_rejection = product.outcome.purpose == "underwriter"
    return math.nan if is_rejection else product.economics.loss_given_default


def apply_cutoffs(policy: Policy, pd: FloatArray) -> IntArray:
    return np.array([policy.approve_below, policy.decline_from]).searchsorted(pd, side="right")


def apply_rules(product: Product, columns: Columns) -> tuple[FloatArray, IntArray]:
    """Each rule's result for each applicant, and the strictest verdict among them."""
    results = np.zeros((len(product.conditions), row_count(columns)))
    verdict = np.zeros(results.shape[1], dtype=np.int64)
    for result, rule, when in zip(results, product.policy.rules, product.conditions, strict=True):
        if when.inputs <= columns.keys():
            result[:] = when.evaluate(columns)
            # A rule that nobody meets is the usual case for a small group.
            if np.count_nonzero(result):
                np.maximum(verdict, result != 0, out=verdict)
                if rule.action == "decline":
                    verdict[result == 1] = DECLINE
    return results, verdict


def give_reasons(
    product: Product, model: RiskModel, assessed: Assessments, rows: list[int]
) -> list[list[Reason]]:
    """The principal reasons for each of `rows`, which the policy refers or declines."""
    if not rows:
        return []
    ruled = (assessed.by_rules == assessed.verdict).tolist()
    scored = [row for row in rows if not ruled[row]]
    from_score = iter(_feature_reasons(product, model, assessed.matrix[scored]) if scored else [])
    return [
        _rule_reasons(product, assessed, row) if ruled[row] else next(from_score) for row in rows
    ]


def _feature_reasons(product: Product, model: RiskModel, matrix: Matrix) -> list[list[Reason]]:
    shares = model.forest.contributions(matrix)
    shares += model.never_a_reason
    ranked = (-shares).argsort(axis=1, kind="stable")[:, :MAX_REASONS]
    # Under a strict cut-off no feature need raise the PD; the least favourable is then given.
    raising = np.maximum((shares > 0).sum(axis=1), 1)
    names, features = model.encoder.names, product.features

    def reason(name: str, value: float) -> Reason:
        text = features[name].reason or name
        # A value's absence can raise the PD, and a notice must not imply that it was seen.
        return {"code": name, "text": f"{text} (not provided)" if math.isnan(value) else text}

    return [
        [reason(names[index], values[index]) for index in order[:given]]
        for values, order, given in zip(matrix, ranked.tolist(), raising.tolist(), strict=True)
    ]


def _rule_reasons(product: Product, assessed: Assessments, row: int) -> list[Reason]:
    verdict = VERDICTS[assessed.verdict[row]]
    reasons: list[Reason] = []
    results = assessed.rule_results[:, row].tolist()
    for result, rule, when in zip(results, product.policy.rules, product.conditions, strict=True):
        if result == 1 and rule.action == verdict:
            reasons.append({"code": rule.name, "text": rule.reason})
        elif math.isnan(result) and verdict == "refer":
            # The rule's own reason would state as fact something that nobody knows.
            inputs = product.feature_set.with_inputs(when.inputs) & {*product.feature_set.supplied}
            absent = [name for name in inputs if is_missing(assessed.columns[name][[row]])[0]]
            lacking = ", ".join(sorted(absent or inputs))
            reasons.append({"code": rule.name, "text": f"Missing or unusable: {lacking}"})
    for name, rows in sorted(assessed.undefined.items()):
        if rows[row] and verdict == "refer":
            reasons.append(
                {"code": name, "text": f"Cannot be worked out from what was sent: {name}"}
            )
    return reasons


def give_warnings(model: RiskModel, assessed: Assessments) -> dict[int, list[str]]:
    """By row, the values that training showed the model little or nothing of."""
    warnings: dict[int, list[str]] = {}
    matrix, encoder = assessed.matrix, model.encoder
    doubtful = model.unfamiliar(matrix)
    for row, index in np.argwhere(doubtful).tolist() if np.count_nonzero(doubtful) else []:
        name = encoder.names[index]
        if np.isnan(matrix[row, index]):
            warning = f"{name} is missing, which it never was in training."
        elif name in encoder.levels:
            warning = (
                f"{name}: {assessed.columns[name][row]!r} was rare or unseen in training, "
                "and is scored as the pooled rare level."
            )
        else:
            warning = f"{name} is far outside its values in training. Check its sign and unit."
        warnings.setdefault(row, []).append(warning)
    return warnings
