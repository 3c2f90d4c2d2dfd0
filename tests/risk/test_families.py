import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from counterlend_models.arrays import LARGEST, expit, logit, take_rows
from counterlend_models.assessment import assess, give_reasons
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.forest import Forest
from counterlend_models.risk.binning import bin_levels, bin_numbers
from counterlend_models.risk.boosting import fit_risk_model
from counterlend_models.risk.calibrating import HeldOut
from counterlend_models.risk.metrics import auc
from counterlend_models.risk.model import RiskModel
from counterlend_models.risk.network import fit_network
from counterlend_models.risk.sample import Sample
from counterlend_models.risk.scorecard import Bins, Characteristic, Scorecard
from counterlend_models.risk.settings import ModelSettings
from counterlend_models.risk.smote import synthetic_rows
from tests.risk.loans import QUICK, fitted, loans, product

CARD = {"family": "scorecard"}
FAMILIES = pytest.mark.parametrize("family", [QUICK, CARD], ids=["xgboost", "scorecard"])
FRESH, FRESH_DEFAULTS, TRUE_PD = loans(10_000, seed=1)
TRUE_AUC = auc(score=TRUE_PD, defaulted=FRESH_DEFAULTS)
# Three standard errors of a default rate of 17% among 4,000 training loans.
RATE_ERROR = 0.018
floats = st.floats(-LARGEST, LARGEST, width=32)


def sample(count, **model):
    columns, defaulted, _ = loans(count)
    definition = product(model)
    return Sample.of(
        features=definition.feature_set,
        columns=columns,
        defaulted=defaulted,
        weights=None,
        settings=definition.model,
    )


@FAMILIES
@pytest.mark.parametrize(
    "options",
    [{}, {"calibration": "isotonic"}, {"imbalance": "class_weights"}, {"imbalance": "smote"}],
    ids=str,
)
def test_every_recipe_ranks_near_the_truth_and_is_calibrated(family, options):
    model = fitted(family | options).model
    pd = RiskModel.model_validate_json(model.model_dump_json()).pd(FRESH)
    # What 4,000 loans leave unlearned.
    assert auc(score=pd, defaulted=FRESH_DEFAULTS) > TRUE_AUC - 0.025
    # Left uncorrected, rebalancing would put it near 0.4.
    assert pd.mean() == pytest.approx(TRUE_PD.mean(), abs=RATE_ERROR)


@FAMILIES
def test_sampling_weights_calibrate_to_the_population(family):
    defaulted = loans(4_000)[1]
    pd = fitted(family, weights=np.where(defaulted, 1.0, 4.0)).model.pd(FRESH)
    assert pd.mean() == pytest.approx(expit(logit(TRUE_PD) - np.log(4)).mean(), abs=0.01)


@FAMILIES
def test_a_monotone_feature_never_lowers_the_pd_even_against_the_data(family):
    columns, defaulted, _ = loans(3_000)
    defaulted = defaulted & ~((columns["dti"] > 0.5) & (columns["dti"] < 0.6))
    definition = product(family)
    model = fit_risk_model(
        features=definition.feature_set,
        columns=columns,
        defaulted=defaulted,
        settings=definition.model,
    ).model
    some = take_rows(FRESH, slice(100))
    curves = np.array([model.pd(some | {"dti": np.full(100, x)}) for x in np.linspace(0, 1, 60)])
    assert (np.diff(curves, axis=0) >= 0).all()
    assert (curves[-1] > curves[0]).all()


@FAMILIES
def test_a_reduced_model_drops_noise_and_gives_only_its_own_features_as_reasons(family):
    model = fitted(family | {"max_features": 2}).model
    assert len(model.used) == 2
    assert "dti" in model.used
    assert "noise" not in model.used
    strict = product(family, policy={"approve_below": 0.0, "decline_from": 0.0})
    reasons = give_reasons(strict, model, assess(strict, model, FRESH), list(range(500)))
    assert {reason["code"] for each in reasons for reason in each} == set(model.used)


