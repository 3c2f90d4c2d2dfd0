import datetime as dt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counterlend_models.errors import NotIdentifiedError
from counterlend_models.holdout.backtest import run_trials
from counterlend_models.holdout.draws import draw_probabilities
from counterlend_models.holdout.planning import Budget, plan_holdout
from counterlend_models.simulator.lender import Lender, auto_loan

PEOPLE = Lender().applicants(12_000, np.random.default_rng(0))
ROWS = {
    "pd": PEOPLE.true_pd,
    "amount": PEOPLE.columns["loan_amount"],
    "ruled": PEOPLE.columns["fraud_flag"] == 1,
}


def plan(**changes):
    usual = {"monthly_applications": 1_000, "take_up": 1.0, "start": dt.date(2027, 1, 1)}
    return plan_holdout(auto_loan(), **ROWS | usual | changes)


def test_the_forecast_margin_is_what_the_estimator_then_gives():
    result = plan(budget=Budget("expected_loss", 40_000))
    question = result.forecast.next_points
    probability = draw_probabilities(result.holdout, **ROWS)
    rows = (probability > 0) & (ROWS["pd"] >= question.from_pd) & (ROWS["pd"] < question.to_pd)
    trials = run_trials(
        pd=ROWS["pd"][rows],
        probability=probability[rows],
        defaulted=PEOPLE.defaults[rows],
        repeats=100,
        rng=np.random.default_rng(1),
    )
    year = question.planned[-1]
    assert year.ready_on == dt.date(2028, 12, 31)
    assert rows.mean() == pytest.approx(0.1, abs=0.003)
    assert year.loans == pytest.approx(probability[rows].sum())
    # These 1,200 rows' own default rate moves the width by 3% per standard error.
    assert year.margin == pytest.approx(trials.mean_interval_width / 2, rel=0.09)
    assert question.variance_ratio < 1 / 3 < 1 < result.forecast.declined.variance_ratio


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    unit=st.sampled_from(["amount", "expected_loss", "count"]),
    size=st.floats(0, 9),
    points=st.floats(1, 100),
    decimals=st.sampled_from([1, 2, 9]),
)
def test_every_plan_keeps_to_its_budget_and_leaves_no_band_out(unit, size, points, decimals):
    rows = ROWS | {"pd": ROWS["pd"].round(decimals)}
    result = plan(**rows, budget=Budget(unit, 10**size), points=points)
    drawn = draw_probabilities(result.holdout, **rows) * (rows["pd"] >= 0.12)
    cost = {"count": 1, "amount": rows["amount"]}.get(unit, 0.6 * rows["pd"] * rows["amount"])
    # Rates are rounded to three figures.
    assert (drawn * cost).sum() / 12 <= 10**size * 1.005
    assert min(result.holdout.epsilon, *(band.epsilon for band in result.holdout.bands)) > 0
    assert result.holdout.max_pd == 0.6


def test_a_plan_needs_applicants_who_are_turned_down():
    with pytest.raises(NotIdentifiedError, match="declines included"):
        plan(pd=ROWS["pd"].clip(max=0.1), budget=Budget("count", 50))


def test_a_money_budget_needs_amounts():
    with pytest.raises(NotIdentifiedError, match="must be a count"):
        plan(amount=np.full(12_000, np.nan), budget=Budget("amount", 5e5))
