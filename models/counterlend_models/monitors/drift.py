"""The drift report: every check, with one alert for each cause."""

import datetime as dt
import math
from collections.abc import Mapping

import numpy as np

from counterlend_models.bundle import Bundle
from counterlend_models.monitors.alerts import Alert
from counterlend_models.monitors.arrears import early_arrears
from counterlend_models.monitors.book import MOST_FEATURES, Book
from counterlend_models.monitors.calibration import TOLERANCE, check_calibration, doubt
from counterlend_models.monitors.drift_results import (
    Arrears,
    Calibration,
    DriftReport,
    Feed,
    Inputs,
    PolicyShift,
    Split,
)
from counterlend_models.monitors.feed import check_feed
from counterlend_models.monitors.inputs import MATERIAL_PSI, check_inputs
from counterlend_models.monitors.overrides import by_month, override_rates
from counterlend_models.monitors.policy_shift import policy_shift
from counterlend_models.monitors.psi import Histogram, psi
from counterlend_models.monitors.significance import threshold
from counterlend_models.monitors.signs import probe_signs
from counterlend_models.monitors.split import MATERIAL_LOG_ODDS, drift_split, model_fits
from counterlend_models.monitors.windows import VINTAGES, Applicants, Vintages
from counterlend_models.wording import counted, first_few

_MATERIAL_ODDS_RATIO, _MATERIAL_MANUAL_RATIO = 1.2, 1.5
_MATERIAL_POLICY_SHIFT = 0.005
_BROKEN = ("feature_missing", "unseen_category", "out_of_range", "sign_flip")
_RETRAIN = (
    "The model no longer fits the applicants. Rule out a change in how a field or a default is "
    "reported, then run `counterlend retrain` and compare the challenger."
)
_REVIEW_APPROVALS = (
    "The loans that the policy approved do not account for it, so look at manual approvals, and at "
    "what changed in underwriting or in `counterlend history` between the two windows."
)


def watched_features(bundle: Bundle) -> list[str]:
    """Those whose tie to default is followed: the most important, and what they are made from."""
    features, findings = bundle.product.feature_set, bundle.findings
    ranked = [one.name for one in findings.features] if findings else features.modelled
    names = (each for name in ranked for each in (name, *sorted(features.with_inputs([name]))))
    return list(dict.fromkeys(names))[:MOST_FEATURES]


def drift_report(
    *,
    bundle: Bundle,
    model_version: int,
    current: Applicants,
    reference: Applicants | None,
    book: Book,
    deliveries: Mapping[dt.date, int],
    vintages: int = VINTAGES,
) -> DriftReport:
    """Never raises for want of data: a section that cannot be had says why in its reading."""
    log, outcome = book.log, bundle.product.outcome
    inputs, alerts = check_inputs(bundle, current, reference)
    is_lending = outcome.purpose != "underwriter"
    windows = Vintages.of(log, book.scored & is_lending, vintages)
    flipped = [one.name for one in inputs.features if one.alert == "sign_flip"]
    broken = {one.name for one in inputs.features if one.alert in _BROKEN}
    signs, on_tape, on_outcomes = probe_signs(bundle, current, book, windows, flipped)
    # The tape's probe is put to the recent applicants, so a broken input upsets it.
    alerts += [alert for alert in on_tape if alert.subject not in broken]
    alerts += [alert for alert in on_outcomes if alert.subject not in flipped]
    overrides, by_people = override_rates(book, current.window.first_day)
    if is_lending:
        same_meaning = bundle.training.get("pd_meaning") == outcome.measured
        (split, p_value), shift = drift_split(book, windows), policy_shift(book, windows)
        calibration, miscalibrated = check_calibration(book, windows, same_meaning=same_meaning)
        # Each of these would also set off those after it, so the first names the cause.
        level = _changed_level(split, p_value, shift)
        drifted = _changed_relationship(book, windows, split) or (
            [] if _has_caught_up(book, windows, calibration) else level
        )
        faulty = {alert.subject for alert in on_outcomes} | _in_the_loans(book, windows, broken)
        alerts += _apart_from(bundle, drifted, faulty)
        is_explained = bool(drifted or on_outcomes)
        alerts += [] if is_explained else miscalibrated
        shifted = _changed_policy(split, shift, has_drifted=bool(drifted or level))
        # A drift that mature vintages already show would be raised again by those after them.
        since = split.current.first_day if split.current and (is_explained or shifted) else None
        arrears, early = early_arrears(book, since)
        feed, stale = check_feed(log, deliveries)
        alerts += shifted + early + stale
        is_said = is_explained or miscalibrated
        warning = None if is_said else doubt(calibration, same_meaning=same_meaning)
    else:
        why = "This model predicts an underwriter's rejection, so defaults say nothing of it."
        split, shift = Split(reading=why), PolicyShift(reading=why)
        calibration, arrears, feed = (
            Calibration(reading=why),
            Arrears(reading=why),
            Feed(reading=why),
        )
        warning = None
    alerts += by_people
    return DriftReport(
        product=bundle.product.name,
        as_of=log.labels.as_of,
        model_version=model_version,
        reading=_reading(alerts, inputs, split, warning),
        alerts=alerts,
        psi={one.name: one.psi for one in inputs.features if one.psi is not None},
        score_psi=inputs.score.psi if inputs.score else None,
        inputs=inputs,
        split=split,
        policy_shift=shift,
        calibration=calibration,
        signs=signs,
        arrears=arrears,
        overrides=overrides,
        feed=feed,
        months=by_month(book),
        notes=_notes(bundle, book, windows),
    )


