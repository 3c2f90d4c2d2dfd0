"""Carry changes through the fitted effects. Questions, stress tests and the grid all use this."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from counterlend_models.arrays import BoolArray, Columns, FloatArray, is_missing, row_count
from counterlend_models.causal.changes import Intervention
from counterlend_models.causal.effects import Effect, Effects
from counterlend_models.causal.terms import differences
from counterlend_models.documents import did_you_mean
from counterlend_models.product import Product


@dataclass(frozen=True, slots=True)
class Refusal:
    """`field` is the place in the request, such as `intervention.income`."""

    field: str
    reason: str


@dataclass(frozen=True, slots=True)
class Moves:
    """What changes do to applicants. The entries of refused rows mean nothing."""

    columns: Columns  # as changed; formulas may be stale
    gradients: FloatArray  # applicants by coefficients: times θ, the move in log-odds
    starts: FloatArray  # applicants by offsets: 1 at each level that is being left
    refused: list[tuple[Refusal, BoolArray]]  # a row is under one refusal at most
    unusual: dict[str, BoolArray]  # whose present value is rare among similar applicants


def check_intervention(
    product: Product, effects: Effects, intervention: Intervention
) -> Refusal | None:
    """The reason, if there is one, why this can be answered for no applicant."""
    if not intervention:
        return Refusal("intervention", "Name at least one feature to change.")
    for name, change in intervention.items():
        if name not in effects.fitted:
            return _without_effect(product, effects, name)
        if misfit := change.misfit(product.feature_set.kinds[name]):
            return Refusal(f"intervention.{name}", f"{name} {misfit}")
        for other in effects.fitted[name].downstream:
            if other in intervention and other in effects.fitted:
                return Refusal(
                    f"intervention.{other}",
                    f"In the graph {name} affects {other}, so its effect already includes a change "
                    f"in {other}. Ask about them one at a time.",
                )
    return None


def _without_effect(product: Product, effects: Effects, name: str) -> Refusal:
    if name in effects.refused:
        return Refusal(f"intervention.{name}", effects.refused[name])
    choice = f"The treatments are {', '.join(effects.fitted)}." if effects.fitted else ""
    if name in product.features:
        advice = "Add it to counterfactual.treatments and train again."
        return Refusal(
            f"intervention.{name}", f"No effect of {name} was fitted. {advice} {choice}".strip()
        )
    hint = did_you_mean(name, product.features)
    return Refusal("intervention", f"A name in it is not a feature.{hint} {choice}".strip())


def shared_terms(effects: Effects, intervention: Intervention) -> tuple[list[str], str, list[str]]:
    """The controls, assumption and warnings that hold for every applicant."""
    chosen = [effects.fitted[name] for name in sorted(intervention)]
    if len(chosen) == 1:
        return list(chosen[0].controls), chosen[0].assumption, list(chosen[0].warnings)
    controls = dict.fromkeys(name for effect in chosen for name in effect.controls)
    joined = " ".join(effect.assumption for effect in chosen)
    return (
        [name for name in controls if name not in intervention],
        f"{joined} The changes are made in turn, and their effects on the log-odds are added.",
        list(dict.fromkeys(warning for effect in chosen for warning in effect.warnings)),
    )


def move(
    product: Product,
    effects: Effects,
    columns: Columns,
    targets: Mapping[str, tuple[BoolArray, NDArray[Any]]],
) -> Moves:
    """Move each treatment to its new values, in the rows that its mask picks.

    `columns` holds the formulas' values. Changes are made in turn, so that each meets the applicant
    as the ones before left them: two that are each ordinary may still be refused together.
    """
    count = row_count(columns)
    columns = dict(columns)
    gradients = np.zeros((count, len(effects.theta)))
    starts = np.zeros((count, len(effects.starts)))
    refused: list[tuple[Refusal, BoolArray]] = []
    unusual = {}
    standing, moved = np.ones(count, dtype=bool), None
    for name in sorted(targets):
        effect, (asked, after) = effects.fitted[name], targets[name]
        asked = asked & standing
        if moved is not None and (asked & moved).any():
            columns = product.feature_set.derive(columns)
        before, support = columns[name], effect.support
        usual, allowed = support.among_peers(columns, before, after)
        answered = asked & allowed & support.holds(before) & support.holds(after)
        if (failed := asked ^ answered).any():
            refused += _explain(name, effect, before, after, failed)
            standing &= ~failed
        # Other rows take a value at which every curve is finite, and so do not move.
        rest: Any = None if support.levels else support.low
        ends = np.where(answered, before, rest), np.where(answered, after, rest)
        gradients[:, effects.places[name]] = differences(effect.terms, columns, *ends)
        for index, (treatment, level) in enumerate(effects.starts):
            if treatment == name:
                starts[:, index] = answered & (before == level) & (after != level)
        columns[name] = np.where(answered, after, before)
        unusual[name] = answered & ~usual
        moved = answered if moved is None else moved | answered
    return Moves(columns, gradients, starts, refused, unusual)


def _explain(
    name: str, effect: Effect, before: NDArray[Any], after: NDArray[Any], failed: BoolArray
) -> list[tuple[Refusal, BoolArray]]:
    measured = f"outside what its effect was measured over: {effect.support.description}."
    causes = (
        (
            is_missing(before),
            "features",
            f"{name} is missing for this applicant, and a treatment is never filled in.",
        ),
        (~effect.support.holds(before), "features", f"This applicant's {name} is {measured}"),
        (~effect.support.holds(after), "intervention", f"The new {name} is {measured}"),
        (
            failed,
            "intervention",
            f"Applicants like this one almost never have the new {name}, so the tape cannot say "
            "what it would do.",
        ),
    )
    found = []
    for rows, place, reason in causes:
        if (these := rows & failed).any():
            found.append((Refusal(f"{place}.{name}", reason), these))
            failed = failed & ~rows
    return found
