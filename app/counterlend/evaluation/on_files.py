"""Answer a question from a file."""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from counterlend.evaluation.columns import (
    cluster_codes,
    labels,
    periods,
    quantity,
    require_distinct_roles,
    traits,
)
from counterlend.evaluation.questions import Question
from counterlend.tapes.reader import read_tape
from counterlend.tapes.tape import Tape
from counterlend_models.evaluation.did import Method, estimate_did
from counterlend_models.evaluation.iv import estimate_iv
from counterlend_models.evaluation.rdd import estimate_rdd
from counterlend_models.evaluation.results import Evaluation, Names


def estimate_on_file(question: Question) -> Evaluation:
    tape = read_tape(
        Path(question.tape or ""), expect=question.columns, settings=question.tape_settings
    )
    require_distinct_roles(tape, question)
    source = question.instrument or question.officer or question.running
    names = Names(
        *(
            tape.find(name) if name else ""
            for name in (question.outcome, question.treatment, source)
        )
    )
    result = _estimate(tape, question, names)
    left_out = [f"Left out {count:,}: {cause}." for cause, count in tape.left_out.items()]
    return replace(result, notes=[*tape.notes, *left_out, *result.notes])


def _estimate(tape: Tape, question: Question, names: Names) -> Evaluation:
    common: dict[str, Any] = {
        "outcome": quantity(tape, names.outcome),
        "treatment": quantity(tape, names.treatment) if names.treatment else None,
        "names": names,
    }
    if question.design == "rdd":
        return estimate_rdd(
            running=tape.numbers(names.source),
            cutoff=question.cutoff or 0.0,
            bandwidth=question.bandwidth,
            ties=question.ties or "above",
            **common,
        )
    if question.design == "did":
        unit = labels(tape, question.unit or "")
        return estimate_did(
            unit=np.where(unit < 0, np.nan, unit),
            time=periods(tape, question.time or ""),
            method=cast(Method | None, question.method),
            controls={name: quantity(tape, name) for name in question.controls},
            **common,
        )
    common["controls"] = traits(tape, question.controls)
    common["clusters"] = (
        cluster_codes(tape.categories(question.cluster)) if question.cluster else None
    )
    if question.design == "iv":
        return estimate_iv(
            instrument=quantity(tape, names.source) if question.instrument else None,
            officer=labels(tape, names.source) if question.officer else None,
            balance=traits(tape, question.balance),
            placebos={name: quantity(tape, name) for name in question.placebo},
            **common,
        )
    return ask_dml(question, by=traits(tape, question.by), **common)


def ask_dml(question: Question, **data: Any) -> Evaluation:
    # XGBoost takes a second to import, which the other designs need not wait for.
    from counterlend_models.evaluation.dml import estimate_dml
    from counterlend_models.evaluation.nuisance import Learning

    return estimate_dml(
        method="aipw" if question.method == "aipw" else "linear",
        effect_learner=question.learner,
        learning=Learning(question.folds, question.trees, question.depth, question.seed),
        **data,
    )
