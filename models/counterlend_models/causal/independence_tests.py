"""Test on a tape the conditional independences that a graph implies.

The test is the generalised covariance measure of Shah and Peters (2020): predict each of the two
features from the conditioning set, and see whether the errors move together.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from counterlend_models.arrays import BoolArray, Columns, FloatArray, is_missing, take_rows
from counterlend_models.causal.continuation import Target
from counterlend_models.causal.estimator import MIN_UNEXPLAINED, as_targets
from counterlend_models.causal.graph import CausalGraph
from counterlend_models.causal.independence import Independence
from counterlend_models.causal.learners import Controls, assign_folds, cross_fit
from counterlend_models.causal.overlap import measurable_rows
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.evaluation.inference import two_sided

LEVEL = 0.05  # for all the tests together
# On a large tape a learner's own small errors would pass for a dependence below this.
MATERIAL_CORRELATION = 0.03
_MAX_ROWS = 30_000
_MIN_ROWS = 200


def check_independences(
    claims: list[Independence],
    *,
    graph: CausalGraph,
    columns: Columns,
    defaulted: BoolArray,
    progress: Callable[[str], None] = lambda _: None,
) -> list[Independence]:
    """A claim is contradicted by a dependence that is both significant and material."""
    table = {**columns, graph.outcome: defaulted.astype(np.float64)}
    results = []
    for number, claim in enumerate(claims, 1):
        progress(f"Testing independence {number} of {len(claims)}")
        try:
            results.append(_measure(claim, graph, table))
        except NotIdentifiedError as error:
            results.append(replace(claim, untested=str(error)))
    tested = sorted(
        (result.p_value, index)
        for index, result in enumerate(results)
        if result.p_value is not None
    )
    corrected = 0.0
    for rank, (p_value, index) in enumerate(tested):
        corrected = min(1.0, max(corrected, p_value * (len(tested) - rank)))
        material = abs(results[index].correlation or 0) >= MATERIAL_CORRELATION
        results[index] = replace(
            results[index], p_value=corrected, contradicted=corrected < LEVEL and material
        )
    return results


def _measure(claim: Independence, graph: CausalGraph, table: Columns) -> Independence:
    pair, rng = (claim.left, claim.right), np.random.default_rng(0)
    # Where a separating feature is missing, it separates nothing.
    used = ~is_missing(table[graph.outcome])
    for name in graph.named.intersection(claim.given):
        used &= ~is_missing(table[name])
    for name in pair:
        used &= ~is_missing(table[name])
    used[rng.permutation(np.flatnonzero(used))[_MAX_ROWS:]] = False
    if used.sum() < _MIN_ROWS:
        raise NotIdentifiedError(f"Fewer than {_MIN_ROWS} loans record all of these features.")
    for name in pair * 2:  # dropping one's rare values can make more of the other's rare
        used = measurable_rows(name, table[name], used)
    columns = take_rows({name: table[name] for name in (*pair, *claim.given)}, used)
    count = int(used.sum())
    left, right = (as_targets(columns[name], np.ones(count))[1] for name in pair)
    guides = np.column_stack([target.values for target in left + right])
    controls = Controls.of(columns, claim.given, guides)
    guesses = cross_fit(controls, left + right, assign_folds(guides[:, -1], rng))
    lefts = _errors(claim.left, left, guesses[: len(left)])
    rights = _errors(claim.right, right, guesses[len(left) :])

    sums = lefts @ rights.T
    z = sums / np.sqrt(lefts**2 @ (rights**2).T - sums**2 / count)
    strongest = np.abs(z).argmax()
    sizes = np.outer(np.linalg.norm(lefts, axis=1), np.linalg.norm(rights, axis=1))
    return replace(
        claim,
        rows=count,
        correlation=float((sums / sizes).flat[strongest]),
        p_value=min(1.0, z.size * two_sided(z.flat[strongest])),
    )


def _errors(name: str, targets: list[Target], guesses: list[FloatArray]) -> FloatArray:
    errors = [
        target.values - target.expected(guess)
        for target, guess in zip(targets, guesses, strict=True)
        if target.unexplained(guess) >= MIN_UNEXPLAINED
    ]
    if not errors:
        raise NotIdentifiedError(f"The features held fixed all but fix {name}.")
    return np.array(errors)