def _in_the_loans(book: Book, windows: Vintages, broken: set[str]) -> set[str]:
    """The broken inputs whose fault is old enough to set the two windows of loans apart.

    One that broke last week says nothing of loans that were made over a year ago.
    """
    earlier, recent = (
        np.setdiff1d(np.flatnonzero(rows), book.erased)
        for rows in (windows.reference, windows.current)
    )

    def has_moved(name: str) -> bool:
        histogram = Histogram.of(book.columns[name][earlier])
        counts = histogram.count(book.columns[name][recent])
        return psi(reference=histogram.counts, current=counts) >= MATERIAL_PSI

    return set(filter(has_moved, broken & book.columns.keys())) if len(earlier) else set()


def _apart_from(bundle: Bundle, drifted: list[Alert], faulty: set[str | None]) -> list[Alert]:
    """A fault explains a change in its own feature's tie. One that stands must hide no other."""
    features = bundle.product.feature_set
    return [
        alert
        for alert in drifted
        if not (alert.subject and features.with_inputs([alert.subject]) & faulty)
    ]


def _changed_relationship(book: Book, windows: Vintages, split: Split) -> list[Alert]:
    level = threshold("relationships", len(split.relationships))
    for one in split.relationships:
        if one.p_value < level and one.log_odds_change >= MATERIAL_LOG_ODDS:
            assert split.odds_ratio is not None
            if _is_newer(book, windows) and model_fits(book, windows, one.feature):
                continue
            reading = (
                f"The tie between {one.feature} and default has changed, which moves a typical "
                f"recent loan's odds by a factor of {math.exp(min(one.log_odds_change, 50)):.2f}. "
                f"Overall, like loans' odds are {split.odds_ratio.estimate:.2f} times the old."
            )
            return [Alert("conditional_drift", one.feature, reading, _RETRAIN)]
    return []


def _changed_level(split: Split, p_value: float, shift: PolicyShift) -> list[Alert]:
    """Conditional drift shows in the loans that no person chose."""
    ratio = (split.odds_ratio and split.odds_ratio.estimate) or 1.0
    has_drifted = p_value < threshold("level") and max(ratio, 1 / ratio) >= _MATERIAL_ODDS_RATIO
    # The same loans carry both tests, so a shift that the policy's own loans share is drift.
    is_shared = p_value < 0.01 and (ratio - 1) * _clear_effect(split, shift) > 0
    if not (has_drifted or is_shared):
        return []
    assert split.current is not None
    reading = (
        f"Loans decided from {split.current.first_day} to {split.current.last_day} default at "
        f"{ratio:.2f} times the odds of like loans before them."
    )
    return [Alert("conditional_drift", None, reading, _RETRAIN)]