def test_a_scorecards_whole_points_sum_to_the_served_score():
    model = fitted(CARD).model
    assessed = assess(product(CARD), model, FRESH)
    assert np.array_equal(model.scorecard.points(assessed.matrix), assessed.score)
    contributions = model.forest.contributions(assessed.matrix)
    for each in model.scorecard.characteristics:
        points = np.array(each.points)
        below_average = np.average(points, weights=each.loans) - points
        place = each.bins.place(assessed.matrix[:, each.column])
        # Single-precision leaves.
        expected = pytest.approx(below_average[place] * np.log(2) / 20, abs=1e-6)
        assert contributions[:, each.column] == expected


@settings(max_examples=60)
@given(st.lists(floats.filter(lambda x: x > -LARGEST), unique=True, max_size=20), st.data())
def test_any_table_scores_the_same_as_trees_and_by_lookup(edges, data):
    edges, size = sorted(edges), len(edges) + 1
    order = data.draw(st.lists(st.integers(0, 4), min_size=size, max_size=size))
    count = max(order) + 2
    each = Characteristic(
        column=0,
        bins=Bins(edges=edges, bin_of_range=order),
        points=[7.0 * index for index in range(count)],
        loans=data.draw(st.lists(st.integers(0, 50), min_size=count, max_size=count)),
    )
    card = Scorecard(base_points=500, characteristics=[each])
    on = np.array(edges, dtype=np.float32)
    values = np.r_[on, np.nextafter(on, np.float32(-LARGEST)), np.nan, -LARGEST, LARGEST]
    matrix = values.astype(np.float32)[:, None]
    forest = Forest(card.as_trees(1))
    assert forest.margins(matrix) == pytest.approx(card.margins(matrix), abs=1e-6)


@pytest.mark.parametrize("model", [QUICK | {"depth": 7}, QUICK | {"depth": 1}, CARD])
def test_an_applicants_contributions_do_not_depend_on_who_is_explained_with_them(model):
    risk = fitted(model, count=1_000).model
    matrix = risk.encoder.encode(take_rows(FRESH, slice(301)))
    matrix[::7, :3] = np.nan
    alone = [risk.forest.contributions(row[None])[0].tolist() for row in matrix]
    assert risk.forest.contributions(matrix).tolist() == alone
    assert risk.forest.contributions(matrix[:0]).shape == (0, matrix.shape[1])


def test_an_unseen_category_earns_no_points():
    [housing] = [each for each in fitted(CARD).model.scorecard.characteristics if each.column == 2]
    unseen, *known = (housing.points[index] for index in housing.bins.bin_of_range)
    assert min(known) < unseen == 0 < max(known)


def test_binning_finds_a_step_and_leaves_noise_whole():
    rng = np.random.default_rng(0)
    values = rng.integers(20, 70, 8_000).astype(np.float32)
    defaulted, weights = rng.random(8_000) < np.where(values >= 45, 0.4, 0.05), np.ones(8_000)
    assert 45 in bin_numbers(values, defaulted, weights, sign=0).edges
    assert bin_numbers(values, np.roll(defaulted, 1), weights, sign=0).missing <= 3
    levels = bin_levels(values - 20, defaulted, weights, levels=51).bin_of_range
    assert levels[:50] == [0] * 25 + [1] * 25


def test_isotonic_calibration_of_separated_scores_gives_no_certain_pd():
    margins = np.linspace(-5, 5, 2_000)
    curve = HeldOut(margins, margins > 0, np.ones(2_000)).calibration("isotonic")
    pd = expit(curve.log_odds(np.array([-1e9, -5, 0, 5, 1e9])))
    assert 1e-4 < pd[0] < 0.02
    assert 0.98 < pd[-1] < 1 - 1e-4
    assert (np.diff(pd) >= 0).all()


def test_isotonic_calibration_follows_a_bend_that_platt_cannot():
    rng = np.random.default_rng(0)
    margins = rng.uniform(-3, 3, 20_000)
    truth = np.where(margins > 1, 0.6, 0.05)
    held_out = HeldOut(margins, rng.random(20_000) < truth, np.ones(20_000))
    platt, isotonic = (
        np.abs(held_out.pd(held_out.calibration(method)) - truth).mean()
        for method in ("platt", "isotonic")
    )
    assert isotonic < platt / 3


