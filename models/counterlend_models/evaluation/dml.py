"""Double machine learning (Chernozhukov and others 2018): compare cases with alike controls."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from counterlend_models.arrays import (
    LARGEST,
    Columns,
    FloatArray,
    IntArray,
    level_codes,
    rarer_count,
    take_rows,
)
from counterlend_models.encoding import Encoder
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.evaluation.dml_effect import CrossFit, Method, check_overlap, conclude
from counterlend_models.evaluation.inference import (
    complete,
    differs_by_level,
    number_clusters,
    require_variation,
)
from counterlend_models.evaluation.nuisance import Block, Learner, Learning, predict_unseen
from counterlend_models.evaluation.results import (
    UNNAMED,
    Evaluation,
    Names,
    is_binary,
)
from counterlend_models.evaluation.segments import (
    LEARNER_NAMES,
    EffectLearner,
    ranked_quarters,
    segment_codes,
)

MIN_ROWS = 200
MIN_PER_ARM = 30
_MAX_UNLEARNED_SHARE = 0.1
_USUAL = Learning()


def estimate_dml(
    *,
    outcome: FloatArray,
    treatment: FloatArray,
    controls: Columns,
    method: Method = "linear",
    by: Columns | None = None,
    effect_learner: EffectLearner | None = "forest",
    clusters: IntArray | None = None,
    propensity: FloatArray | None = None,
    learning: Learning = _USUAL,
    names: Names = UNNAMED,
) -> Evaluation:
    """The effect of a treatment, assuming that the controls hold every common cause.

    `linear` relates the residuals of the outcome and the treatment. `aipw` takes a treatment of 0
    or 1, and averages over all rows that have counterparts. Controls are numbers or text, and may
    have gaps. Effects are broken down `by` these columns, and by what `effect_learner` predicts.
    `propensity` is each row's chance of treatment, strictly between 0 and 1, where the design
    fixed it. No row is then left out for want of counterparts.
    """
    notes: list[str] = []
    kept = complete({names.outcome: outcome, names.treatment: treatment}, notes)
    used = slice(None) if kept.all() else kept
    outcome, treatment, controls = outcome[used], treatment[used], take_rows(controls, used)
    binary = require_sample(outcome, treatment, method, names)
    if effect_learner not in (None, "forest") and not binary[1]:
        raise NotIdentifiedError("Meta-learners need a treatment of 0 or 1. Use the forest.")
    codes = number_clusters(None if clusters is None else clusters[used])[0]
    numbers = np.arange(len(outcome))
    encoder = Encoder.fit(require_controls(controls), list(controls))
    fold = learning.assign(numbers if codes is None else codes)
    block = Block(encoder.encode(controls), outcome, treatment, fold)
    trains = learning.trains_on(numbers, len(numbers))
    training = block if trains.all() else block.take(trains)
    learners = {
        fold: Learner.fit(training, fold, encoder.feature_types, learning, binary)
        for fold in range(learning.folds)
    }
    fitted = CrossFit(
        outcome, treatment, predict_unseen(block, learners), codes, propensity is not None
    )
    if propensity is not None:
        fitted.predictions[1] = propensity[used]
    for name, levels in encoder.levels.items():
        notes += require_held(fitted, name, controls[name], levels, names)
    segments = {name: segment_codes(column[used]) for name, column in (by or {}).items()}
    if effect_learner:
        residuals = fitted.predictions[:2] * (effect_learner == "forest")
        check_overlap(fitted, names)
        segments[f"the {LEARNER_NAMES[effect_learner]}'s ranking"] = ranked_quarters(
            effect_learner,
            block.matrix,
            outcome=outcome - residuals[0],
            treatment=treatment - residuals[1],
            teaches=fold < learning.folds // 2,
            seed=learning.seed,
        )
    return conclude(fitted, list(controls), method, segments, names, notes)


def require_sample(
    outcome: FloatArray, treatment: FloatArray, method: Method, names: Names
) -> tuple[bool, bool]:
    """Returns whether the outcome and the treatment are 0 or 1."""
    if len(outcome) < MIN_ROWS:
        raise NotIdentifiedError(
            f"There are {len(outcome)} usable rows, and {MIN_ROWS} are needed."
        )
    for name, values in (names.outcome, outcome), (names.treatment, treatment):
        require_variation(values, name)
        if is_binary(values) and rarer_count(values) < MIN_PER_ARM:
            raise NotIdentifiedError(f"Each value of {name} needs at least {MIN_PER_ARM} rows.")
    if method == "aipw" and not is_binary(treatment):
        raise NotIdentifiedError(f"The method aipw needs {names.treatment} to be 0 or 1.")
    return is_binary(outcome), is_binary(treatment)


def require_controls(controls: Columns) -> Columns:
    if not controls:
        raise NotIdentifiedError("Name at least one control.")
    for name, column in controls.items():
        if column.dtype != object and (np.abs(column) > LARGEST).any():
            raise NotIdentifiedError(f"{name} holds a number that is too large for a model.")
    return controls


def require_held(
    fitted: CrossFit, name: str, column: NDArray[Any], learned: list[str], names: Names
) -> list[str]:
    """Refuse a text control whose levels matter and are too rare to learn. Returns any note."""
    codes, levels = level_codes(column)
    # The last entry is for a missing value, which is learned.
    rare = np.append(~np.isin(levels, learned), False)[codes]
    if fitted.is_logged or rare.mean() <= _MAX_UNLEARNED_SHARE:
        return []
    cause = f"{name} is not held fixed for the {rare.mean():.0%} of rows whose level is too rare"
    if differs_by_level((fitted.treatment - fitted.predictions[1])[rare], codes[rare]):
        raise NotIdentifiedError(
            f"{cause} to learn, and those levels differ in {names.treatment}. Give it as a "
            "number, or in wider groups."
        )
    return [f"{cause} to learn. There is no sign that those levels differ in {names.treatment}."]
