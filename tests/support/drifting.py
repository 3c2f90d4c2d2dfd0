"""The simulated lender in memory, with a problem planted, put through the drift monitor."""

import datetime as dt
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from counterlend_models.arrays import expit, logit, take_rows
from counterlend_models.holdout.labels import CURRENT, LoanEvents, add_months, label_loans
from counterlend_models.monitors.book import Book
from counterlend_models.monitors.drift import drift_report, watched_features
from counterlend_models.monitors.windows import DAYS, REFERENCE_DAYS, Applicants, one_each
from counterlend_models.simulator.desk import Desk
from counterlend_models.simulator.history import loan_events, simulate_applications
from counterlend_models.simulator.lender import Lender

START = dt.date(2024, 1, 1)


@dataclass(frozen=True)
class Plant:
    """What goes wrong in the last `months`, and the alert that it should raise."""

    code: str | None = None
    subject: str | None = None
    months: float = 0
    real: Callable | None = None  # the subject's true values, from those it would have had
    sent: Callable | None = None  # what the caller sends, from the true values
    risk: Callable | None = None  # added to the log-odds of default, from the columns
    people: Callable | None = None  # which declines win an appeal, from the applications
    silent_days: int = 0


def _blank(share):
    return lambda values: np.where(np.arange(len(values)) % 10 < 10 * share, np.nan, values)


def _is(level):
    return lambda columns: columns["employment"] == level


PLANTS = {
    "credit scores fall by 30": Plant("feature_shift", "credit_score", 1, real=lambda x: x - 30),
    "incomes rise by 30%": Plant("feature_shift", "income", 1, real=lambda x: x * 1.3),
    "vehicle age's effect grows": Plant(
        "conditional_drift", "vehicle_age", 18, risk=lambda x: 0.25 * (x["vehicle_age"] - 4)
    ),
    "hourly workers' odds triple": Plant(
        "conditional_drift", "employment", 18, risk=lambda x: 1.1 * _is("hourly")(x)
    ),
    "everyone's odds rise by 60%": Plant("conditional_drift", None, 18, risk=lambda x: 0.47),
    "months employed is negated": Plant("sign_flip", "months_employed", 0.25, sent=np.negative),
    "co-signer is inverted": Plant("sign_flip", "cosigner", 1, sent=lambda x: 1 - x),
    "credit score is mirrored": Plant("sign_flip", "credit_score", 1, sent=lambda x: 1370 - x),
    "credit score was always mirrored": Plant(
        "sign_flip", "credit_score", 24, sent=lambda x: 1370 - x
    ),
    "months employed goes null": Plant("feature_missing", "months_employed", 1, sent=_blank(1)),
    "a fifth of it goes null": Plant("feature_missing", "months_employed", 1, sent=_blank(0.2)),
    "a level is renamed": Plant(
        "unseen_category", "employment", 1, sent=lambda x: np.where(x == "hourly", "wage", x)
    ),
    "income is sent in cents": Plant("out_of_range", "income", 1, sent=lambda x: 100 * x),
    "new loans' odds double": Plant("early_arrears", None, 9, risk=lambda x: 0.7),
    "a fifth of declines are overridden": Plant(
        "override_rate", "declines_approved", 1, people=lambda a: a.applicant % 5 == 0
    ),
    "people approve those who default": Plant(
        "policy_shift", None, 18, people=lambda a: a.applicants.defaults & (a.applicant % 2 == 0)
    ),
    "the feed stops for 20 days": Plant("stale_outcomes", silent_days=20),
}


@dataclass(frozen=True, slots=True)
class _Changing(Lender):
    plant: Plant = Plant()
    last: int = 0  # how many of the applicants it touches

    def applicants(self, count, rng):
        people, plant = Lender.applicants(self, count, rng), self.plant
        touched, columns = np.arange(count) >= count - self.last, dict(people.columns)
        if plant.real:
            values = columns[plant.subject]
            columns[plant.subject] = np.where(touched, plant.real(values), values)
        pd = self.true_pd(columns, people.soft_information) if plant.real else people.true_pd
        if plant.risk:
            pd = expit(logit(pd) + touched * plant.risk(columns))
        return replace(people, columns=columns, true_pd=pd, defaults=rng.random(count) < pd)


def lend(bundle, plant, *, per_month, rng, months=24, soft_effect=0.0, lender=None):
    """The book after so many months, the features as sent, and the days when reports arrived."""
    product, count = bundle.product, months * per_month
    last = min(int(plant.months * per_month), count)
    applications = simulate_applications(
        lender or _Changing(soft_effect, plant, last),
        start=START,
        months=months,
        per_month=per_month,
        rng=rng,
    )
    touched, sent = np.arange(count) >= count - last, dict(applications.applicants.columns)
    if plant.sent:
        values = sent[plant.subject]
        sent[plant.subject] = np.where(touched, plant.sent(values), values)
    if plant.people:
        appeals = applications.wins_appeal | (touched & plant.people(applications))
        applications = replace(applications, wins_appeal=appeals)
    end = add_months(np.array([START], "M8[D]"), months)[0].item()
    columns, today = product.feature_set.derive(sent), end - dt.timedelta(days=1)
    desk = Desk(applications, rng)
    desk.decide(product, bundle.model.pd(columns), before=end)
    log = desk.log(product, as_of=today, groups=True)
    until = today - dt.timedelta(days=plant.silent_days)
    events: LoanEvents = loan_events(applications, approved=log.approved, until=until)
    if plant.silent_days:
        known = {"decided_on": log.decided_on, "approved": log.approved, "events": events}
        log = replace(log, labels=label_loans(**known, as_of=today, outcome=product.outcome))
    book = Book(
        log=log,
        events=events,
        pd=log.pd,
        columns={name: columns[name] for name in watched_features(bundle)},
        scored_live=np.ones(count, dtype=bool),
        revised=np.zeros(count, dtype=bool),
    )
    return book, sent, Counter(events.occurred_on[events.kind >= CURRENT].tolist())


def monitor(bundle, book, sent, deliveries):
    """The report on the service's default windows."""
    log, day = book.log, dt.timedelta(days=1)
    start = log.labels.as_of - (DAYS - 1) * day

    def window(first, last):
        inside = (log.decided_on >= np.datetime64(first)) & (log.decided_on <= np.datetime64(last))
        supplied = take_rows(sent, one_each(log, inside))
        return Applicants.of(bundle.product, bundle.model, supplied, (first, last))

    return drift_report(
        bundle=bundle,
        model_version=1,
        current=window(start, log.labels.as_of),
        reference=window(START, min(START + REFERENCE_DAYS * day, start) - day),
        book=book,
        deliveries=deliveries,
    )
