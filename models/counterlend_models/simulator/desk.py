"""Decide simulated applications in memory, logging them as the service does."""

import datetime as dt
import math

import numpy as np

from counterlend_models.arrays import BoolArray, FloatArray, IntArray, take_rows
from counterlend_models.assessment import APPROVE, amounts, give_ruling, undefined_formulas
from counterlend_models.holdout.draws import draw_probabilities
from counterlend_models.holdout.labels import add_months, label_loans
from counterlend_models.holdout.log import DecisionLog, Grouping
from counterlend_models.product import Product
from counterlend_models.simulator.history import Applications, loan_events, review


class Desk:
    """Works through the applications in order, keeping tickets and each month's spent budget."""

    def __init__(self, applications: Applications, rng: np.random.Generator) -> None:
        self._applications, count = applications, len(applications)
        self._days = applications.applied_on
        self._lots = rng.random(count)
        self._pd, self._amount, self._probability = np.zeros((3, count))
        self._verdict = np.zeros(count, dtype=np.int64)
        self._ruled = np.zeros(count, dtype=bool)
        self._next_ticket: dict[int, int] = {}
        self._spent: dict[int, float] = {}
        self._done = 0

    def decide(self, product: Product, pd: FloatArray, *, before: dt.date) -> None:
        """Decide all that are waiting from before this day. `pd` covers every application."""
        stop = int(self._days.searchsorted(np.datetime64(before)))
        rows = slice(self._done, max(self._done, stop))
        features = product.feature_set
        columns = features.derive(take_rows(self._applications.applicants.columns, rows))
        # No simulated tape lacks a formula's value, so no model has learned what that means.
        undefined = undefined_formulas(features, features.modelled, columns)
        ruling = give_ruling(product, columns, pd[rows], undefined)
        self._pd[rows], self._amount[rows] = pd[rows], amounts(product, columns)
        self._ruled[rows], self._verdict[rows] = ruling.by_rules != APPROVE, ruling.verdict
        self._probability[rows] = draw_probabilities(
            product.holdout, pd=pd[rows], amount=self._amount[rows], ruled=self._ruled[rows]
        )
        self._settle(product, self._done + np.flatnonzero(self._probability[rows]))
        self._done = rows.stop

    def _settle(self, product: Product, rows: IntArray) -> None:
        """Log 0 for a used ticket, or an override that would not fit, before seeing the lot."""
        holdout, days = product.holdout, self._days[rows]
        limits = holdout.monthly_budget, holdout.monthly_count, math.inf
        limit = next(limit for limit in limits if limit is not None)
        size = 1.0 if holdout.monthly_budget is None else self._amount[rows]
        columns = (
            rows,
            self._applications.applicant[rows],
            days.astype(np.int64),
            add_months(days, product.outcome.horizon_months).astype(np.int64),
            days.astype("M8[M]").astype(np.int64),
            size * (self._verdict[rows] != APPROVE),
            self._lots[rows] < self._probability[rows],
        )
        for row, person, day, renewal, month, cost, wins in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            spent = self._spent.get(month, 0.0)
            if day < self._next_ticket.get(person, day) or (cost and spent + cost > limit):
                self._probability[row] = 0
                continue
            self._next_ticket[person] = renewal
            if wins:
                self._spent[month] = spent + cost

    def log(self, product: Product, *, as_of: dt.date, groups: bool = False) -> DecisionLog:
        """What has been decided so far, with the outcomes known on `as_of`."""
        applications, done = self._applications, slice(self._done)
        drawn = self._lots < self._probability
        answered: BoolArray = (self._verdict == APPROVE) | drawn
        approved, manual = review(
            applications, verdict=self._verdict, ruled=self._ruled, approved=answered
        )
        approved[self._done :] = False
        attributes = applications.applicants.groups if groups else {}
        return DecisionLog(
            decided_on=self._days[done],
            pd=self._pd[done],
            amount=self._amount[done],
            verdict=self._verdict[done],
            ruled=self._ruled[done],
            probability=self._probability[done],
            drawn=drawn[done],
            approved=approved[done],
            manual=manual[done],
            applicant=applications.applicant[done],
            labels=label_loans(
                decided_on=self._days[done],
                approved=approved[done],
                events=loan_events(applications, approved=approved, until=as_of),
                as_of=as_of,
                outcome=product.outcome,
            ),
            groups={name: Grouping.of(column[done]) for name, column in attributes.items()},
        )
