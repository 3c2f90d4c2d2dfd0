"""Data that cannot identify an effect is refused, and a broken assumption fails its check."""

import numpy as np
import pytest

from benchmarks import evaluation_worlds as worlds
from counterlend.evaluation.entries import live_check
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.evaluation.did import estimate_did
from counterlend_models.evaluation.dml import estimate_dml
from counterlend_models.evaluation.iv import estimate_iv
from counterlend_models.evaluation.nuisance import Learning
from counterlend_models.evaluation.rdd import estimate_rdd


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def refused(words):
    return pytest.raises(NotIdentifiedError, match=words)


def test_a_weak_instrument_is_refused(rng):
    with refused("instrument is weak"):
        estimate_iv(**worlds.encouraged(rng, strength=0.03)[0])
    with refused("instrument is weak"):
        estimate_iv(**worlds.officers(rng, spread=0)[0])


def test_officers_who_decide_exactly_alike_are_no_instrument(rng):
    # Leaving a case out then predicts its own decision perfectly, with the wrong sign.
    officer, treatment = np.arange(400) // 20, np.arange(400) % 2 * 1.0
    with refused("instrument is weak"):
        estimate_iv(outcome=rng.random(400), treatment=treatment, officer=officer)


def test_balance_and_placebo_checks_notice_cases_that_are_not_dealt_at_random(rng):
    data = worlds.officers(rng)[0]
    noise = rng.normal(size=4_000)
    for column, status in (noise, "passed"), (noise + data["officer"] / 40, "failed"):
        found = estimate_iv(**data, balance={"score": column}, placebos={"earlier": column})
        assert [found.check(name).status for name in ("balance", "placebo_outcome")] == [status] * 2
    assert estimate_iv(**data).check("balance").status == "untested"


def test_an_instrument_that_pushes_one_group_the_other_way_fails_monotonicity(rng):
    offer, defiant = (rng.random((2, 6_000)) < [[0.5], [0.2]]) * 1.0
    treatment = (rng.random(6_000) < 0.5 + (offer - 0.5) * (0.5 - defiant)) * 1.0
    found = estimate_iv(
        outcome=rng.random(6_000), treatment=treatment, instrument=offer, balance={"young": defiant}
    )
    assert "opposite way in one range of young" in found.check("monotonicity").reading


@pytest.mark.parametrize("method", [None, "twfe", "staggered", "synthetic"])
def test_two_regions_are_too_few_clusters(rng, method):
    with refused("Too few clusters|untreated units, not 1"):
        estimate_did(**worlds.rollout(rng, [5, 99])[0], method=method)


def test_a_handful_of_clusters_is_flagged(rng):
    assert estimate_did(**worlds.rollout(rng, [5, 99] * 3)[0]).check("clusters").status == "failed"


def test_dummies_that_the_fixed_effects_absorb_change_nothing_or_are_refused(rng):
    data = worlds.rollout(rng, [5, 99] * 10)[0]
    group, after = (data["unit"] % 2 == 0) * 1.0, (data["time"] >= 5) * 1.0
    plain, padded = (
        estimate_did(**data),
        estimate_did(**data, controls={"group": group, "after": after}),
    )
    assert (padded.estimate, padded.std_error) == pytest.approx((plain.estimate, plain.std_error))
    with refused("unit effects absorb"):
        estimate_did(**data | {"treatment": group})
    with refused("period effects absorb"):
        estimate_did(**data | {"treatment": after})
    with refused("controls determine"):
        estimate_did(**data, controls={"both": group * after})


