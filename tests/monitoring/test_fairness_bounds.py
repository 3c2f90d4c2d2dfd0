import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import binomtest

from counterlend_models.monitors.fairness_bounds import (
    RISK_95,
    Counts,
    ratio_lower,
    ratio_upper,
    ratios_to_rank,
)
from counterlend_models.monitors.fairness_ratios import compare


def counts(*pairs):
    return Counts(*np.array(pairs).T)


@pytest.mark.parametrize(("top", "bottom"), [((30, 100), (45, 90)), ((3, 40), (1, 500))])
def test_a_ratio_agrees_with_its_defining_equation_on_scipys_exact_bounds(top, bottom):
    (p, a), (q, b) = ((k / n, binomtest(k, n).proportion_ci()) for k, n in (top, bottom))
    low = brentq(lambda r: p - r * q - np.hypot(p - a.low, r * (b.high - q)), 0, 1e6)
    high = brentq(lambda r: p - r * q + np.hypot(a.high - p, r * (q - b.low)), 0, 1e6)
    found = [bound(counts(top), counts(bottom), RISK_95)[0] for bound in (ratio_lower, ratio_upper)]
    assert found == pytest.approx([low, high])


@pytest.mark.parametrize("rank", [8, 15])
@pytest.mark.parametrize("camps", [[0.3], [0.2, 0.5]])
def test_intervals_cover_though_the_reference_is_picked_from_tied_groups(rank, camps):
    rng, sizes, rates = np.random.default_rng(0), 900 // np.arange(1, 16), np.resize(camps, 15)
    truth, covered = rates / np.sort(rates)[rank - 1], []
    for _ in range(200):
        lower, upper = ratios_to_rank(Counts(rng.binomial(sizes, rates), sizes), rank, RISK_95)
        covered.append((lower <= truth) & (truth <= upper))
    # Three Monte Carlo standard errors under 95%, for every group.
    assert np.mean(covered, axis=0).min() > 0.9


def test_intervals_close_in_on_the_truth():
    rates, sizes = np.linspace(0.1, 0.5, 21), np.full(21, 10**7)
    for bound in ratios_to_rank(Counts(np.rint(rates * sizes).astype(int), sizes), 11, RISK_95):
        assert bound == pytest.approx(rates / 0.3, rel=0.01)


def compared(*approvals):
    approved = counts(*approvals, (0, 0))
    return compare([*"abcdefghijkl"], approved, approved.failures, 0.002, 0.01)


def test_a_lucky_small_group_does_not_make_a_slight_gap_material():
    ratios, findings = compared((75_000, 100_000), (73_000, 100_000), (28, 30))
    assert ratios.highest_group == "c"
    assert [row.approval_status for row in ratios.groups] == ["within", "outside", "within"]
    assert findings == []


def test_a_tiny_group_is_never_the_reference():
    ratios, _ = compared((500, 1_000), (450, 1_000), (29, 29))
    assert (ratios.highest_group, ratios.median_group, len(ratios.groups)) == ("a", "a", 2)


def test_denials_alert_against_a_median_of_none():
    ratios, findings = compared((500, 500), (440, 500))
    assert ratios.groups[1].denial_ratio.reason == "The median group had no denial."
    assert [(one.code, one.group) for one in findings] == [("denial_ratio", "b")]


def test_a_large_ratio_of_very_rare_denials_is_not_material():
    ratios, findings = compared((999_000, 10**6), (997_000, 10**6))
    assert ratios.groups[1].denial_ratio.interval[0] > 2.5
    assert findings == []


@settings(max_examples=60)
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(30, 10**6)), min_size=2, max_size=12))
def test_every_ratio_is_finite_or_says_why_not(groups):
    ratios, _ = compared(*((round(rate * size), size) for rate, size in groups))
    for row in ratios.groups:
        for figure in row.approval_ratio, row.denial_ratio:
            if not figure.reason:
                assert 0 <= figure.interval[0] <= figure.estimate <= figure.interval[1] < np.inf
        assert row.approval_ratio.reason or row.approval_ratio.interval[1] <= 1
