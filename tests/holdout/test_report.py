import datetime as dt

import numpy as np
import orjson
import pytest
from scipy.stats import binomtest

from counterlend_models.errors import NotIdentifiedError
from counterlend_models.holdout.cutoffs import cutoff_report
from counterlend_models.holdout.draw_check import check_draws
from counterlend_models.holdout.estimation import Sample
from counterlend_models.holdout.report import holdout_report, measure_segment
from counterlend_models.holdout.retraining import training_rows
from counterlend_models.product import Holdout
from counterlend_models.simulator.desk import Desk
from counterlend_models.simulator.history import simulate_applications
from counterlend_models.simulator.lender import Lender, auto_loan
from tests.holdout.logs import covers, make_log


def report(log):
    return holdout_report(log, economics=auto_loan().economics)


def world(rng, count=20_000):
    """The model gives half the true risk."""
    pd = rng.uniform(0.01, 0.3, count)
    return {"pd": pd, "defaults": rng.random(count) < 2 * pd, "rng": rng}


@pytest.mark.parametrize("defaults", [0, 3, 60])
def test_a_simple_random_sample_gets_scipys_wilson_interval(defaults):
    order = np.arange(1_200)
    sample = Sample(
        pd=np.full(1_200, 0.2),
        probability=np.full(1_200, 0.05),
        observed=order < 60,
        defaulted=order < defaults,
    )
    figure = sample.default_rate().figure
    assert figure.estimate == pytest.approx(defaults / 60, abs=1e-8)
    expected = binomtest(defaults, 60).proportion_ci(method="wilson")
    assert figure.interval == pytest.approx(tuple(expected), abs=1e-8)


def test_a_falling_holdout_rate_is_weighted_row_by_row():
    """py-why/EconML#584: re-estimated propensities gave absurd effects from a randomised trial."""
    rng, count = np.random.default_rng(0), 6_000
    later, ineligible = np.arange(count) >= count / 2, np.arange(count) % 5 == 0
    # The rate falls just as the risk rises, unseen by the model: a plain mean would give 15%.
    risk = np.where(ineligible, 0.9, np.where(later, 0.4, 0.1))
    probability = np.where(ineligible, 0, np.where(later, 0.01, 0.05))
    figures = []
    for _ in range(600):
        pd, defaults = rng.uniform(0.15, 0.3, count), rng.random(count) < risk
        log = make_log(pd=pd, defaults=defaults, probability=probability, rng=rng)
        figures.append(measure_segment(log, pd > 0, log.approval_probability).default_rate)
    # Three Monte Carlo standard errors at 600 draws.
    assert np.mean([covers(figure, 0.25) for figure in figures]) == pytest.approx(0.95, abs=0.027)
    assert np.mean([figure.estimate for figure in figures]) == pytest.approx(0.25, abs=0.007)
    assert report(log).unmeasured.applicants == ineligible.sum()
    unreached = measure_segment(log, ineligible, log.approval_probability).default_rate
    assert unreached.estimate is None
    assert "Not identified" in unreached.reason
    with pytest.raises(NotIdentifiedError, match="no chance"):
        log.sample(ineligible).default_rate()


def test_manual_approvals_move_no_estimate_and_no_training_row():
    plain = make_log(**world(np.random.default_rng(1)), probability=0.05)
    same = world(np.random.default_rng(1))
    picked = make_log(**same, probability=0.05, approved_by_hand=~same["defaults"])
    assert report(picked).unmeasured.manual_approvals > 5_000
    assert report(picked).declined == report(plain).declined
    assert report(picked).all_applicants == report(plain).all_applicants
    np.testing.assert_array_equal(training_rows(picked).rows, training_rows(plain).rows)


def test_a_spent_budget_does_not_make_all_applicants_look_safer():
    given = world(np.random.default_rng(2), 60_000)
    result = report(make_log(**given, probability=0.2 * (np.arange(60_000) % 3 == 0)))
    rate = given["defaults"].mean()
    # Dropping the unreached would give 0.18 against 0.214; the error is about 0.003.
    assert result.all_applicants.brier.uncertainty == pytest.approx(rate * (1 - rate), abs=0.01)
    assert result.all_applicants.auc.estimate > result.approved_only.auc.interval[1]
    for band in result.calibration:
        # At least three standard errors in every band.
        measured = band.measured
        assert measured.default_rate.estimate == pytest.approx(2 * measured.predicted, abs=0.04)


