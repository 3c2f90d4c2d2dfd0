"""Whether reports on the loans still arrive. Without them, every other check goes quiet."""

import datetime as dt
import math
from collections.abc import Mapping

import numpy as np

from counterlend_models.holdout.labels import NO_REPORT, OPEN
from counterlend_models.holdout.log import DecisionLog
from counterlend_models.monitors.alerts import Alert
from counterlend_models.monitors.drift_results import Feed
from counterlend_models.wording import counted

# Silence is allowed for half as long again as the longest gap in the feed's last year, and at
# least this long: with a known rhythm, with none yet, and from the first loans to the first report.
_SLACK, _DAYS, _DAYS_WITH_NO_RHYTHM, _DAYS_TO_FIRST_REPORT = 1.5, 14, 45, 150
_MIN_GAPS = 3
_MIN_LOANS = 20
# At a small lender silence may be chance. With this many reports expected, that chance is e⁻¹⁰.
_MIN_EXPECTED = 10
_YEAR = dt.timedelta(days=365)
_ACTION = (
    "Check the servicer's export and the job that sends it, and load what was missed with "
    "`counterlend outcomes import`. Until then, arrears and defaults are understated."
)


def check_feed(log: DecisionLog, deliveries: Mapping[dt.date, int]) -> tuple[Feed, list[Alert]]:
    """`deliveries` counts the reports on performance by the day when they were recorded.

    `funded` events do not count, as they come from the origination system and not the servicer.
    """
    today, status = log.labels.as_of, log.labels.status
    running = log.decided_on[(status == OPEN) | (log.approved & (status == NO_REPORT))]
    if not deliveries:
        old = int((running <= np.datetime64(today - dt.timedelta(_DAYS_TO_FIRST_REPORT))).sum())
        reading = "No report on a loan's performance has arrived yet."
        if old < _MIN_LOANS:
            return Feed(reading=reading), []
        reading += f" {old:,} approvals are over {_DAYS_TO_FIRST_REPORT} days old."
        return Feed(reading=reading), [Alert("stale_outcomes", None, reading, _ACTION)]
    last = max(deliveries)
    days = sorted(day for day in deliveries if day > last - _YEAR)
    gaps = np.diff([day.toordinal() for day in days])
    # One outage in the past should not excuse the next.
    usual = float(np.sort(gaps)[-2 if len(gaps) > 2 * _MIN_GAPS else -1]) if len(gaps) else 0.0
    floor = _DAYS if len(gaps) >= _MIN_GAPS else _DAYS_WITH_NO_RHYTHM
    allowed, silent = max(floor, math.ceil(_SLACK * usual)), (today - last).days
    expected = silent * sum(deliveries[day] for day in days) / max((last - days[0]).days, floor)
    overdue = [
        vintage
        for vintage in log.labels.vintages
        if not vintage.mature
        and vintage.unreported >= _MIN_LOANS
        and max(allowed, _DAYS_WITH_NO_RHYTHM) < (today - vintage.due_on).days <= _YEAR.days
    ]
    reading = (
        f"The last report on a loan's performance arrived on {last}, {counted(silent, 'day')} "
        f"ago. This feed counts as stale after {allowed} days of silence."
    )
    alerts = []
    if silent > allowed and len(running) >= _MIN_LOANS and expected >= _MIN_EXPECTED:
        alerts.append(Alert("stale_outcomes", None, reading, _ACTION))
    elif overdue:
        reading = (
            f"Reports arrive, but {counted(len(overdue), 'vintage')} from {overdue[0].month} "
            "cannot mature: too many loans have no report at or after their horizon."
        )
        action = (
            "Send `current` for each performing loan, and `not_taken_up` for each lapsed offer."
        )
        alerts.append(Alert("stale_outcomes", None, reading, action))
    section = Feed(
        reading=reading,
        last_report_on=last,
        silent_days=silent,
        allowed_days=allowed,
        overdue_vintages=[vintage.month for vintage in overdue],
    )
    return section, alerts
