"""Write the retraining rows to a file, for analysts."""

import tempfile
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

from counterlend.database.actions import Actor
from counterlend.database.connection import Database
from counterlend.errors import InvalidInputError
from counterlend.outcomes.matured import FeaturedLog, load_featured_log
from counterlend.outcomes.period import READ_SECONDS, Period
from counterlend_models.assessment import VERDICTS
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.holdout.labels import BAD, GOOD, STATUSES
from counterlend_models.holdout.retraining import training_rows
from counterlend_models.product import Product

# A spreadsheet runs a cell that starts with one of these, also behind white space.
_FORMULA = r"^(\s*[-=+@])"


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
    if out.suffix.lower() not in (".parquet", ".csv"):
        raise InvalidInputError("The file's name must end in .parquet or .csv.")
    if not out.parent.is_dir():
        raise InvalidInputError(f"There is no folder {out.parent}.")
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
    # Whole or not at all, and readable by its owner only, as it holds personal data.
    with tempfile.TemporaryDirectory(dir=out.parent) as folder:
        draft = Path(folder, out.name)
        draft.touch(mode=0o600)
        if out.suffix.lower() == ".csv":
            _write_csv(table, draft)
        else:
            table.write_parquet(draft)
        draft.replace(out)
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


def _write_csv(table: pl.DataFrame, path: Path) -> None:
    """A leading apostrophe keeps text from being run. The mark tells Excel that it is UTF-8."""
    table = table.with_columns(cs.string().str.replace(_FORMULA, "'$1"))
    table.columns = pl.Series(table.columns).str.replace(_FORMULA, "'$1").to_list()
    table.write_csv(path, include_bom=True)