def test_an_applicants_repeated_loans_add_no_precision():
    once = {name: np.repeat(x, 4) for name, x in world(np.random.default_rng(3), 1_000).items()}
    once["rng"] = np.random.default_rng(3)
    apart = report(make_log(**once, probability=0.0)).approved
    together = report(make_log(**once, probability=0.0, applicant=np.arange(4_000) // 4)).approved
    # The PD explains under 2% of the variance, which is all that keeps this from being exact.
    assert together.effective_loans == pytest.approx(apart.loans / 4, rel=0.03)


def test_cost_counts_overrides_only():
    given = world(np.random.default_rng(4))
    log = make_log(**given, probability=0.05)
    outcomes, cost = given["defaults"][log.drawn & (log.pd >= 0.12)], report(log).cost
    assert cost.overrides == len(outcomes) < log.drawn.sum()
    assert cost.net_cost == pytest.approx(600 * outcomes.sum() - 120 * (~outcomes).sum())


def test_a_default_after_the_horizon_costs_money_and_moves_no_rate():
    given, later = world(np.random.default_rng(4)), np.arange(20_000) % 4 == 0
    log = make_log(**given, probability=0.05, defaults_later=later)
    plain = make_log(**world(np.random.default_rng(4)), probability=0.05)
    lost, result = (given["defaults"] | later)[log.overridden], report(log)
    assert result.cost.net_cost == pytest.approx(600 * lost.sum() - 120 * (~lost).sum())
    assert result.cost.later_defaults == lost.sum() - report(plain).cost.defaults > 0
    assert result.declined == report(plain).declined
    counted = cutoff_report(log, product=auto_loan()).later_defaults
    assert counted == (log.approved & later & ~given["defaults"]).sum()


def test_training_weights_stand_for_the_declined_who_could_not_be_drawn():
    given = world(np.random.default_rng(8), 60_000)
    log = make_log(**given, probability=0.2 * (np.arange(60_000) % 4 == 0))
    chosen = training_rows(log)
    # Dropping them would give 0.21. Three standard errors at about 1,900 holdout loans.
    assert np.average(chosen.defaulted, weights=chosen.weights) == pytest.approx(0.31, abs=0.025)


def test_draws_that_fall_short_of_their_probabilities_fail_the_check():
    given = world(np.random.default_rng(5))
    assert check_draws(make_log(**given, probability=0.05)).passed
    short = make_log(**given, probability=0.05, drawn=given["rng"].random(20_000) < 0.05 * 0.57)
    assert "Draws do not match" in report(short).warnings[0]
    exact = binomtest(int(short.drawn.sum()), 20_000, 0.05, alternative="less").pvalue
    assert check_draws(short).slices[0].p_value == pytest.approx(2 * exact, rel=1e-6, abs=0)


def test_training_weights_restore_the_population_and_append_a_tape():
    given = world(np.random.default_rng(6))
    log = make_log(**given, probability=0.1)
    chosen = training_rows(log)
    assert set(chosen.weights[log.policy_approved[chosen.rows]]) == {1}
    # Three standard errors at about 1,200 holdout loans.
    assert np.average(chosen.defaulted, weights=chosen.weights) == pytest.approx(0.31, abs=0.03)
    both = training_rows(log, usable=log.pd < 0.2, tape_defaulted=np.ones(7, dtype=bool))
    assert log.pd[both.rows].max() < 0.2
    assert both.weights[len(both.rows) :].tolist() == [1] * 7


def history(holdout, *, before, as_of):
    rng, product = np.random.default_rng(7), auto_loan().model_copy(update={"holdout": holdout})
    applications = simulate_applications(
        Lender(), start=dt.date(2024, 1, 1), months=6, per_month=600, rng=rng
    )
    desk = Desk(applications, rng)
    desk.decide(product, applications.applicants.true_pd, before=dt.date.fromisoformat(before))
    return applications, desk.log(product, as_of=dt.date.fromisoformat(as_of), groups=True)


@pytest.mark.parametrize(
    ("epsilon", "before", "as_of", "reason"),
    [
        (0.05, "2023-01-01", "2024-07-01", "no decisions yet"),
        (0.05, "2024-07-01", "2024-07-01", "due on 2025-01-31"),
        (0.0, "2024-07-01", "2026-01-01", "has not reached"),
        (0.003, "2024-07-01", "2026-01-01", "Too few loans"),
    ],
)
def test_a_reason_stands_in_for_a_number(epsilon, before, as_of, reason):
    log = history(Holdout(epsilon=epsilon), before=before, as_of=as_of)[1]
    result = orjson.loads(orjson.dumps(report(log)))
    assert result["declined"]["default_rate"]["estimate"] is None
    assert reason in result["declined"]["default_rate"]["reason"]
    assert result["all_applicants"]["auc"]["estimate"] is None
    assert (result["approved"]["default_rate"]["estimate"] is None) == (as_of < "2026")
    cutoffs = orjson.loads(orjson.dumps(cutoff_report(log, product=auto_loan())))
    assert cutoffs["cutoffs"][-1]["value"]["profit"]["reason"]
    assert (cutoffs["recommendation"]["approve_below"] or 0) <= 0.12


def test_a_simulated_history_keeps_the_services_rules_and_labels_come_out_true():
    holdout = Holdout(epsilon=0.3, monthly_budget=300_000.0)
    applications, log = history(holdout, before="2024-07-01", as_of="2027-01-01")
    month = log.decided_on.astype("M8[M]").astype(int)
    spent = np.bincount(month - month.min(), log.amount * log.overridden)
    assert (spent <= 300_000).all()
    assert (spent > 280_000).all()
    assert np.bincount(log.applicant).max() > 1
    assert np.bincount(log.applicant, log.probability > 0).max() == 1
    assert check_draws(log).passed
    known, truth = log.labels.known, applications.applicants.defaults
    assert (applications.ends_in_default & ~truth & known).any()
    np.testing.assert_array_equal(
        known, log.approved & applications.takes_up & applications.reported
    )
    np.testing.assert_array_equal(log.labels.defaulted[known], truth[known])
