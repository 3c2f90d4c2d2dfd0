"""Write the retraining rows to a file, for analysts."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
import sqlalchemy as sa
from numpy.typing import NDArray

from counterlend.database.actions import Actor
from counterlend.database.connection import Database
from counterlend.database.decision_tables import decisions
from counterlend.outcomes.log import Loaded, load_log
from counterlend.outcomes.period import READ_SECONDS, Period
from counterlend.outcomes.stored_features import parse_features, stored_texts
from counterlend.tapes.writing import check_output, table_writer
from counterlend_models.arrays import Columns, FloatArray, IntArray
from counterlend_models.assessment import VERDICTS
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.features import FeatureSet
from counterlend_models.holdout.draw_check import check_draws
from counterlend_models.holdout.labels import BAD, GOOD, STATUSES
from counterlend_models.holdout.log import DecisionLog
from counterlend_models.holdout.report import log_warnings
from counterlend_models.holdout.retraining import training_rows

_CELLS_AT_ONCE = 1_000_000
_GROUPS = "groups."


@dataclass(frozen=True, slots=True)
class Exported:
    file: str
    as_of: date
    rows: int
    left_out: int  # loans that were erased, or lack a feature that the model requires
    warnings: list[str]


def export(
    database: Database,
    actor: Actor,
    name: str,
    out: Path,
    *,
    as_of: date | None = None,
    everyone: bool = False,
) -> Exported:
    """`everyone` adds the applications that retraining leaves out, each with a weight of 0."""
    check_output(out)
    row, written, left_out = decisions.c, 0, 0
    with table_writer(out, for_excel=True) as write:
        with database.read(READ_SECONDS) as connection:
            period = Period.of(connection, actor.clock, name, as_of)
            extra: list[sa.Column[Any]] = [row.model_version, row.groups]
            loaded = load_log(connection, period, extra=extra, as_drawn=["model_version"])
            log, features = loaded.log, period.product.feature_set
            weight = _weights(log, required=not everyone)
            table, is_loan = _without_texts(loaded, weight), log.sampled & log.labels.known
            rows = np.flatnonzero(is_loan | everyone)
            cells = len(rows) * (table.width + len(features.kinds))
            for part in np.array_split(rows, 1 + cells // _CELLS_AT_ONCE):
                applications = loaded.frame["application_key", "sequence"][part]
                texts = stored_texts(
                    connection, applications, [row.id, row.application_id, row.features]
                )
                supplied, usable = parse_features(texts["features"], features)
                block = table[part].with_columns(weight=weight[part] * usable)
                block = _with_texts(block, texts, features.derive(supplied), features)
                write(block := block if everyone else block.filter(pl.col("weight") > 0))
                written += len(block)
                left_out += int((is_loan[part] & ~usable).sum())
        # Before the file appears, so that there is none without a record.
        with database.write() as connection:
            actor.record(connection, "exported", name, rows=written, as_of=str(period.as_of))
    return Exported(str(out), period.as_of, written, left_out, log_warnings(log, check_draws(log)))


def _weights(log: DecisionLog, *, required: bool) -> FloatArray:
    weights = np.zeros(len(log))
    try:
        chosen = training_rows(log)
        weights[chosen.rows] = chosen.weights
    except NotIdentifiedError:
        if required:
            raise
    return weights


def _without_texts(loaded: Loaded, weight: FloatArray) -> pl.DataFrame:
    """What the log holds of every application, with words kept as their codes."""
    log, status = loaded.log, loaded.log.labels.status
    own = {
        **{name: loaded.frame[name] for name in ("decided_on", "model_version", "pd")},
        "policy_decision": _words(VERDICTS, log.verdict),
        "holdout": log.overridden,
        "approval_probability": log.approval_probability,
        "approved": log.approved,
        "manual": log.manual,
        "amount_lent": pl.Series(log.lent).fill_nan(None),
        "status": _words(STATUSES, status),
        "matured": log.labels.matured,
        "defaulted": pl.Series(status).replace_strict({BAD: 1, GOOD: 0}, default=None),
        "weight": weight,
    }
    groups = {_GROUPS + name: _words(one.levels, one.codes) for name, one in log.groups.items()}
    return pl.DataFrame(own | groups)


def _words(words: Sequence[str], codes: IntArray) -> pl.Series:
    """A code of -1 is missing."""
    return pl.Series([*words, None], dtype=pl.Enum(words)).gather(codes)


def _with_texts(
    block: pl.DataFrame, texts: pl.DataFrame, columns: Columns, features: FeatureSet
) -> pl.DataFrame:
    # SQLite stores an id without its dashes.
    dashed = pl.col("id").str.replace(r"^(\w{8})(\w{4})(\w{4})(\w{4})", "$1-$2-$3-$4-")
    block = texts.select(dashed.alias("decision_id"), "application_id").hstack(block)
    named = [
        _column(values, features.kinds[name]).alias(f"features.{name}" if name in block else name)
        for name, values in columns.items()
    ]
    groups = cs.starts_with(_GROUPS)
    return block.select(~groups, *named, groups).cast({cs.enum(): pl.String})


def _column(values: NDArray[Any], kind: str) -> pl.Series:
    if kind == "category":
        return pl.Series(values.tolist(), dtype=pl.String)
    return pl.Series(values, nan_to_null=True).cast(pl.Boolean if kind == "boolean" else pl.Float64)
