"""How often people reverse the policy, and the log's figures month by month."""

import datetime as dt

import numpy as np

from counterlend_models.arrays import BoolArray
from counterlend_models.assessment import APPROVE, DECLINE, REFER
from counterlend_models.holdout.estimation import Figure
from counterlend_models.monitors.alerts import Alert
from counterlend_models.monitors.book import Book
from counterlend_models.monitors.drift_results import Month, OverrideKind, OverrideRate, Overrides
from counterlend_models.monitors.significance import rise_p_value, threshold
from counterlend_models.monitors.windows import one_each

_REFERENCE_DAYS = 365
_MATERIAL_RISE, _MATERIAL_FACTOR = 0.02, 1.5
# Referrals are for people to decide, and recent ones are still open, so their rate never alerts.
_ALERTED = {
    "declines_approved": "People approved {} of the policy's declines",
    "approvals_declined": "People declined {} of the policy's approvals",
}
_ACTION = (
    "Read the reviews' reasons, and see whether a few reviewers account for them. If they know "
    "something that the model does not, make it a feature or a rule."
)


def _cases(book: Book) -> dict[OverrideKind, tuple[BoolArray, BoolArray]]:
    """Who could have been overridden, and who was. A draw or a revision is no person's choice."""
    log = book.log
    plain, approved = ~book.revised & ~log.overridden, log.manual & log.approved
    return {
        "declines_approved": (plain & (log.verdict == DECLINE), approved),
        "approvals_declined": (plain & (log.verdict == APPROVE), log.manual & ~log.approved),
        "referrals_approved": (plain & (log.verdict == REFER) & log.manual, approved),
    }


def override_rates(book: Book, since: dt.date) -> tuple[Overrides, list[Alert]]:
    """For the applications from `since` on, against those of the year before."""
    log, start = book.log, np.datetime64(since)
    recent = log.decided_on >= start
    earlier = ~recent & (log.decided_on >= start - np.timedelta64(_REFERENCE_DAYS, "D"))
    rates, alerts, sentences = [], [], []
    for kind, (cases, overridden) in _cases(book).items():
        now, before = (overridden[one_each(log, cases & side)] for side in (recent, earlier))
        if not len(now):
            continue
        rate, usual = float(now.mean()), float(before.mean()) if len(before) else None
        figure = Figure.wilson(rate, len(now))
        rates.append(OverrideRate(kind, len(now), int(now.sum()), figure, usual))
        if kind not in _ALERTED:
            continue
        against = "" if usual is None else f", against {usual:.1%} in the year before"
        sentences.append(f"{_ALERTED[kind].format(f'{rate:.1%}')}{against}.")
        if usual is not None and rate >= max(usual + _MATERIAL_RISE, usual * _MATERIAL_FACTOR):
            p_value = rise_p_value(
                before=int(before.sum()),
                of_before=len(before),
                after=int(now.sum()),
                of_after=len(now),
            )
            if p_value < threshold("overrides", len(_ALERTED)):
                alerts.append(Alert("override_rate", kind, sentences[-1], _ACTION))
    reading = " ".join(sentences) or "The policy approved or declined nobody in the window."
    return Overrides(reading=reading, rates=rates), alerts


def by_month(book: Book) -> list[Month]:
    log, cases = book.log, _cases(book)
    months, place = np.unique(log.decided_on.astype("M8[M]"), return_inverse=True)
    (declines, lifted), (approvals, withdrawn) = (cases[kind] for kind in cases if kind in _ALERTED)
    count, pd, approved, settled, overridden = (
        np.bincount(place, values, len(months))
        for values in (
            None,
            log.pd,
            log.policy_approved,
            declines | approvals,
            (declines & lifted) | (approvals & withdrawn),
        )
    )
    columns = (
        months.astype(str),
        np.rint(count / book.share).astype(int),
        pd / count,
        approved / count,
        overridden / np.maximum(settled, 1),
    )
    return list(map(Month, *(column.tolist() for column in columns), strict=True))