def _changed_policy(split: Split, shift: PolicyShift, *, has_drifted: bool) -> list[Alert]:
    """Drift moves the average effect too, but cancels out of the manual approvals' ratio."""
    manual = (shift.manual_odds_ratio and shift.manual_odds_ratio.estimate) or 1.0
    by_people = max(manual, 1 / manual) >= _MATERIAL_MANUAL_RATIO and _is_clear(
        shift.manual_p_value
    )
    if by_people or (_clear_effect(split, shift) and not has_drifted):
        return [Alert("policy_shift", None, shift.reading, _REVIEW_APPROVALS)]
    return []


def _clear_effect(split: Split, shift: PolicyShift) -> float:
    """The shift in every funded loan's default rate, or 0 unless it is material and clear."""
    effect = (shift.effect and shift.effect.estimate) or 0.0
    rate = (split.reference_rate and split.reference_rate.estimate) or 0.0
    is_material = abs(effect) >= max(_MATERIAL_POLICY_SHIFT, (_MATERIAL_ODDS_RATIO - 1) / 2 * rate)
    return effect if is_material and _is_clear(shift.p_value) else 0.0


def _is_clear(p_value: float | None) -> bool:
    """For either of the policy shift's two tests."""
    return p_value is not None and p_value < threshold("policy", 2)


def _is_newer(book: Book, windows: Vintages) -> bool:
    return not book.scored_live[windows.current].any()


def _has_caught_up(book: Book, windows: Vintages, calibration: Calibration) -> bool:
    """Whether the live model is newer than the recent loans and fits them, as after a retrain."""
    segment = calibration.approved
    if not (_is_newer(book, windows) and segment and segment.predicted):
        return False
    ratio = (segment.default_rate.estimate or 0) / segment.predicted
    return 1 / math.sqrt(TOLERANCE) <= ratio <= math.sqrt(TOLERANCE)


def _reading(alerts: list[Alert], inputs: Inputs, split: Split, warning: str | None) -> str:
    """With no alert it says what could be checked, so that silence is not taken for health."""
    if alerts:
        names = [f"{one.code} ({one.subject})" if one.subject else one.code for one in alerts]
        reading = f"{counted(len(alerts), 'alert')}: {first_few(names)}."
    else:
        applicants = "There are too few applicants, now or before, to measure drift in the inputs."
        if any(one.psi is not None for one in inputs.features):
            applicants = "No input has moved both materially and clearly."
        loans = "Default rates cannot be compared over time."
        if split.change:
            loans = "No change in how like loans default is both material and clear."
        reading = f"No alert. {applicants} {loans}"
    return f"{reading} {warning}" if warning else reading


def _notes(bundle: Bundle, book: Book, windows: Vintages) -> list[str]:
    notes, compared = [], windows.current | windows.reference
    if book.share < 1:
        notes.append(
            f"Outcomes, overrides and months rest on a random {book.share:.1%} of applications."
        )
    if rescored := np.count_nonzero(compared & ~book.scored_live):
        notes.append(
            f"The live model has scored afresh {counted(rescored, 'matured application')} that an "
            "earlier one decided. If it was trained on them, they flatter its calibration."
        )
    if lost := np.count_nonzero(book.log.labels.matured & ~book.scored):
        notes.append(
            f"Left out {counted(lost, 'matured application')} that an earlier model decided: "
            "erased, or without an input of the live model."
        )
    meaning = bundle.training.get("pd_meaning", "")
    if windows.current.any() and meaning.startswith("lifetime"):
        notes.append(
            f"The model's PD means {meaning!r}, so it may rightly be above the rates within "
            f"{bundle.product.outcome.horizon_months} months."
        )
    return notes
