"""The holdout and cut-off reports, from the stored log."""

from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa

from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.database.decision_tables import decisions
from counterlend.errors import InvalidInputError
from counterlend.outcomes.inputs import as_columns, complete_rows, decode_features
from counterlend.outcomes.log import Loaded, load_log
from counterlend.outcomes.period import READ_SECONDS, Period
from counterlend.outcomes.questions import ReportQuestion
from counterlend.outcomes.versions import Versions
from counterlend.releases.product_file import parse_product
from counterlend_models.arrays import IntArray
from counterlend_models.assessment import apply_cutoffs, give_ruling, undefined_formulas
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.holdout.cutoffs import (
    UNASSESSED,
    CutOffReport,
    Recommendation,
    cutoff_report,
    reported_rows,
)
from counterlend_models.holdout.report import HoldoutReport, holdout_report
from counterlend_models.product import Product
from counterlend_models.wording import counted, plural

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
        versions = Versions.of(connection, period)
        as_drawn = [column.name for column in versions.columns]
        loaded = load_log(connection, period, extra=versions.columns, as_drawn=as_drawn)
        warnings = _purpose(period.product) or _other_meanings(connection, versions, loaded)
    report = holdout_report(loaded.log, economics=period.product.economics)
    return replace(report, warnings=report.warnings + warnings)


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

    Scoring afresh would flatter a model that was retrained on these very loans. So an earlier
    model's PDs keep their order, and take only the live model's scale.
    """
    if draft is not None and draft.name != name:
        raise InvalidInputError(f"The draft describes {draft.name!r}, not {name!r}.")
    extra, decoded, as_drawn = [decisions.c.groups, _ERASED], [], []
    with database.read(READ_SECONDS) as connection:
        period = Period.of(connection, clock, name, as_of)
        versions = Versions.of(connection, period)
        never_missing: list[str] = []
        if draft is not None:
            never_missing = versions.bundle(connection, versions.live).model.never_missing
            features = draft.feature_set
            formulas = features.formulas.keys() & never_missing
            if inputs := _rule_inputs(draft) | features.with_inputs(formulas):
                extra.append(decisions.c.features)
                decoded.append(decode_features(pl.col("features"), features, inputs))
                as_drawn.append("features")
        extra += versions.columns
        as_drawn += [column.name for column in versions.columns]
        loaded = load_log(connection, period, extra=extra, decoded=decoded, as_drawn=as_drawn)
        product, warnings, refusal = period.product, _purpose(period.product), None
        try:
            loaded, translated = _on_live_scale(connection, versions, loaded)
            warnings += translated
        except NotIdentifiedError as error:
            if draft is not None:
                raise NotIdentifiedError(f"The draft cannot be valued. {error}") from None
            refusal = Recommendation(reason=str(error))
            warnings.append("Cut-offs are on the scale of earlier models, not of the live one.")
    if erased := loaded.frame["erased"].sum():
        warnings.append(f"Erased, and so in no group: {counted(erased, 'application')}.")
    if draft is not None and draft.economics != product.economics:
        product = product.model_copy(update={"economics": draft.economics})
        warnings.append("Every figure uses the draft's margin and loss given default.")
    report = cutoff_report(
        loaded.log,
        product=product,
        draft_verdict=None if draft is None else _verdicts(draft, never_missing, loaded),
        max_default_rate=max_default_rate,
        min_parity=min_parity,
    )
    return replace(
        report,
        recommendation=refusal or report.recommendation,
        warnings=report.warnings + warnings,
    )


def _on_live_scale(
    connection: sa.Connection, versions: Versions, loaded: Loaded
) -> tuple[Loaded, list[str]]:
    rows = reported_rows(loaded.log)
    others = [version for version in versions.among(loaded, rows) if version != versions.live]
    if not others:
        return loaded, []
    log = replace(loaded.log, pd=versions.on_live_scale(connection, loaded, rows))
    count = (rows & (versions.of_rows(loaded) != versions.live)).sum()
    return replace(loaded, log=log), [
        f"{count:,} of these applications were scored by {_named(others)}, and the live model is "
        f"version {versions.live}. Every cut-off is translated to the live model's scale, so that "
        "it approves the same share. Default rates and profits rest on the ranking at the time."
    ]


def _rule_inputs(draft: Product) -> set[str]:
    read = {name for condition in draft.conditions for name in condition.inputs}
    return draft.feature_set.with_inputs(read) & draft.feature_set.supplied.keys()


def _verdicts(draft: Product, never_missing: list[str], loaded: Loaded) -> IntArray:
    log, features = loaded.log, draft.feature_set
    if "features" not in loaded.frame:
        return apply_cutoffs(draft.policy, log.pd)
    decoded = loaded.frame["features"]
    supplied = as_columns(decoded)
    columns = features.derive(supplied)
    undefined = undefined_formulas(features, never_missing, columns)
    if read := _rule_inputs(draft):
        known = complete_rows(decoded, {name: supplied[name] for name in read}, features)
    else:
        # An erased application that no rule stopped had a value for every formula.
        known = decoded.is_not_null().to_numpy() | ~log.ruled
    return np.where(known, give_ruling(draft, columns, log.pd, undefined).verdict, UNASSESSED)


def _purpose(product: Product) -> list[str]:
    if product.outcome.purpose == "origination":
        return []
    return [f"This product's PD means {product.outcome.pd_meaning}."]


def _other_meanings(connection: sa.Connection, versions: Versions, loaded: Loaded) -> list[str]:
    """Models whose PD is not the chance of what the log measures."""
    measured, by_meaning = versions.period.product.outcome.measured, dict[str, list[int]]()
    for version in versions.among(loaded, loaded.log.labels.matured):
        meaning = versions.bundle(connection, version).training["pd_meaning"]
        by_meaning.setdefault(meaning, []).append(version)
    return [
        f"The PD of {_named(models)} means {meaning!r}, and the rates here mean {measured!r}. "
        "Unless those agree, a gap between predicted and measured is no fault of calibration."
        for meaning, models in by_meaning.items()
        if meaning != measured
    ]


def _named(versions: list[int]) -> str:
    return f"model {plural(len(versions), 'version')} {', '.join(map(str, versions))}"
