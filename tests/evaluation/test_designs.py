"""Each design against published results, another implementation and a known truth."""

import warnings

import numpy as np
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import evaluation_worlds as worlds
from benchmarks.evaluation_coverage import measure
from benchmarks.evaluation_published import STUDIES
from counterlend_models.evaluation.did import estimate_did
from counterlend_models.evaluation.dml import estimate_dml
from counterlend_models.evaluation.inference import critical_value
from counterlend_models.evaluation.instrument import leniency
from counterlend_models.evaluation.iv import estimate_iv
from counterlend_models.evaluation.nuisance import Learning
from counterlend_models.evaluation.rdd import estimate_rdd

QUICK = Learning(folds=2, trees=15)


def rng(seed=0):
    return np.random.default_rng(seed)


def feols(formula, vcov, **columns):
    import pyfixest

    with warnings.catch_warnings(action="ignore"):
        fit = pyfixest.feols(formula, pandas.DataFrame(columns), vcov=vcov)
    return fit.coef()["treatment"], fit.se()["treatment"]


@pytest.mark.parametrize("study", STUDIES)
def test_published_results_are_reproduced(study, real_data, tmp_path):
    for name, ours, published, tolerance in study(real_data / "causal", tmp_path):
        assert ours == pytest.approx(published, abs=tolerance), name


@pytest.mark.parametrize("case", ["iv", "leniency", "twfe", "staggered", "tied", "fuzzy"])
def test_intervals_cover_the_truth(case):
    found = measure(case, runs=60)
    # Three Monte Carlo errors at 60 runs. The benchmark makes 1,000.
    assert found["coverage"] >= 0.865
    assert abs(found["bias in standard deviations"]) < 0.39


def test_two_way_effects_agree_with_pyfixest_on_ragged_rows():
    data = worlds.rollout(rng(), [5, 99] * 100, loans=4)[0]
    kept = rng().random(len(data["unit"])) < 0.6
    data = {name: column[kept] for name, column in data.items()}
    ours = estimate_did(**data)
    effect, error = feols("outcome ~ treatment | unit + time", {"CRV1": "unit"}, **data)
    assert (ours.method, ours.estimate) == ("twfe", pytest.approx(effect, abs=1e-7))
    # The small-sample corrections differ, by about one part in the 200 clusters.
    assert ours.std_error == pytest.approx(error, rel=0.01)


def test_instruments_agree_with_pyfixest_with_absorbed_categories_and_clusters():
    data = worlds.encouraged(rng())[0]
    branch, town = rng(1).integers(0, 40, 4_000), rng(2).integers(0, 5, 4_000)
    income = data.pop("controls")["income"]
    controls = {"income": income, "twice": 2 * income, "town": town.astype(str).astype(object)}
    ours = estimate_iv(**data, controls=controls, clusters=branch)
    model = "outcome ~ income | town | treatment ~ instrument"
    effect, error = feols(
        model, {"CRV1": "branch"}, **data, income=income, town=town, branch=branch
    )
    # The errors differ in whether n or n − 1 corrects them.
    assert (ours.estimate, ours.std_error) == pytest.approx((effect, error), rel=1e-3)
    assert any("determine twice" in note for note in ours.notes)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 3), st.floats(-9, 9)), min_size=1, max_size=15))
def test_leniency_never_holds_a_case_s_own_decision(cases):
    officer, decided = (
        np.array(column) for column in zip(*cases, *((k, 0.0) for k, _ in cases), strict=True)
    )
    others = [
        np.delete(decided, i)[np.delete(officer, i) == k].mean() for i, k in enumerate(officer)
    ]
    assert leniency(decided, officer) == pytest.approx(others, abs=1e-9)


@settings(max_examples=10)
@given(st.floats(1e-4, 1e4), st.integers(0, 99))
def test_a_discontinuity_is_the_same_in_any_units_order_or_direction(scale, seed):
    data = worlds.threshold(rng(), 2_000, tied=True)[0]
    order, plain = rng(seed).permutation(2_000), estimate_rdd(**data)
    mirrored = estimate_rdd(
        outcome=data["outcome"][order],
        running=-scale * data["running"][order],
        cutoff=-scale * 660,
        ties="below",
    )
    assert (-mirrored.estimate, mirrored.std_error) == pytest.approx(
        (plain.estimate, plain.std_error), rel=1e-5
    )


def test_the_default_method_follows_the_pattern_of_adoption():
    patterns = {
        "twfe": [5] * 6 + [99] * 9,
        "staggered": [3, 6, 99] * 4,
        "synthetic": [6] + [99] * 9,
    }
    for method, adoption in patterns.items():
        assert estimate_did(**worlds.rollout(rng(), adoption)[0]).method == method


def test_growing_effects_mislead_fixed_effects_but_not_cohorts():
    data = worlds.rollout(rng(), [2, 5, 8] * 10, loans=400, growth=0.015)[0]
    cohorts, forced = estimate_did(**data), estimate_did(**data, method="twfe")
    # With nobody untreated at the end, only periods 2 to 7 of two cohorts have controls.
    truth = -0.04 - 0.015 * (2.5 + 1) / 2
    assert "not yet treated" in cohorts.variation
    assert cohorts.estimate == pytest.approx(truth, abs=3 * cohorts.std_error)
    assert forced.estimate > truth + 3 * forced.std_error
    assert forced.check("adoption").status == "failed"


