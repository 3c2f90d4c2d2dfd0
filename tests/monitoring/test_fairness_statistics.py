import math
from dataclasses import asdict, replace

import numpy as np
import pytest

from benchmarks.fairness_worlds import ATTRIBUTE, TARGET, simulate
from counterlend.cli.fairness_text import print_fairness
from counterlend_models.arrays import take_rows
from counterlend_models.assessment import REFER
from counterlend_models.evaluation.dml import estimate_dml
from counterlend_models.holdout.log import Grouping
from counterlend_models.monitors import fairness_controls
from counterlend_models.monitors.fairness import fairness_report
from counterlend_models.monitors.fairness_bounds import Counts
from counterlend_models.monitors.fairness_gaps import _adjusted
from counterlend_models.monitors.fairness_population import Population, merge_spellings
from counterlend_models.simulator.lender import auto_loan


def world_of(plant, groups=3, per_month=1_000):
    return simulate(plant, groups, per_month, np.random.default_rng(0))


@pytest.fixture(scope="module")
def quiet():
    return world_of("nothing", per_month=300)


def regrouped(world, **attributes):
    groups = {name: Grouping.of(np.array(each, dtype=object)) for name, each in attributes.items()}
    return replace(world, log=replace(world.log, groups=groups))


def target_of(rows):
    return next(row for row in rows if row.group == TARGET)


def numbers(value):
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from numbers(each)
    elif isinstance(value, float | np.generic):
        yield value


def require_plain_and_finite(report):
    assert all(type(each) is float and math.isfinite(each) for each in numbers(asdict(report)))


@pytest.mark.parametrize(
    ("plant", "codes"),
    [
        ("nothing", []),
        ("features", ["approval_ratio", "denial_ratio"]),
        ("underwriters", ["band_ratio", "residual_gap"]),
        ("rule", ["denial_ratio", "band_ratio"]),
        ("score", ["calibration_gap"]),
    ],
)
def test_a_planted_disparity_raises_its_own_alert(plant, codes):
    report = world_of(plant).report()
    region = report.attributes[0]
    assert [(alert.code, alert.subject) for alert in report.alerts] == [
        (code, ATTRIBUTE) for code in codes
    ]
    assert region.flagged == {code: [TARGET] for code in codes}
    if driver := {"features": "credit_score", "rule": "fraud_flag"}.get(plant):
        gap = target_of(region.gaps.groups)
        assert gap.drivers[0].feature == driver
        # The residual's standard error is under half a point.
        assert gap.explained.estimate == pytest.approx(gap.gap.estimate, abs=0.015)
    require_plain_and_finite(report)


def test_the_residual_agrees_with_the_truth_and_with_the_general_estimator():
    world = world_of("underwriters")
    log, population = world.log, Population.of(world.log, 365)
    rows = population.rows[population.latest.answer == REFER]
    other = estimate_dml(
        outcome=log.approved[rows] * 1.0,
        treatment=(log.groups[ATTRIBUTE].codes[rows] == 1) * 1.0,
        controls=take_rows(world.features, rows),
        effect_learner=None,
    )
    gap = target_of(world.report().attributes[0].gaps.groups)
    referred = gap.stages[REFER].residual
    # Two learners on the same rows differ by less than either's sampling error.
    assert referred.estimate == pytest.approx(other.estimate, abs=other.std_error)
    assert referred.interval[0] < world.referral_effect < referred.interval[1]
    assert gap.explained.estimate + gap.residual.estimate == pytest.approx(gap.gap.estimate)


def test_underwriters_who_follow_a_feature_leave_no_residual():
    world, rng = world_of("nothing"), np.random.default_rng(1)
    log, cosigned = world.log, world.features["cosigner"] == 1
    referred, noise = (log.verdict == REFER) & ~log.overridden, rng.random((2, len(log)))
    approved = np.where(referred, cosigned ^ (noise[0] < 0.1), log.approved)
    world = replace(world, log=replace(log, approved=approved))
    report = regrouped(world, a=np.where(cosigned ^ (noise[1] < 0.2), "g00", TARGET)).report()
    found = report.attributes[0]
    assert "band_ratio" in found.flagged
    assert "residual_gap" not in found.flagged
    assert abs(target_of(found.gaps.groups).stages[REFER].residual.estimate) < 0.05


