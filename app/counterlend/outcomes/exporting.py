"""Write the retraining rows to a file, for analysts."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from counterlend.database.actions import Actor
from counterlend.database.connection import Database
from counterlend.outcomes.matured import FeaturedLog, load_featured_log
from counterlend.outcomes.period import READ_SECONDS, Period
from counterlend.tapes.writing import check_output, table_writer
from counterlend_models.assessment import VERDICTS
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.holdout.labels import BAD, GOOD, STATUSES
from counterlend_models.holdout.retraining import training_rows
from counterlend_models.product import Product

_ROWS_AT_ONCE = 200_000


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
    with database.read(READ_SECONDS) as connection:
        period = Period.of(connection, actor.clock, name, as_of)
        featured = load_featured_log(connection, period, described=True, groups=True)
    log = featured.log
    weight = np.zeros(len(log))
    try:
        chosen = training_rows(log, usable=featured.usable)
        weight[chosen.rows] = chosen.weights
    except NotIdentifiedError:
        if not everyone:
            raise
    table = _table(featured, period.product, pl.Series(weight))
    table = table if everyone else table.filter(weight > 0)
    with database.write() as connection:
        actor.record(connection, "exported", name, rows=len(table), as_of=str(period.as_of))
    with table_writer(out, for_excel=True) as write:
        for start in range(0, max(len(table), 1), _ROWS_AT_ONCE):
            write(table.slice(start, _ROWS_AT_ONCE))
    return Exported(str(out), period.as_of, len(table), featured.unusable_loans, featured.warnings)


def _table(featured: FeaturedLog, product: Product, weight: pl.Series) -> pl.DataFrame:
    log, frame, status = featured.log, featured.frame, featured.log.labels.status
    own = {
        # SQLite stores an id without its dashes.
        "decision_id": frame["id"].str.replace(r"^(\w{8})(\w{4})(\w{4})(\w{4})", "$1-$2-$3-$4-"),
        **{name: frame[name] for name in ("application_id", "decided_on", "model_version", "pd")},
        "policy_decision": pl.Series(VERDICTS).gather(log.verdict),
        "holdout": log.overridden,
        "approval_probability": log.approval_probability,
        "approved": log.approved,
        "manual": log.manual,
        "amount_lent": pl.Series(log.lent).fill_nan(None),
        "status": pl.Series(STATUSES).gather(status),
        "matured": log.labels.matured,
        "defaulted": pl.Series(status).replace_strict({BAD: 1, GOOD: 0}, default=None),
        "weight": weight,
    }
    groups = {
        f"groups.{name}": pl.Series([*grouping.levels, None], dtype=pl.String).gather(
            grouping.codes
        )
        for name, grouping in log.groups.items()
    }
    features = {}
    for name, values in product.feature_set.derive(featured.supplied).items():
        kind = product.feature_set.kinds[name]
        column = (
            pl.Series(values.tolist(), dtype=pl.String)
            if kind == "category"
            else pl.Series(values, nan_to_null=True).cast(
                pl.Boolean if kind == "boolean" else pl.Float64
            )
        )
        features[f"features.{name}" if name in own | groups else name] = column
    return pl.DataFrame(own | features | groups)
