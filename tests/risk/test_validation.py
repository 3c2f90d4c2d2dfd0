import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm, spearmanr
from scipy.stats.contingency import association, crosstab
from sklearn.metrics import average_precision_score, brier_score_loss, log_loss, roc_auc_score

from counterlend_models.arrays import expit
from counterlend_models.product import Policy
from counterlend_models.risk.banding import by_period, by_score, by_value
from counterlend_models.risk.performance import Scored
from counterlend_models.risk.profiles import profile_features
from counterlend_models.risk.tolerances import tolerated_policy
from tests.risk.loans import fitted, loans

POLICY = Policy(approve_below=0.2, decline_from=0.8)


def scored(count, rng):
    pd = expit(rng.normal(-1.5, 1.2, count))
    return Scored(pd, rng.random(count) < pd, np.ones(count))


def test_weighted_figures_equal_scikit_learns():
    rng = np.random.default_rng(0)
    plain = scored(3_000, rng)
    pd, weights = plain.pd.round(2).clip(0.01, 0.99), rng.uniform(1, 5, 3_000)
    figures = Scored(pd, plain.defaulted, weights).figures()
    for name, reference in {
        "auc": roc_auc_score,
        "average_precision": average_precision_score,
        "brier": brier_score_loss,
        "log_loss": log_loss,
    }.items():
        expected = reference(plain.defaulted, pd, sample_weight=weights)
        assert figures[name].value == pytest.approx(expected, abs=1e-12)


def test_intervals_cover_the_populations_figures():
    rng = np.random.default_rng(1)
    truth = scored(400_000, rng).figures()
    runs = [scored(500, rng).figures() for _ in range(150)]
    for name, figure in truth.items():
        covered = np.mean([run[name].low <= figure.value <= run[name].high for run in runs])
        # Three and a half Monte Carlo standard errors below 95%.
        assert covered > 0.885, name


def test_the_paired_test_equals_delongs_formula_written_out():
    rng = np.random.default_rng(2)
    one = scored(400, rng)
    other = Scored((one.pd + rng.normal(0, 0.1, 400)).round(1), one.defaulted, one.weights)
    wins = [
        (np.sign(each.pd[one.defaulted, None] - each.pd[~one.defaulted]) + 1) / 2
        for each in (one, other)
    ]
    gap = wins[0] - wins[1]
    error = np.sqrt(gap.mean(1).var() / gap.shape[0] + gap.mean(0).var() / gap.shape[1])
    lead, p_value = one.lead_over(other)
    assert (lead.value, lead.high) == pytest.approx((gap.mean(), gap.mean() + 1.959964 * error))
    assert p_value == pytest.approx(2 * norm.sf(abs(gap.mean()) / error))
    assert one.lead_over(one)[1] == 1


def test_the_paired_test_seldom_parts_two_equally_good_models():
    rng, alarms = np.random.default_rng(3), []
    for _ in range(600):
        base = scored(400, rng)
        one, other = (
            Scored(base.pd + rng.normal(0, 0.1, 400), base.defaulted, base.weights) for _ in "ab"
        )
        alarms.append(one.lead_over(other)[1] < 0.05)
    assert np.mean(alarms) == pytest.approx(0.05, abs=0.027)  # three standard errors


def test_profiles_rank_the_true_drivers_and_agree_with_scipy():
    model, (columns, defaulted, pd) = fitted().model, loans(3_000, seed=4)
    matrix, ones = model.encoder.encode(columns), np.ones(3_000)
    ranked = profile_features(model, columns, Scored(pd, defaulted, ones), matrix[:200], ones[:200])
    found = {profile.name: profile for profile in ranked}
    assert (ranked[0].name, ranked[-1].name) == ("dti", "noise")
    rho = spearmanr(columns["income"], defaulted, nan_policy="omit").statistic
    assert found["income"].correlation == pytest.approx(rho, abs=1e-4)  # rounded to four places
    cramer = association(crosstab(columns["housing"], defaulted).count)
    assert found["housing"].correlation == pytest.approx(cramer, abs=1e-4)
    as_renters = {name: values[:200] for name, values in columns.items()}
    as_renters["housing"] = np.full(200, "rent", dtype=object)
    assert dict(found["housing"].dependence)["rent"] == pytest.approx(model.pd(as_renters).mean())
    assert sum(each.loans for each in found["income"].bins) == 3_000


@settings(max_examples=80)
@given(st.lists(st.floats(-(2.0**100), 2.0**100, width=32) | st.just(np.nan), min_size=1))
def test_every_number_falls_in_one_labelled_band(values):
    labels, place = by_value(np.array(values), 4)
    assert len(labels) <= 6
    assert [labels[index] == "(missing)" for index in place] == np.isnan(values).tolist()


def test_bands_are_labelled_by_their_contents():
    labels, place = by_score(np.repeat([499, 500, 519, 520], 10))
    assert labels == ["under 500", "500 to under 520", "520 or more"]
    assert place[::10].tolist() == [0, 1, 1, 2]
    assert by_period(np.arange("2019-12", "2022-02", dtype="datetime64[M]"))[0][:2] == [
        "2019 Q4",
        "2020 Q1",
    ]
    assert "jane doe" not in by_value(np.array(["a"] * 30 + ["jane doe"], dtype=object), 9)[0]


def test_a_tolerance_of_wrong_rejections_holds_19_times_in_20():
    rng, rates = np.random.default_rng(5), []
    rejected = np.arange(1_200) < 200
    for _ in range(500):
        # Approved applications' scores are uniform, so the true rate is 1 − the cut-off.
        pd = np.where(rejected, np.sqrt(rng.random(1_200)), rng.random(1_200))
        policy = tolerated_policy(
            POLICY,
            pd=pd,
            rejected=rejected,
            weights=np.ones(1_200),
            wrong_rejections=0.05,
            wrong_approvals=0.1,
        )
        rates.append((1 - policy.decline_from, policy.approve_below**2))
    # 5% and three standard errors; and the cut-offs are not needlessly timid.
    assert ((np.array(rates) > [0.05, 0.1]).mean(axis=0) < 0.08).all()
    assert (np.mean(rates, axis=0) > [0.035, 0.06]).all()


def test_too_few_rows_to_vouch_for_a_tolerance_decline_nobody():
    policy = tolerated_policy(
        POLICY,
        pd=np.linspace(0.1, 0.9, 60),
        rejected=np.arange(60) >= 40,
        weights=np.ones(60),
        wrong_rejections=0.01,
        wrong_approvals=None,
    )
    assert (policy.approve_below, policy.decline_from) == (0.2, 1.0)
