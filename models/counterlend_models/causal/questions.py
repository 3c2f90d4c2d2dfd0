"""Answer "what would this applicant's PD be if…", for a few applicants at a time.

This runs in the serving workers, so it imports no fitting code.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from counterlend_models.arrays import BoolArray, Columns
from counterlend_models.assessment import VERDICTS, Verdict, assess, loss_given_default
from counterlend_models.causal.changes import Change
from counterlend_models.causal.effects import Effects
from counterlend_models.causal.interventions import (
    Refusal,
    check_intervention,
    move,
    shared_terms,
)
from counterlend_models.causal.projection import Projection
from counterlend_models.product import Product
from counterlend_models.risk.model import RiskModel

_ESTIMATE_AND_LIMITS = np.array([[0.0], [-1.0], [1.0]])
_INTERVAL_COVERS = (
    "The change for such an applicant if this PD is right. It leaves out the error in one person's "
    "PD, so their own change often lies outside it."
)


@dataclass(frozen=True, slots=True)
class Sensitivity:
    """E-values: how strong a hidden confounder would have to be, as a risk ratio.

    It would need that strong a link both to the change and to default, beyond the controls.
    """

    to_erase_effect: float
    to_reach_interval: float  # to bring "no effect" inside the interval; 1 if it is there already


@dataclass(frozen=True, slots=True)
class LoanLevel:
    """The chance that this very loan would have defaulted, given what it did."""

    defaulted: bool
    counterfactual_pd: float
    interval: tuple[float, float]


@dataclass(frozen=True, slots=True)
class Answer:
    pd: float
    counterfactual_pd: float
    pd_change: float
    interval: tuple[float, float]  # 95%, of pd_change
    interval_covers: str
    rescored_pd_change: float
    decision: Verdict  # by the rules and the score; no holdout draw enters
    counterfactual_decision: Verdict  # from the re-scored PD, as the policy really would decide
    expected_loss_change: float | None
    expected_loss_interval: tuple[float, float] | None
    hidden_confounder: Sensitivity
    loan_level: LoanLevel | None
    adjusted_for: list[str]
    assumption: str
    warnings: list[str]


def answer_questions(
    *,
    product: Product,
    model: RiskModel,
    effects: Effects,
    supplied: Columns,
    interventions: Sequence[Mapping[str, Change]],
    outcomes: Sequence[bool | None],
) -> list[Answer | Refusal]:
    """One result per row of `supplied`, each with its own intervention and known outcome."""
    refusals = [check_intervention(product, effects, changes) for changes in interventions]
    targets = _targets(supplied, interventions, refusals)
    if not targets:
        return [refusal for refusal in refusals if refusal]
    now = assess(product, model, supplied)
    moves = move(product, effects, now.columns, targets)
    for cause, rows in moves.refused:
        for row in rows.nonzero()[0].tolist():
            refusals[row] = cause
    then = assess(product, model, moves.columns)

    projected = Projection.of(effects, moves, now.log_odds)
    changed = projected.pd(_ESTIMATE_AND_LIMITS * effects.margins_of_error(projected.gradients))
    figures = np.array([now.pd, *changed, then.pd, now.amount, then.amount]).T.tolist()
    warnings: dict[int, list[str]] = {}
    if (doubtful := model.unfamiliar(now.matrix)).any():
        for row, index in np.argwhere(doubtful).tolist():
            text = (
                f"Training showed the model few or no loans with this {model.encoder.names[index]}."
            )
            warnings.setdefault(row, []).append(text)
    for name, rows in moves.unusual.items():
        for row in rows.nonzero()[0].tolist():
            warnings.setdefault(row, []).append(f"This {name} is rare among similar applicants.")

    severity = loss_given_default(product)
    verdicts = zip(now.verdict.tolist(), then.verdict.tolist(), strict=True)
    questions = zip(refusals, interventions, outcomes, figures, verdicts, strict=True)
    results: list[Answer | Refusal] = []
    for row, (refusal, changes, outcome, numbers, (verdict, new_verdict)) in enumerate(questions):
        if refusal:
            results.append(refusal)
            continue
        pd, new_pd, low, high, rescored, amount, new_amount = numbers
        controls, assumption, notes = shared_terms(effects, changes)
        notes += warnings.get(row, ())
        if rescored < pd < low or high < pd < rescored:
            notes.append("Re-scoring moves the PD against the effect, and the decision follows it.")
        loss = pd * amount * severity
        priced = not math.isnan(loss + new_amount)
        results.append(
            Answer(
                pd=pd,
                counterfactual_pd=new_pd,
                pd_change=new_pd - pd,
                interval=(low - pd, high - pd),
                interval_covers=_INTERVAL_COVERS,
                rescored_pd_change=rescored - pd,
                decision=VERDICTS[verdict],
                counterfactual_decision=VERDICTS[new_verdict],
                expected_loss_change=new_pd * new_amount * severity - loss if priced else None,
                expected_loss_interval=(
                    (low * new_amount * severity - loss, high * new_amount * severity - loss)
                    if priced
                    else None
                ),
                hidden_confounder=sensitivity(pd, new_pd, low, high),
                loan_level=None if outcome is None else loan_level(outcome, pd, new_pd, low, high),
                adjusted_for=controls,
                assumption=assumption,
                warnings=notes,
            )
        )
    return results


def _targets(
    supplied: Columns,
    interventions: Sequence[Mapping[str, Change]],
    refusals: list[Refusal | None],
) -> dict[str, tuple[BoolArray, NDArray[Any]]]:
    targets: dict[str, tuple[BoolArray, NDArray[Any]]] = {}
    for row, changes in enumerate(interventions):
        for name, change in () if refusals[row] else changes.items():
            if name not in supplied:
                refusals[row] = Refusal(f"features.{name}", f"{name} was not supplied.")
                break
            if name not in targets:
                targets[name] = np.zeros(len(interventions), dtype=bool), supplied[name].copy()
            asked, values = targets[name]
            asked[row], values[row] = True, change.apply(values.item(row))
    return targets


def sensitivity(pd: float, new_pd: float, low: float, high: float) -> Sensitivity:
    """VanderWeele and Ding (2017), for the ratio of the two PDs."""
    return Sensitivity(_e_value(new_pd / pd), _e_value(min(max(pd, low), high) / pd))


def _e_value(ratio: float) -> float:
    ratio = max(ratio, 1 / ratio)
    return ratio + math.sqrt(ratio * (ratio - 1))


def loan_level(defaulted: bool, pd: float, new_pd: float, low: float, high: float) -> LoanLevel:
    """Abduction, action, prediction: a loan defaults when its own luck U falls below its PD."""
    estimate, lower, upper = (
        min(1.0, chance / pd) if defaulted else max(0.0, (chance - pd) / (1 - pd))
        for chance in (new_pd, low, high)
    )
    return LoanLevel(defaulted, estimate, (lower, upper))
