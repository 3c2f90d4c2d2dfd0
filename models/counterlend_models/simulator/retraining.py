"""The same applicants, year after year, at a lender with a holdout and at one without."""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from counterlend_models.arrays import BoolArray, Columns, FloatArray, take_rows
from counterlend_models.assessment import DECLINE
from counterlend_models.holdout.estimation import Figure
from counterlend_models.holdout.log import DecisionLog
from counterlend_models.holdout.report import measure_segment
from counterlend_models.holdout.retraining import training_rows
from counterlend_models.product import Holdout, Product
from counterlend_models.risk.boosting import fit_risk_model
from counterlend_models.risk.metrics import auc
from counterlend_models.risk.model import RiskModel
from counterlend_models.risk.settings import ModelSettings
from counterlend_models.simulator.desk import Desk
from counterlend_models.simulator.history import (
    Applications,
    Behaviour,
    simulate_applications,
)
from counterlend_models.simulator.lender import Applicants, Lender, auto_loan

_FIRST_YEAR = 2020
_PAST_APPLICANTS = 20_000
_PAST_APPROVAL_SHARE = 0.65
_MODEL = ModelSettings(depth=2, learning_rate=0.2)
# The lender's appetite is fixed: it approves the safest 60% and refers the next 10%.
_CUTOFF_QUANTILES = (0.6, 0.7)


@dataclass(frozen=True, slots=True)
class Year:
    """One year's applications. Rates for the declined leave out those who met a hard rule."""

    year: int
    retrained: bool
    approval_rate: float  # by the policy
    auc: float  # on all applicants
    declined_predicted: float | None
    declined_true: float | None
    declined_measured: Figure  # by the holdout, once the year has matured
    # Expected, from the true PDs, per application. It includes the overrides' cost.
    profit: float
    holdout_cost: float


@dataclass(frozen=True, slots=True)
class World:
    soft_effect: float
    with_holdout: list[Year]
    without_holdout: list[Year]


def first_model(lender: Lender, rng: np.random.Generator) -> RiskModel:
    """Trained on the loans that officers approved before there was a model."""
    past = lender.applicants(_PAST_APPLICANTS, rng)
    loans = past.take(lender.past_approvals(past, share=_PAST_APPROVAL_SHARE, rng=rng))
    return _fit(auto_loan().feature_set.derive(loans.columns), loans.defaults)


def expected_profit(product: Product, applicants: Applicants) -> FloatArray:
    """What an offer to each applicant is truly worth, after take-up."""
    per_unit = product.economics.profit_per_unit(applicants.true_pd)
    profit: FloatArray = Behaviour().take_up * applicants.columns["loan_amount"] * per_unit
    return profit


def simulate_world(
    *,
    soft_effect: float,
    epsilon: float,
    years: int,
    per_month: int,
    seed: int,
    progress: Callable[[str], None] = lambda _: None,
) -> World:
    """Each January, both lenders retrain on their own matured loans. Their appetite stays put."""
    lender, rng = Lender(soft_effect), np.random.default_rng(seed)
    model = first_model(lender, rng)
    applications = simulate_applications(
        lender, start=dt.date(_FIRST_YEAR, 1, 1), months=12 * years, per_month=per_month, rng=rng
    )
    arms = []
    for rate in (epsilon, 0.0):
        progress(f"Lending for {years} years at soft effect {soft_effect:g}, epsilon {rate:g}")
        product = auto_loan().model_copy(update={"holdout": Holdout(epsilon=rate)})
        arms.append(_lend(product, applications, model, years, rng))
    return World(soft_effect, *arms)


def _lend(
    product: Product,
    applications: Applications,
    model: RiskModel,
    years: int,
    rng: np.random.Generator,
) -> list[Year]:
    columns = product.feature_set.derive(applications.applicants.columns)
    desk, retrained = Desk(applications, rng), []
    year_of = applications.applied_on.astype("M8[Y]").astype(int) + 1970 - _FIRST_YEAR
    pd = np.empty(len(applications))
    for year in range(years):
        log = desk.log(product, as_of=dt.date(_FIRST_YEAR + year, 1, 1))
        retrained.append(bool(log.labels.known.any()))
        if retrained[-1]:
            model = _retrain(product, log, columns)
        pd[year_of == year] = model.pd(take_rows(columns, year_of == year))
        low, high = np.quantile(pd[year_of == year], _CUTOFF_QUANTILES).tolist()
        policy = product.policy.model_copy(update={"approve_below": low, "decline_from": high})
        year_end = dt.date(_FIRST_YEAR + year + 1, 1, 1)
        desk.decide(product.model_copy(update={"policy": policy}), pd, before=year_end)
    log = desk.log(product, as_of=dt.date(_FIRST_YEAR + years + 1, 12, 31))
    profit, truth = expected_profit(product, applications.applicants), applications.applicants

    def summary(year: int) -> Year:
        rows = year_of == year
        declined = rows & (log.verdict == DECLINE) & ~log.ruled
        return Year(
            year=year + 1,
            retrained=retrained[year],
            approval_rate=float(log.policy_approved[rows].mean()),
            auc=auc(score=pd[rows], defaulted=truth.defaults[rows]),
            declined_predicted=float(pd[declined].mean()) if declined.any() else None,
            declined_true=float(truth.true_pd[declined].mean()) if declined.any() else None,
            declined_measured=measure_segment(log, declined, log.approval_probability).default_rate,
            profit=float((profit * log.approved)[rows].mean()),
            holdout_cost=float((-profit * log.overridden)[rows].mean()),
        )

    return [summary(year) for year in range(years)]


def _retrain(product: Product, log: DecisionLog, columns: Columns) -> RiskModel:
    if product.holdout.is_on:
        chosen = training_rows(log)
        return _fit(take_rows(columns, chosen.rows), chosen.defaulted, chosen.weights)
    # With no holdout, a lender trains on every loan that it has, manual approvals included.
    rows = np.flatnonzero(log.labels.known)
    return _fit(take_rows(columns, rows), log.labels.defaulted[rows])


def _fit(columns: Columns, defaulted: BoolArray, weights: FloatArray | None = None) -> RiskModel:
    return fit_risk_model(
        features=auto_loan().feature_set,
        columns=columns,
        defaulted=defaulted,
        weights=weights,
        settings=_MODEL,
    ).model
