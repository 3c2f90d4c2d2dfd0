import dataclasses

import numpy as np
import pytest

from counterlend_models.assessment import APPROVE, DECLINE, REFER
from counterlend_models.holdout.cutoffs import UNASSESSED, cutoff_report, valuing_rows
from counterlend_models.holdout.labels import BAD, GOOD
from counterlend_models.holdout.log import Grouping
from counterlend_models.holdout.rescaling import rescale
from counterlend_models.holdout.valuation import Valuation
from counterlend_models.simulator.lender import auto_loan
from tests.holdout.logs import covers, make_log

PRODUCT = auto_loan()


def cautious_lender(seed=0, count=40_000, probability=0.3, **changes):
    """The model doubles the risk, so loans break even at a PD of 1/3 and not 1/6."""
    rng = np.random.default_rng(seed)
    pd = rng.uniform(0.01, 0.6, count)
    defaults = rng.random(count) < pd / 2
    probability = probability(pd) if callable(probability) else probability
    return make_log(pd=pd, defaults=defaults, probability=probability, rng=rng, **changes), defaults


def test_with_every_outcome_seen_the_curve_is_plain_arithmetic():
    log, defaults = cautious_lender(count=3_000, probability=1.0)
    for point in cutoff_report(log, product=PRODUCT).cutoffs:
        inside = log.pd < point.approve_below
        assert point.approval_rate == pytest.approx(inside.mean())
        assert point.swap_in == (inside & ~log.policy_approved).sum()
        assert point.swap_out == (~inside & log.policy_approved).sum()
        value = point.value
        assert value.default_rate.estimate == pytest.approx(defaults[inside].mean(), abs=1e-9)
        assert value.loss.estimate == pytest.approx((600 * defaults * inside).mean(), abs=1e-9)
        assert value.profit.estimate == pytest.approx(((120 - 720 * defaults) * inside).mean())


def test_the_running_sums_agree_with_the_direct_clustered_estimate():
    log, _ = cautious_lender(count=4_000, applicant=np.arange(4_000) % 700)
    everyone = np.ones(4_000, dtype=bool)
    step = (log.pd * 10).astype(int)
    nested = Valuation(log, everyone, PRODUCT.economics).of_nested(step, 6)[-1]
    direct = log.sample(everyone).default_rate().figure
    assert nested.default_rate.interval == pytest.approx(direct.interval)


def test_profit_intervals_cover_under_partial_take_up_and_a_spent_budget():
    rng, covered = np.random.default_rng(1), []
    for seed in range(300):
        takes_up, reach = rng.random(4_000) < 0.6, np.arange(4_000) % 2
        log, _ = cautious_lender(seed + 9, 4_000, 0.1 * reach, takes_up=takes_up)
        value = Valuation(log, log.labels.matured, PRODUCT.economics).of(log.pd < 0.4)
        covered.append(covers(value.profit, 0.6 * ((120 - 360 * log.pd) * (log.pd < 0.4)).mean()))
    # Three Monte Carlo standard errors at 300 draws.
    assert np.mean(covered) == pytest.approx(0.95, abs=0.038)


def test_the_recommendation_finds_the_true_break_even():
    chosen = cutoff_report(cautious_lender()[0], product=PRODUCT).recommendation
    # Profit is flat at its peak: 0.07 either side gives up under 5% of it.
    assert chosen.approve_below == pytest.approx(1 / 3, abs=0.07)
    assert chosen.clearly_better


def test_the_rows_that_value_the_recommendation_have_no_say_in_it():
    log, _ = cautious_lender()
    status = log.labels.status
    ruined = np.where(valuing_rows(log.applicant) & (status == GOOD) & log.overridden, BAD, status)
    other = dataclasses.replace(log, labels=dataclasses.replace(log.labels, status=ruined))
    before, after = (
        cutoff_report(x, product=PRODUCT, max_default_rate=0.9).recommendation for x in (log, other)
    )
    assert after.approve_below == before.approve_below
    assert after.held_out.profit_change.interval[1] < 0
    assert not after.clearly_better
    # With no limit to meet, nothing justifies the loss.
    unlimited = cutoff_report(other, product=PRODUCT).recommendation
    assert unlimited.approve_below is None
    assert "Keep today's practice" in unlimited.reason


def test_a_ceiling_tightens_the_cutoff_and_a_parity_floor_loosens_it():
    log, _ = cautious_lender()
    poorer = np.random.default_rng(5).random(len(log)) < 0.25 + log.pd
    column = np.where(poorer, "b", "a").astype(object)
    column[::9] = None
    log = dataclasses.replace(log, groups={"area": Grouping.of(column)})

    def recommend(**limits):
        return cutoff_report(log, product=PRODUCT, **limits).recommendation

    # Below a cut-off c, the default rate is (c + 0.01) / 4.
    assert 0.15 < recommend(max_default_rate=0.05).approve_below < 0.19
    approve = log.pd < recommend(min_parity=0.8).approve_below
    assert approve[column == "b"].mean() / approve[column == "a"].mean() >= 0.8
    assert recommend().held_out.parity < 0.75
    assert "meets the constraints" in recommend(max_default_rate=0.05, min_parity=0.8).reason


