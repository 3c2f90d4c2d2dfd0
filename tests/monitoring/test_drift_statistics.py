"""The drift monitor's statistics, against known truths and other implementations."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from counterlend_models.arrays import expit
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.monitors.book import add_terms
from counterlend_models.monitors.policy_shift import window_effect
from counterlend_models.monitors.psi import Histogram, homogeneity_p_value, psi
from counterlend_models.monitors.significance import rise_p_value
from counterlend_models.monitors.signs import partial_slopes
from counterlend_models.monitors.tape import starved_share
from counterlend_models.risk.banding import MISSING, OTHER

NUMBERS = st.lists(st.floats() | st.sampled_from([0.0, 1.0, 0.43]), max_size=60).map(np.array)


def index(before, after):
    histogram = Histogram.of(before)
    return psi(reference=histogram.counts, current=histogram.count(after))


def test_psi_is_the_symmetric_divergence_of_the_deciles():
    rng = np.random.default_rng(0)
    moved = np.diff(stats.norm.cdf(stats.norm.ppf(np.linspace(0, 1, 11)), loc=0.5))
    truth = stats.entropy(moved, np.full(10, 0.1)) + stats.entropy(np.full(10, 0.1), moved)
    before, after = rng.normal(size=100_000), rng.normal(0.5, size=100_000)
    assert index(before, after) == pytest.approx(truth, rel=0.04)


@settings(max_examples=60)
@given(NUMBERS, NUMBERS)
def test_any_numbers_give_a_finite_psi_and_every_row_has_a_bin(before, after):
    histogram = Histogram.of(before)
    assert (histogram.counts.sum(), histogram.count(after).sum()) == (len(before), len(after))
    assert len(histogram.labels) == len(histogram.counts)
    assert 0 <= index(before, after) < np.inf
    assert index(before, before) == 0


def test_empty_bins_missing_values_and_constants_all_move_the_psi():
    values = np.arange(1000.0)
    assert 0.1 < index(values, values[100:]) < 1
    assert 5 < index(values, np.full(500, np.nan)) < np.inf
    assert 5 < index(np.full(500, np.nan), values) < np.inf
    assert index(np.zeros(500), np.resize([0.0, 0.0, 1.0], 500)) > 1


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (np.array(["own"] * 99 + ["ann lee"] * 9 + [None], object), ["own", OTHER, MISSING]),
        (np.array([0.0] * 99 + [48213.0] * 9), ["under 0", "0", "over 0", MISSING]),
        (
            np.r_[np.zeros(200), 1000 * np.arange(1.0, 16)],
            ["under 1,000", "1,000 or more", MISSING],
        ),
    ],
)
def test_a_value_that_few_applicants_have_is_not_named(values, labels):
    assert Histogram.of(values).labels == labels


def test_nor_is_a_rare_value_of_the_training_tape():
    bins = [("0", 99), ("7", 3), ("12", 40), ("48,213", 1), (MISSING, 5)]
    histogram = Histogram.labelled(bins, is_category=False)
    assert histogram.labels == ["under 0", "0", "12", "over 12", MISSING]
    tape = np.repeat([0, 7, 12, 48_213, np.nan], [count for _, count in bins])
    assert histogram.counts.tolist() == histogram.count(tape).tolist() == [0, 102, 40, 1, 5]


def test_the_tests_of_counts_agree_with_scipy():
    table = np.array([[40, 25, 30, 1], [20, 35, 28, 6]])
    either = [stats.chi2_contingency(table, lambda_=power).pvalue for power in (0, 1)]
    assert homogeneity_p_value(reference=table[0], current=table[1]) == pytest.approx(max(either))
    exact = stats.fisher_exact([[9, 41], [12, 188]], alternative="greater").pvalue
    assert rise_p_value(before=12, of_before=200, after=9, of_after=50) == pytest.approx(exact)


def test_added_terms_agree_with_statsmodels():
    rng = np.random.default_rng(0)
    offset, base, *added = rng.normal(size=(4, 2_000))
    outcome = rng.random(2_000) < expit(offset - 1 + 0.5 * base + 0.15 * added[0])
    design = sm.add_constant(np.column_stack([base, *added]))
    small, large = (sm.Logit(outcome, design[:, :n], offset=offset).fit(disp=0) for n in (2, 4))
    found = add_terms(outcome, [base], np.column_stack(added), offset)
    assert found.coefficients == pytest.approx(large.params[2:], abs=1e-3)
    assert found.p_value == pytest.approx(stats.chi2.sf(2 * (large.llf - small.llf), 2), rel=0.02)


def test_no_selection_of_applicants_starves_a_bin_of_the_tape():
    applicants, tape = np.full(5, 2_000), np.array([4_000, 4_000, 2_000, 0, 0])
    options = {"tape": tape, "approved": 0.5, "level": 0.001}
    assert psi(reference=tape, current=applicants) > 1
    assert starved_share(current=applicants, **options) == 0
    assert starved_share(current=np.array([500, 2_000, 2_000, 2_000, 3_500]), **options) == 0.4


@pytest.mark.parametrize("added", [0, 0.5])
def test_the_policy_shift_covers_the_truth_despite_a_riskier_mix_and_a_wrong_model(added):
    rng, covered, naive = np.random.default_rng(0), 0, 0
    for _ in range(60):
        x, unmodelled = rng.normal(size=(2, 2_000))
        recent = rng.random(2_000) < expit(0.5 * x + 0.5 * unmodelled)
        log_odds = x + 0.6 * unmodelled - 2
        defaulted = rng.random(2_000) < expit(log_odds + added * recent)
        truth = np.mean(expit(log_odds + added) - expit(log_odds))
        effect, variance, _ = window_effect(
            defaulted=defaulted, recent=recent, risk=x - 2, controls=[x, unmodelled]
        )
        reach = 1.96 * variance**0.5
        covered += abs(effect - truth) < reach
        naive += abs(defaulted[recent].mean() - defaulted[~recent].mean() - truth) < reach
    assert covered >= 54
    assert naive == 0


def test_windows_with_no_like_loans_are_not_compared():
    x = np.linspace(-3, 3, 400)
    with pytest.raises(NotIdentifiedError, match="too unlike"):
        window_effect(defaulted=np.arange(400) % 5 == 0, recent=x > 0, risk=x, controls=[x])


def test_the_probe_finds_a_slope_that_confounding_reverses():
    rng = np.random.default_rng(0)
    strength, own = rng.normal(size=(2, 20_000))
    size = strength + 0.7 * own
    pd = (0.4 + 0.04 * size - 0.12 * strength).clip(0, 1)
    loans = {"defaulted": rng.random(20_000) < pd, "pd": pd, "controls": [strength[:, None]]}
    response, effect, variance = partial_slopes(treatment=size, **loans)
    assert np.corrcoef(size, loans["defaulted"])[0, 1] < 0
    assert response == pytest.approx(0.04, abs=0.001)
    assert abs(effect - 0.04) < 3 * variance**0.5 < 0.02
    assert partial_slopes(treatment=2 * strength, **loans) is None
