"""Double machine learning over a folder of Parquet files.

Controls stay where their part was read. Learners are fitted one fold to a task, and only a few
numbers for each row come back. Folds depend on row numbers alone, so any cluster gives one answer.
"""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl
from numpy.typing import NDArray

from counterlend.errors import InvalidInputError
from counterlend.evaluation.cluster import parquet_parts, require_parts, runner_at
from counterlend.evaluation.columns import cluster_codes, quantity, require_distinct_roles, traits
from counterlend.evaluation.questions import Question
from counterlend.tapes.reader import read_tape
from counterlend_models.arrays import BoolArray, Columns, IntArray, is_missing, take_rows
from counterlend_models.encoding import Encoder
from counterlend_models.evaluation.dml import require_controls, require_held, require_sample
from counterlend_models.evaluation.dml_effect import CrossFit, Method, conclude
from counterlend_models.evaluation.inference import complete, number_clusters
from counterlend_models.evaluation.nuisance import Block, Learner, Learning, predict_unseen
from counterlend_models.evaluation.results import Evaluation, Names
from counterlend_models.evaluation.segments import segment_codes

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True, slots=True)
class _Survey:
    outcome: NDArray[Any]
    treatment: NDArray[Any]
    clusters: NDArray[Any] | None
    by: Columns
    # For each control that has any value: the count of each level, or None for a number.
    levels: dict[str, Counter[str] | None]


@dataclass(frozen=True, slots=True)
class _Part:
    controls: Columns
    survey: _Survey


def is_partitioned(question: Question) -> bool:
    path = Path(question.tape or "")
    return question.design == "dml" and path.is_dir() and bool(parquet_parts(path))


def estimate_on_partitions(question: Question, scheduler: str | None = None) -> Evaluation:
    root = Path(question.tape or "").resolve()
    paths, notes = require_parts(root), list[str]()
    names = Names(question.outcome or "", question.treatment or "")
    learning = Learning(question.folds, question.trees, question.depth, question.seed)
    method: Method = "aipw" if question.method == "aipw" else "linear"
    with runner_at(scheduler) as run:
        parts = [run.submit(_read, root, path, question) for path in paths]
        surveys: list[_Survey] = run.gather([run.submit(getattr, part, "survey") for part in parts])
        outcome = np.concatenate([survey.outcome for survey in surveys])
        treatment = np.concatenate([survey.treatment for survey in surveys])
        kept = complete({names.outcome: outcome, names.treatment: treatment}, notes)
        binary = require_sample(outcome[kept], treatment[kept], method, names)
        numbers, clusters = kept.cumsum() - 1, None
        trains = learning.trains_on(numbers, int(kept.sum()))
        if question.cluster:
            labels = np.concatenate([survey.clusters for survey in surveys])
            clusters = number_clusters(cluster_codes(labels)[kept])[0]
            numbers[kept] = np.asarray(clusters)
        encoder, ends = (
            _encoder(question.controls, surveys),
            np.cumsum([len(s.outcome) for s in surveys])[:-1],
        )
        blocks, samples = [], []
        for part, own, fold, trained in zip(
            parts,
            *(np.split(each, ends) for each in (kept, learning.assign(numbers), trains)),
            strict=True,
        ):
            blocks.append(run.submit(_encode, part, encoder, own, fold.astype(np.int8)))
            samples.append(run.submit(Block.take, blocks[-1], trained[own]))
        unlearned = {
            name: _joined(name, run.gather([run.submit(_control, part, name) for part in parts]))
            for name, learned in encoder.levels.items()
            if any(set(survey.levels.get(name) or ()) - {None, *learned} for survey in surveys)
        }
        del parts
        training = run.submit(Block.join, samples)
        learners = {
            fold: run.submit(Learner.fit, training, fold, encoder.feature_types, learning, binary)
            for fold in range(learning.folds)
        }
        predictions = run.gather([run.submit(predict_unseen, block, learners) for block in blocks])
    segments = {
        name: segment_codes(_joined(name, [s.by[name] for s in surveys])[kept])
        for name in question.by
    }
    notes.append(f"Read from {len(paths):,} parts, on which no effect learner is run.")
    fitted = CrossFit(outcome[kept], treatment[kept], np.hstack(predictions), clusters)
    for name, column in unlearned.items():
        notes += require_held(fitted, name, column[kept], encoder.levels[name], names)
    return conclude(fitted, encoder.names, method, segments, names, notes)


def _read(root: Path, path: Path, question: Question) -> _Part:
    """Folders named `column=value` supply that column."""
    tape = read_tape(path, settings=question.tape_settings)
    keys = dict(
        unquote(name).split("=", 1) for name in path.relative_to(root).parts[:-1] if "=" in name
    )
    tape = tape.with_columns(
        {
            name: pl.repeat(
                None if value == _HIVE_NULL else value, len(tape), dtype=pl.String, eager=True
            )
            for name, value in keys.items()
            if name not in tape
        }
    )
    require_distinct_roles(tape, question)

    def as_asked(names: list[str]) -> Columns:
        found = traits(tape, names)
        return {name: found[tape.find(name)] for name in names}

    outcome, treatment = (
        quantity(tape, name or "") for name in (question.outcome, question.treatment)
    )
    controls, usable = require_controls(as_asked(question.controls)), ~np.isnan(outcome + treatment)
    levels = {
        name: Counter(column[usable].tolist()) if column.dtype == object else None
        for name, column in controls.items()
        if not is_missing(column).all()
    }
    clusters = tape.categories(question.cluster) if question.cluster else None
    return _Part(controls, _Survey(outcome, treatment, clusters, as_asked(question.by), levels))


def _encoder(names: list[str], surveys: list[_Survey]) -> Encoder:
    columns = {}
    for name in names:
        found = [survey.levels[name] for survey in surveys if name in survey.levels]
        tallies = [tally for tally in found if tally is not None]
        if 0 < len(tallies) < len(found):
            raise _mixed(name)
        total = sum(tallies, Counter[str]())
        columns[name] = (
            np.array(list(total), dtype=object).repeat(list(total.values()))
            if total
            else np.empty(0)
        )
    return Encoder.fit(columns, list(columns))


def _encode(part: _Part, encoder: Encoder, kept: BoolArray, fold: IntArray) -> Block:
    matrix = encoder.encode(take_rows(part.controls, kept))
    return Block(matrix, part.survey.outcome[kept], part.survey.treatment[kept], fold[kept])


def _control(part: _Part, name: str) -> NDArray[Any]:
    return part.controls[name]


def _joined(name: str, pieces: list[NDArray[Any]]) -> NDArray[Any]:
    if all(piece.dtype != object for piece in pieces):
        return np.concatenate(pieces)
    if any(piece.dtype != object and not is_missing(piece).all() for piece in pieces):
        raise _mixed(name)
    return np.concatenate(
        [piece if piece.dtype == object else np.full(len(piece), None) for piece in pieces]
    )


def _mixed(name: str) -> InvalidInputError:
    return InvalidInputError(f"{name!r} holds numbers in some parts and text in others.")