def test_smote_stays_between_real_rows_and_invents_no_category():
    rng = np.random.default_rng(0)
    matrix = np.c_[rng.normal(size=200), rng.choice([1, 5, 9], 200), rng.integers(2, size=200)]
    matrix[:20, 0] = np.nan
    made, sources = synthetic_rows(
        matrix.astype(np.float32), count=999, categorical=np.array([False, True, False]), rng=rng
    )
    assert np.array_equal(made[:, 1:], matrix[sources, 1:])
    assert np.array_equal(np.isnan(made[:, 0]), sources < 20)
    assert len(np.unique(made[:, 0])) > 800
    assert np.nanmax(np.abs(made[:, 0])) <= np.nanmax(np.abs(matrix[:, 0])) + 1e-6


def test_the_network_is_a_fair_yardstick():
    training = sample(4_000)
    pd = fit_network(training)(training.encoder.encode(FRESH))
    assert auc(score=pd, defaulted=FRESH_DEFAULTS) > TRUE_AUC - 0.025
    # It is calibrated on 500 loans: three standard errors.
    assert pd.mean() == pytest.approx(TRUE_PD.mean(), abs=0.045)


def test_trees_and_depth_fix_the_size_with_no_search():
    fit = fitted({"trees": 17, "depth": 2}, count=1_000)
    assert (fit.trees, fit.depth, len(fit.trials)) == (17, 2, 1)


def test_a_search_reports_each_trial_and_repeats_exactly():
    steps, search = [], {"search_trials": 6, "learning_rate": 0.3}
    fit = fitted(search, count=800, progress=steps.append)
    assert [step[:12] for step in steps[:6]] == [f"Trial {n} of 6" for n in range(1, 7)]
    winner = [trial for trial in fit.trials if trial.result == "best so far"][-1]
    assert fit.log_loss == winner.log_loss
    assert fitted(search, count=800).model.booster == fit.model.booster


def test_a_search_out_of_time_still_gives_its_first_model():
    fit = fitted({"search_seconds": 1e-9, "learning_rate": 0.3}, count=800)
    assert [trial.result for trial in fit.trials] == ["best so far", "out of time"]


def test_best_takes_trees_only_where_a_scorecard_cannot_follow():
    best = {"family": "best", "trees": 60, "depth": 4, "learning_rate": 0.3}
    assert fitted(best, count=3_000).model.family == "scorecard"
    columns, defaulted, _ = loans(3_000)
    defaulted ^= (columns["noise"] > 0) & (columns["housing"] == "own")
    fit = fit_risk_model(
        features=product().feature_set,
        columns=columns,
        defaulted=defaulted,
        settings=ModelSettings(**best),
    )
    assert fit.model.family == "xgboost"


@pytest.mark.parametrize(("rows", "folds"), [(5_000, 4), (120_000, 2), (600_000, 1)])
def test_folds_hold_out_each_row_at_most_once_and_never_fit_it(rows, folds):
    made = sample(rows).folds
    assert len(made) == folds
    for inside, outside in made:
        assert np.array_equal(np.sort(np.r_[inside, outside]), np.arange(rows))
    for (_, one), (_, other) in itertools.combinations(made, 2):
        assert not np.isin(one, other).any()


@FAMILIES
def test_features_that_say_nothing_are_refused(family):
    definition = product(family, features={"flat": {"type": "number"}})
    with pytest.raises(NotIdentifiedError, match=r"do not predict|worth a point"):
        fit_risk_model(
            features=definition.feature_set,
            columns={"flat": np.ones(403)},
            defaulted=np.arange(403) % 5 == 0,
            settings=definition.model,
        )


@pytest.mark.parametrize("keys", [QUICK | {"search_trials": 3}, CARD | {"depth": 3}])
def test_contradictory_settings_are_refused(keys):
    with pytest.raises(ValidationError, match=r"no search|no trees"):
        ModelSettings(**keys)
