"""The holdout and cut-off reports, from the stored log."""

from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.database.decision_tables import decisions
from counterlend.errors import InvalidInputError
from counterlend.outcomes.inputs import as_columns, complete_rows, decode_features
from counterlend.outcomes.log import Loaded, load_log
from counterlend.outcomes.period import READ_SECONDS, Period
from counterlend.outcomes.questions import ReportQuestion
from counterlend.releases.product_file import parse_product
from counterlend_models.arrays import IntArray
from counterlend_models.assessment import apply_cutoffs, apply_rules
from counterlend_models.holdout.cutoffs import UNASSESSED, CutOffReport, cutoff_report
from counterlend_models.holdout.report import HoldoutReport, holdout_report
from counterlend_models.product import Product

_ERASED = decisions.c.erased_at.is_not(None).label("erased")


def report_job(
    database: Database, clock: Clock, name: str, arguments: dict[str, Any]
) -> HoldoutReport | CutOffReport:
    asked = ReportQuestion.model_validate(arguments)
    if asked.kind == "holdout":
        return report_holdout(database, clock, name, as_of=asked.as_of)
    return report_cutoff(
        database,
        clock,
        name,
        draft=None if asked.draft is None else parse_product(asked.draft, "The draft"),
        **asked.model_dump(exclude={"kind", "draft"}),
    )


def report_holdout(
    database: Database, clock: Clock, name: str, *, as_of: date | None = None
) -> HoldoutReport:
    with database.read(READ_SECONDS) as connection:
        period = Period.of(connection, clock, name, as_of)
        loaded = load_log(connection, period)
    report = holdout_report(loaded.log, economics=period.product.economics)
    return replace(report, warnings=report.warnings + _warnings(loaded, period.product))


def report_cutoff(
    database: Database,
    clock: Clock,
    name: str,
    *,
    as_of: date | None = None,
    draft: Product | None = None,
    max_default_rate: float | None = None,
    min_parity: float | None = None,
) -> CutOffReport:
    """A draft's rules and cut-offs meet the PDs as logged, and its economics price the report.

    Scoring afresh would flatter a model that was retrained on these very loans.
    """
    if draft is not None and draft.name != name:
        raise InvalidInputError(f"The draft describes {draft.name!r}, not {name!r}.")
    extra, decoded, as_drawn = [decisions.c.groups, _ERASED], [], []
    if draft is not None and (inputs := _rule_inputs(draft)):
        extra.append(decisions.c.features)
        decoded.append(decode_features(pl.col("features"), draft.feature_set, inputs))
        as_drawn.append("features")
    with database.read(READ_SECONDS) as connection:
        period = Period.of(connection, clock, name, as_of)
        loaded = load_log(connection, period, extra=extra, decoded=decoded, as_drawn=as_drawn)
    product, warnings = period.product, _warnings(loaded, period.product)
    if erased := loaded.frame["erased"].sum():
        warnings.append(f"{erased:,} applications were erased, so they belong to no group.")
    if draft is not None and draft.economics != product.economics:
        product = product.model_copy(update={"economics": draft.economics})
        warnings.append("Every figure uses the draft's margin and loss given default.")
    report = cutoff_report(
        loaded.log,
        product=product,
        draft_verdict=None if draft is None else _verdicts(draft, loaded),
        max_default_rate=max_default_rate,
        min_parity=min_parity,
    )
    return replace(report, warnings=report.warnings + warnings)


def _rule_inputs(draft: Product) -> set[str]:
    read = {name for condition in draft.conditions for name in condition.inputs}
    return draft.feature_set.with_inputs(read) & draft.feature_set.supplied.keys()


def _verdicts(draft: Product, loaded: Loaded) -> IntArray:
    by_score = apply_cutoffs(draft.policy, loaded.log.pd)
    if "features" not in loaded.frame:
        return by_score
    decoded = loaded.frame["features"]
    columns = as_columns(decoded)
    by_rules = apply_rules(draft, draft.feature_set.derive(columns))[1]
    complete = complete_rows(decoded, columns, draft.feature_set)
    return np.where(complete, np.maximum(by_score, by_rules), UNASSESSED)


def _warnings(loaded: Loaded, product: Product) -> list[str]:
    log, warnings = loaded.log, []
    # One that was approved, funded and withdrawn again is not a fault in the records.
    if count := int((log.labels.funded & ~log.approved & ~log.manual).sum()):
        warnings.append(
            f"{count:,} applications were funded with no approval on record. Their outcomes are "
            "not random, so they are left out. Post a review for each."
        )
    if product.outcome.purpose != "origination":
        warnings.append(f"This product's PD means {product.outcome.pd_meaning}.")
    return warnings