@pytest.mark.parametrize(("method", "binary"), [("linear", False), ("aipw", True)])
def test_adjustment_recovers_an_effect_that_the_plain_comparison_misses(method, binary):
    data, truth = worlds.confounded(rng(), 20_000, binary=binary)
    found = estimate_dml(**data, method=method, effect_learner=None, learning=QUICK)
    assert found.estimate == pytest.approx(truth, abs=3 * found.std_error)
    assert abs(found.diagnostics["unadjusted"] - truth) > 4 * found.std_error


@pytest.mark.parametrize("learner", ["forest", "s", "t", "x"])
def test_each_learner_finds_who_is_affected(learner):
    x, noise, treated = rng().normal(size=(3, 3_000))
    treated, x[:30] = (treated > 0) * 1.0, np.nan
    kind = np.where(x > 0, "new", "used").astype(object)
    found = estimate_dml(
        outcome=treated * (x > 0) + noise / 2,
        treatment=treated,
        controls={"x": x, "kind": kind},
        by={"kind": kind},
        effect_learner=learner,
        learning=QUICK,
    )
    for breakdown, ends in zip(found.diagnostics["segments"], ([1, 0], [0, 1]), strict=True):
        first, *_, last = breakdown.segments
        # Three errors in a quarter of 1,500 rows.
        assert [first.estimate, last.estimate] == pytest.approx(ends, abs=0.17)
        assert breakdown.p_value < 1e-6


def test_a_confounder_as_strong_as_the_robustness_value_explains_the_effect_away():
    hidden, x, a, b = rng().normal(size=(4, 20_000))
    found = estimate_dml(
        outcome=x + hidden + 2 * a,
        treatment=x + hidden + 2 * b,
        controls={"x": x},
        effect_learner=None,
        learning=QUICK,
    )
    # There is no effect, and `hidden` is a fifth of what x leaves of each. The error is 0.007.
    assert found.diagnostics["robustness_value"] == pytest.approx(0.2, abs=0.02)


def test_a_branch_number_holds_the_branch_fixed():
    draws, officer = rng().random((2, 8_000)), np.arange(8_000) % 40
    risk = rng().permutation(10)[branch := officer // 4] / 10
    found = estimate_iv(
        outcome=(draws[0] < 0.05 + 0.3 * risk) * 1.0,
        treatment=(draws[1] < 0.2 + 0.4 * risk + 0.08 * (officer % 4)) * 1.0,
        officer=officer,
        controls={"branch": branch * 1.0},
    )
    assert abs(found.estimate) < 3 * found.std_error


def test_an_offer_made_at_random_within_numbered_branches_is_compared_within_them():
    draws, branch = rng().random((3, 8_000)), np.arange(8_000) % 10
    risk = np.array([9, 0, 8, 1, 5, 4, 2, 7, 3, 6])[branch] / 10
    offer = (draws[0] < 0.1 + 0.8 * risk) * 1.0
    data = {
        "outcome": (draws[1] < 0.05 + 0.4 * risk) * 1.0,
        "treatment": (draws[2] < 0.2 + 0.5 * offer) * 1.0,
    }
    found = estimate_iv(**data, instrument=offer, controls={"branch": branch * 1.0})
    # There is no effect. A line through the numbers, as for fractions, finds one.
    assert abs(found.estimate) < 3 * found.std_error
    along_a_line = estimate_iv(**data, instrument=offer, controls={"branch": branch + 0.5})
    assert along_a_line.estimate > 6 * along_a_line.std_error


def test_a_whole_number_that_fixes_the_instrument_stays_a_line():
    data = worlds.encouraged(rng())[0]
    size = 2 * rng(1).integers(0, 20, 4_000) + data["instrument"]
    whole, fraction = (estimate_iv(**data | {"controls": {"size": size + x}}) for x in (0, 0.5))
    assert whole.estimate == pytest.approx(fraction.estimate)


def test_a_borrower_s_other_loans_do_not_pass_for_leniency():
    data = worlds.officers(rng(), 2_000)[0]
    once = estimate_iv(**data)
    repeated = {name: column.repeat(4) for name, column in data.items()}
    found = estimate_iv(**repeated, clusters=np.arange(2_000).repeat(4))
    # Only the corrections for degrees of freedom differ.
    assert (found.estimate, found.std_error, found.diagnostics["first_stage_f"]) == pytest.approx(
        (once.estimate, once.std_error, once.diagnostics["first_stage_f"]), rel=2e-3
    )
    assert estimate_iv(**data, clusters=data["officer"]).estimate == pytest.approx(once.estimate)


def test_the_dynamic_effect_leaves_out_lags_that_rest_on_one_adopter():
    unit, time = (grid.ravel() for grid in np.mgrid[:40, :16])
    treated = time >= np.select([unit == 0, unit < 10], [2, 14], 99)
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        drift = rng.normal(size=(40, 16)).cumsum(axis=1).ravel()
        found = estimate_did(outcome=treated + drift, treatment=treated * 1.0, unit=unit, time=time)
        fit = found.diagnostics["dynamic"]
        covered.append(abs(fit.estimate - 1) < critical_value(fit.freedom) * fit.std_error)
    # Three Monte Carlo standard errors at 100 draws.
    assert np.mean(covered) > 0.88