def test_cutoffs_past_the_holdouts_reach_are_refused():
    log, _ = cautious_lender(probability=lambda pd: 0.3 * (pd <= 0.25))
    report = cutoff_report(log, product=PRODUCT)
    for point in report.cutoffs:
        assert (point.value.profit.estimate is None) == (point.approve_below > 0.25)
    assert report.recommendation.approve_below <= 0.25


def test_a_draft_shows_who_swaps_but_cannot_value_a_dropped_rule():
    ruled = np.arange(40_000) % 20 == 0
    log, _ = cautious_lender(ruled=ruled)
    wanted = (log.pd > 0.05) & (log.pd < 0.2)
    verdict = np.where(wanted & ~ruled, APPROVE, DECLINE)
    verdict[:100] = UNASSESSED
    report = cutoff_report(log, product=PRODUCT, draft_verdict=verdict)
    assert report.draft.swap_in.applicants == (wanted & ~ruled & (log.pd >= 0.12))[100:].sum()
    assert report.draft.swap_out.applicants == (~ruled & (log.pd <= 0.05))[100:].sum()
    # Three standard errors at 1,500 loans.
    assert report.draft.swap_in.default_rate.estimate == pytest.approx(0.08, abs=0.021)
    assert "cannot assess 100" in report.warnings[-1]
    lax = cutoff_report(log, product=PRODUCT, draft_verdict=np.where(wanted, APPROVE, DECLINE))
    assert "hard rule" in lax.draft.profit_change.reason


def referring_lender(seed, count, *, underwriters, probability=0.3):
    """It refers the PDs from 0.12 to the break-even of 1/3."""
    rng = np.random.default_rng(seed)
    pd = rng.uniform(0.01, 0.6, count)
    defaults = rng.random(count) < pd / 2
    verdict = np.select([pd < 0.12, pd < 1 / 3], [APPROVE, REFER], DECLINE)
    by_hand = (verdict == REFER) & underwriters(defaults)
    given = {"pd": pd, "defaults": defaults, "verdict": verdict, "approved_by_hand": by_hand}
    return make_log(**given, probability=probability, rng=rng)


def test_approving_what_underwriters_approve_anyway_gains_nothing():
    log = referring_lender(0, 40_000, underwriters=np.ones_like)
    report = cutoff_report(log, product=PRODUCT, draft_verdict=log.verdict)
    assert not report.recommendation.clearly_better
    assert covers(report.recommendation.held_out.profit_change, 0)
    assert covers(report.manual_profit, ((120 - 360 * log.pd) * (log.verdict == REFER)).mean())
    assert report.draft.profit_change.interval == (0, 0)
    unreviewed = referring_lender(0, 40_000, underwriters=np.zeros_like)
    assert cutoff_report(unreviewed, product=PRODUCT).recommendation.clearly_better


def test_the_cost_of_replacing_skilled_underwriters_is_covered():
    covered = []
    for seed in range(300):
        log = referring_lender(seed, 4_000, underwriters=np.logical_not)
        referred = log.verdict == REFER
        valuation = Valuation(log, log.labels.matured, PRODUCT.economics)
        gain = valuation.gain(log.verdict != DECLINE, unreviewed=referred)
        # They turn down exactly those who would default, each of whom loses 600.
        covered.append(covers(gain, -(600 * log.pd / 2 * referred).mean()))
    # Three Monte Carlo standard errors at 300 draws.
    assert np.mean(covered) == pytest.approx(0.95, abs=0.038)


def test_no_gain_is_claimed_where_no_referral_reached_an_underwriter():
    log = referring_lender(0, 4_000, underwriters=np.ones_like, probability=1.0)
    advice = cutoff_report(log, product=PRODUCT).recommendation
    assert "underwriters" in advice.held_out.profit_change.reason
    assert not advice.clearly_better


def test_rescaled_pds_keep_their_order_and_approve_the_other_models_share():
    rng = np.random.default_rng(0)
    own, other = rng.beta(1, 9, 5_000).round(3), rng.beta(2, 5, 3_000)
    moved = rescale(own, own=own, other=other)
    assert (np.diff(moved[own.argsort()]) >= 0).all()
    for cutoff in 0.1, 0.3, 0.5:
        # Tied PDs move together, and the largest tie holds 1% of them.
        assert (moved < cutoff).mean() == pytest.approx((other < cutoff).mean(), abs=0.01)
