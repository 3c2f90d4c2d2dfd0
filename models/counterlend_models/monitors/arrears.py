"""Early arrears by vintage: the first word on loans that are far from mature."""

import datetime as dt
import math
from dataclasses import dataclass

import numpy as np

from counterlend_models.arrays import BoolArray, DateArray, IntArray, expit
from counterlend_models.causal.logistic import fit_logistic, with_intercept
from counterlend_models.holdout.estimation import Figure
from counterlend_models.holdout.labels import CURRENT, FUNDED, add_months
from counterlend_models.monitors.alerts import Alert
from counterlend_models.monitors.book import Book, add_terms
from counterlend_models.monitors.drift_results import Arrears, VintageArrears
from counterlend_models.monitors.significance import threshold
from counterlend_models.monitors.windows import one_each

_DAYS_LATE = 30
_MONTHS_ON_BOOK = (3, 6)
_RECENT, _EARLIER = 3, 12
_MIN_LOANS, _MIN_LATE = 50, 10
_MATERIAL_ODDS_RATIO = 1.3
_ACTION = (
    "Look at what changed for these loans: channel, fraud, underwriting, or how the servicer "
    "reports. Consider a tighter cut-off now, as defaults will not show for months."
)


@dataclass(frozen=True, slots=True)
class _Rise:
    p_value: float
    reading: str


def early_arrears(book: Book, since: dt.date | None = None) -> tuple[Arrears, list[Alert]]:
    """The latest three vintages, together and the last alone, against the twelve before them.

    Loans are compared at the same age and the same PD, so a riskier mix raises no alert. Vintages
    before `since` are shown, but are no standard.
    """
    log, events = book.log, book.events
    today = np.datetime64(log.labels.as_of, "D")
    reported = events.occurred_on[(events.kind >= CURRENT) & (events.occurred_on <= today)]
    funded_on = _first(book, events.kind == FUNDED, events.occurred_on)
    announced = log.labels.funded & ~np.isnat(funded_on)
    if not len(reported):
        return Arrears(reading="No report on a loan's performance has arrived yet."), []
    if 2 * announced.sum() < log.labels.funded.sum():
        reading = "Most loans have no `funded` event, so there is no count to measure arrears by."
        return Arrears(reading=reading), []
    late_on = _first(book, *events.lateness(_DAYS_LATE))
    month = log.decided_on.astype("M8[M]")
    table, rises = [], []
    for age in _MONTHS_ON_BOOK:
        ends = add_months(np.where(announced, funded_on, log.decided_on), age)
        # Loans age only as far as the feed has come, or a stalled one would look like good news.
        aged = announced & (ends <= reported.max())
        aged &= (month + np.timedelta64(age + 1, "M")).astype("M8[D]") <= reported.max()
        rows, found = _at_age(book, aged, late_on <= ends, age, since)
        table += rows
        rises += found
    if not table:
        reading = f"No vintage has been reported on for {_MONTHS_ON_BOOK[0]} months yet."
        return Arrears(reading=reading), []
    if rises:
        worst = min(rises, key=lambda rise: rise.p_value)
        alert = Alert("early_arrears", None, worst.reading, _ACTION)
        return Arrears(reading=worst.reading, vintages=table), [alert]
    last = table[-1]
    expected = (
        "; there are too few earlier loans to compare"
        if last.expected is None
        else f", against {last.expected:.1%} expected at their PDs"
    )
    reading = (
        f"Of the loans of {last.vintage}, {last.rate.estimate:.1%} were {_DAYS_LATE} days late "
        f"within {last.months_on_book} months{expected}."
    )
    return Arrears(reading=reading, vintages=table), []


def _first(book: Book, among: BoolArray, days: DateArray) -> DateArray:
    """By loan, and NaT where there is none."""
    rows = among & (book.events.occurred_on <= np.datetime64(book.log.labels.as_of))
    never = np.iinfo(np.int64).max
    earliest = np.full(len(book.log), never)
    np.minimum.at(earliest, book.events.loan[rows], days[rows].astype("M8[D]").view(np.int64))
    return np.where(earliest == never, np.datetime64("NaT", "D"), earliest.view("M8[D]"))


def _at_age(
    book: Book, aged: BoolArray, late: BoolArray, age: int, since: dt.date | None
) -> tuple[list[VintageArrears], list[_Rise]]:
    month = book.log.decided_on.astype("M8[M]")
    months = np.unique(month[aged])
    count = min(_RECENT, max(len(months) // 2, 1))
    earlier = aged & book.scored & np.isin(month, months[-count - _EARLIER : -count])
    if since:
        earlier &= month >= np.datetime64(since, "M")
    base, expected = one_each(book.log, earlier), np.full(len(month), np.nan)
    if len(base) >= _MIN_LOANS:
        risk, scored = book.risk(base), np.flatnonzero(book.scored)
        design, outcome = with_intercept(risk - risk.mean()), late[base].astype(float)
        level, slope = fit_logistic(
            design, outcome, np.ones(len(base)), offset=risk, penalty=1.0
        ).coefficients
        every = book.risk(scored)
        expected[scored] = expit(every + level + slope * (every - risk.mean()))
    table = []
    for one in months:
        rows = aged & (month == one)
        loans, bad, known = int(rows.sum()), int(late[rows].sum()), rows & ~np.isnan(expected)
        mean = float(expected[known].mean()) if known.any() else None
        rate = Figure.wilson(bad / loans, loans)
        table.append(VintageArrears(str(one), age, loans, bad, rate, mean))
    rises = []
    for span in {count, 1} if len(base) >= _MIN_LOANS else ():
        recent = aged & book.scored & np.isin(month, months[-span:])
        rows = one_each(book.log, earlier | recent)
        if (p_value := _rise_p_value(book, rows, recent[rows], late[rows])) is not None:
            which = f"{months[-span]} to {months[-1]}" if span > 1 else str(months[-1])
            reading = (
                f"Of the loans of {which}, {late[recent].mean():.1%} were {_DAYS_LATE} days late "
                f"within {age} months, against {expected[recent].mean():.1%} expected at their PDs."
            )
            rises.append(_Rise(p_value, reading))
    return table, rises


def _rise_p_value(book: Book, rows: IntArray, recent: BoolArray, late: BoolArray) -> float | None:
    """None unless the rise is material and significant."""
    if recent.sum() < _MIN_LOANS or late[recent].sum() < _MIN_LATE:
        return None
    risk = book.risk(rows)
    rise = add_terms(late, [risk - risk.mean()], recent.astype(float), risk)
    is_material = rise.coefficients[0] >= math.log(_MATERIAL_ODDS_RATIO)
    level = threshold("arrears", 2 * len(_MONTHS_ON_BOOK))
    return rise.p_value if is_material and rise.p_value / 2 < level else None