def test_one_reversal_in_a_small_group_is_never_clear():
    codes = np.repeat([0, 1], [25, 1_200])
    approved = ~np.isin(np.arange(len(codes)), [0, 30, 31])
    counts = Counts.of(codes, approved, 2)
    for seed in range(40):
        design = np.c_[np.ones(len(codes)), np.random.default_rng(seed).normal(size=(1_225, 40))]
        small, _ = _adjusted(design, codes, approved, counts, np.arange(2), risk=1e-5)
        assert small.estimate < -0.02
        assert not small.clear


def test_a_sample_keeps_enough_of_a_small_group(monkeypatch):
    monkeypatch.setattr(fairness_controls, "SAMPLE_ROWS", 1_000)
    world = world_of("nothing")
    rare = np.arange(len(world.log)) % 100 == 0
    population = Population.of(regrouped(world, a=np.where(rare, "few", "many")).log, 365)
    rows = population.rows[fairness_controls.Sampled.of(population).places]
    assert rare[rows].sum() == rare[population.rows].sum()
    assert len(rows) < 3_500 < len(population.rows) / 3


def test_a_decision_that_no_person_touched_has_no_residual_to_estimate(quiet):
    log = quiet.log
    alone = replace(log, approved=log.policy_approved | log.drawn, manual=log.manual & False)
    report = replace(quiet, log=alone).report()
    gap = report.attributes[0].gaps.groups[0]
    assert "by construction" in gap.residual.reason
    assert gap.explained == gap.gap
    assert "referred with no review" in report.warnings[0]


def test_a_group_that_a_feature_gives_away_is_not_split(quiet):
    found = regrouped(quiet, job=quiet.features["employment"]).report().attributes[0]
    assert "no alike applicants" in found.gaps.groups[0].residual.reason


def test_without_features_the_ratios_still_stand(quiet):
    found = fairness_report(quiet.log, product=auto_loan()).attributes[0]
    assert found.ratios == quiet.report().attributes[0].ratios
    assert "not available" in found.gaps.groups[0].explained.reason


def test_calibration_speaks_for_the_declined_too():
    world = world_of("nothing", groups=2, per_month=3_000)
    log, row = world.log, world.report().attributes[0].calibration.groups[0]
    truth = world.true_pd[log.approval_probability > 0].mean()
    assert row.defaults / row.loans < row.observed.interval[0] < truth < row.observed.interval[1]


def test_thousands_of_values_are_counted_and_rare_ones_never_quoted(quiet):
    people = quiet.log.applicant
    report = regrouped(
        quiet, name=[f"person {n}" for n in people], zip=(people % 150).astype(str)
    ).report()
    name, code = report.attributes
    assert (name.ratios.groups, name.distinct_groups) == ([], report.applicants)
    assert "person" not in repr(report)
    assert (len(code.ratios.groups), code.distinct_groups) == (100, 150)
    assert "50 values are not listed" in report.warnings[1]


def test_spellings_are_joined_only_where_they_must_mean_the_same():
    sent = {
        "Age_Band": [None, None, None, "over-sixty", None],
        "age band": ["over sixty", "over sixty", "<30", None, ">30"],
    }
    groups = {name: Grouping.of(np.array(each, dtype=object)) for name, each in sent.items()}
    [(name, merged)] = merge_spellings(groups, lambda _: {}).items()
    assert name == "age band"
    assert [merged.levels[code] for code in merged.codes] == [
        *("over sixty", "over sixty", "<30", "over sixty", ">30")
    ]


@pytest.mark.parametrize("days", [1, 5, 12, 40])
@pytest.mark.parametrize("approved", [None, True, False])
def test_thin_or_uniform_logs_give_no_nan(quiet, days, approved):
    log = quiet.log
    if approved is not None:
        log = replace(log, approved=np.full(len(log), approved), pd=np.full(len(log), 1 - approved))
    report = fairness_report(log, product=auto_loan(), features=quiet.features, days=days)
    assert report.alerts == []
    require_plain_and_finite(report)


@pytest.mark.parametrize("everything", [False, True])
def test_49_groups_with_awkward_names_fit_a_terminal(capsys, everything):
    world = world_of("features", groups=49, per_month=600)
    grouping = world.log.groups[ATTRIBUTE]
    names = np.array(["[bold]\x9b2J\u202e" + "long " * 30, *grouping.levels[1:]])
    print_fairness(regrouped(world, a=names[grouping.codes]).report(), everything=everything)
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= 80
    assert text.replace("\n", "").isprintable()
    assert ("--all adds 37 more" in text) != everything
    assert ("[bold]\\x9b2J" in text) >= everything
    assert f'ALERT denial_ratio. a: "{TARGET}"' in text