def test_a_treatment_that_ends_or_splits_a_period_is_refused(rng):
    data = worlds.rollout(rng, [5, 99] * 10)[0]
    ending = data | {"treatment": data["treatment"] * (data["time"] < 8)}
    with refused("Treatment ends"):
        estimate_did(**ending)
    assert estimate_did(**ending, method="twfe").check("adoption").status == "failed"
    with refused("differs between rows"):
        estimate_did(**data | {"time": data["time"] // 2})


@pytest.mark.parametrize("adoption", [[7, 99] * 20, [7, 7] + [99] * 20])
def test_trends_that_part_beforehand_fail_the_placebo(rng, adoption):
    found = estimate_did(**worlds.rollout(rng, adoption, loans=600, drift=0.03)[0])
    assert live_check(found).status == "failed"
    assert found.method == "synthetic" or found.check("pre_trend").status == "failed"


@pytest.mark.parametrize("for_the_declined", [np.nan, 0.0])
def test_a_cutoff_with_no_outcomes_on_one_side_is_refused(rng, for_the_declined):
    data = worlds.threshold(rng)[0]
    data["outcome"][data["running"] < 660] = for_the_declined
    with refused("only be the level on the other"):
        estimate_rdd(**data)


def test_coarse_scores_a_gap_and_a_cutoff_that_moves_nothing_are_refused(rng):
    data = worlds.threshold(rng)[0]
    with refused("distinct values"):
        estimate_rdd(**data | {"running": (data["running"] / 40).round() * 40})
    with refused("just above the cut-off"):
        estimate_rdd(
            **data | {"running": data["running"] + 500 * (data["running"] >= 660)}, bandwidth=30
        )
    with refused("first-stage F"):
        estimate_rdd(**data, treatment=(rng.random(5_000) < 0.5) * 1.0)


def test_scores_nudged_over_the_cutoff_fail_the_density_test(rng):
    data = worlds.threshold(rng, 20_000)[0]
    assert live_check(estimate_rdd(**data)).status == "passed"
    data["running"] += 10 * ((abs(data["running"] - 655) < 5) & (rng.random(20_000) < 0.4))
    assert "bunch just above" in live_check(estimate_rdd(**data)).reading


@pytest.mark.parametrize("method", ["linear", "aipw"])
@pytest.mark.parametrize("weights", [[1, 0, 0], [1, -1, 0.5]])
def test_approval_by_a_score_has_no_overlap(rng, method, weights):
    x = rng.normal(size=(3, 3_000))
    with refused("No overlap"):
        estimate_dml(
            outcome=(rng.random(3_000) < 0.2) * 1.0,
            treatment=(weights @ x > 0.3) * 1.0,
            controls=dict(zip("abc", x, strict=True)),
            method=method,
            learning=Learning(folds=2),
        )


def test_a_lead_that_one_late_adopter_supplies_raises_no_alarm(rng):
    data = worlds.rollout(rng, [4] * 12 + [14] + [99] * 20, periods=18)[0]
    # Its one bad month would be many of the errors that the controls alone give.
    data["outcome"][(data["unit"] == 12) & (data["time"] == 0)] = 1
    found = estimate_did(**data)
    assert live_check(found).status == "passed"
    assert found.diagnostics["event_study"][0]["std_error"] is None


def test_adopters_that_cannot_be_compared_are_counted(rng):
    data = worlds.rollout(rng, [3, 6, 99] * 6)[0]
    data["outcome"][(data["unit"] < 2) & (data["time"] == np.where(data["unit"], 5, 2))] = np.nan
    assert "leaves out 2 of the 12 adopters" in estimate_did(**data).notes[-1]


def test_a_segment_that_is_one_cluster_has_no_error_to_show(rng):
    branch = rng.integers(0, 12, 2_000)
    found = estimate_dml(
        **worlds.confounded(rng)[0],
        clusters=branch,
        by={"branch": branch * 1.0},
        effect_learner=None,
        learning=Learning(2, 5),
    )
    assert found.diagnostics["segments"] == []
    assert found.notes[-1] == "Too few rows or clusters to break the effect down by branch."


def test_outcomes_that_only_a_few_overrides_supply_are_flagged(rng):
    data = worlds.threshold(rng)[0]
    data["outcome"][rng.random(5_000) < 0.1] = np.nan
    assert estimate_rdd(**data).check("missing_outcomes").status == "passed"
    data["outcome"][(data["running"] < 660) & (rng.random(5_000) < 0.8)] = np.nan
    assert estimate_rdd(**data).check("missing_outcomes").status == "failed"


def test_outcomes_left_blank_for_the_declined_are_refused(rng):
    data = worlds.officers(rng)[0]
    data["outcome"][(data["treatment"] == 0) & (rng.random(4_000) < 0.7)] = np.nan
    with refused("not a fair sample"):
        estimate_iv(**data)


def test_three_late_adopters_do_not_fail_sound_trends(rng):
    adoption = [4] * 12 + [14] * 3 + [99] * 20
    found = [estimate_did(**worlds.rollout(rng, adoption, periods=18)[0]) for _ in range(100)]
    # Three Monte Carlo errors above 5%.
    assert sum(each.check("pre_trend").status == "failed" for each in found) <= 11


def test_a_control_whose_levels_are_too_rare_is_said_not_to_be_held(rng):
    data = worlds.confounded(rng)[0]
    data["controls"]["day"] = (np.arange(2_000) // 4).astype(str).astype(object)
    found = estimate_dml(**data, effect_learner=None, learning=Learning(2, 5))
    assert found.notes[0].startswith("day is not held fixed for the 100% of rows")
