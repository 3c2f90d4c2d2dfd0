import numpy as np
import orjson
import polars as pl
import pytest
import statsmodels.api as sm

from benchmarks import counterfactual_worlds as worlds
from counterlend_models.arrays import Z_95, expit, logit, take_rows
from counterlend_models.causal.effects import Effects
from counterlend_models.causal.fitting import fit_effects
from counterlend_models.causal.logistic import fit_logistic, with_intercept
from counterlend_models.causal.terms import differences
from tests.causal.asking import with_counterfactual


def fit(columns, defaulted, weights=None, **settings):
    product = worlds.product_of(columns, **settings)
    return fit_effects(product=product, columns=columns, defaulted=defaulted, weights=weights)


def fit_tape(tape):
    return fit_effects(
        product=tape.product, columns=tape.columns, defaulted=tape.defaulted, weights=tape.weights
    )


def small_world(rows=1_500, seed=0):
    rng = np.random.default_rng(seed)
    w, noise = rng.normal(size=(2, rows))
    t = w + noise
    return {"t": t, "w": w}, rng.random(rows) < expit(-1.5 + w - 0.5 * t)


def error_of(effects):
    return effects.covariance[0][0] ** 0.5


def test_logistic_regression_agrees_with_statsmodels():
    columns, defaulted = small_world()
    design, offset = with_intercept(columns["t"]), columns["w"]
    ours = fit_logistic(design, defaulted * 1.0, np.ones(len(offset)), offset=offset)
    theirs = sm.GLM(defaulted, design, family=sm.families.Binomial(), offset=offset).fit()
    # Ours stops within a hundredth of a standard error.
    assert ours.coefficients == pytest.approx(theirs.params, abs=1e-3)
    assert np.linalg.inv(ours.hessian) == pytest.approx(theirs.cov_params(), rel=0.01)


def test_the_slope_agrees_with_doubleml():
    # From `python -m benchmarks.counterfactual_doubleml reference`, with doubleml 0.11.4,
    # xgboost-cpu 3.2.0 and numpy 2.4.6.
    slope, error = -0.4206, 0.0384
    effects = fit_tape(worlds.confounded("constant", 8_000, np.random.default_rng(0), 10))
    assert effects.fitted["t"].shape == "constant"
    # The learners and folds differ, which is worth a fraction of a standard error.
    assert effects.theta[0] == pytest.approx(slope, abs=error / 2)
    # DoubleML's default score gives up a little precision.
    assert 0.8 * error < error_of(effects) < 1.05 * error


def test_standard_errors_match_the_spread_of_the_estimates():
    fits = [fit(*small_world(seed=seed)) for seed in range(25)]
    z = np.array([(f.theta[0] + 0.5) / error_of(f) for f in fits if len(f.theta) == 1])
    # Three Monte Carlo standard errors at 25 draws, for each.
    assert len(z) >= 22
    assert z.mean() == pytest.approx(0, abs=0.6)
    assert z.std() == pytest.approx(1, abs=0.43)
    assert np.mean(np.abs(z) < Z_95) >= 0.82


@pytest.mark.parametrize(("world", "shape"), [("segment", "varies"), ("kink", "bends")])
def test_an_effect_that_is_not_constant_is_followed(world, shape):
    tape = worlds.confounded(world, 16_000, np.random.default_rng(1), 10)
    effects = fit_tape(tape)
    effect, t = effects.fitted["t"], tape.columns["t"]
    shift = differences(effect.terms, tape.columns, t, t + 0.5) @ effects.theta
    truth = logit(tape.true_new_pd) - logit(tape.true_pd)
    assert effect.shape == shape
    # The best constant effect would miss by the truth's own spread.
    assert np.sqrt(np.mean((shift - truth) ** 2)) < 0.6 * truth.std()


@pytest.mark.parametrize("world", worlds.GRAPH_WORLDS)
def test_the_graph_gives_the_total_effect_where_adjusting_for_everything_does_not(world):
    tape = worlds.GRAPH_WORLDS[world](
        20_000 if world == "selection" else 6_000, np.random.default_rng(2)
    )
    truth = np.average(tape.true_new_pd - tape.true_pd, weights=tape.weights)
    [right], [naive] = fit_tape(tape).summary(), fit(tape.columns, tape.defaulted).summary()
    assert right["change"] == "by +0.5"
    # Three standard errors.
    assert right["pd_change"] == pytest.approx(truth, abs=0.77 * np.ptp(right["interval"]))
    assert not naive["interval"][0] <= truth <= naive["interval"][1]


def test_selection_on_unrecorded_information_is_refused_without_weights():
    tape = worlds.selection(1_000, np.random.default_rng(0))
    effects = fit_effects(product=tape.product, columns=tape.columns, defaulted=tape.defaulted)
    assert "approved <- soft -> default" in effects.refused["t"]


def test_weights_go_unused_where_the_graph_shows_them_needless():
    columns, defaulted = small_world()
    weights = np.where(columns["w"] > 1, 20.0, 1.0)
    graph = {"graph": ["t <- w -> approved"], "selection": "approved"}
    plain = fit(columns, defaulted)
    assert fit(columns, defaulted, weights, **graph).theta == pytest.approx(plain.theta)
    assert error_of(fit(columns, defaulted, weights)) > 1.3 * error_of(plain)


def test_a_missing_treatment_is_left_out_and_never_filled_in():
    columns, defaulted = small_world()
    known = np.arange(len(defaulted)) % 3 > 0
    holed = fit(columns | {"t": np.where(known, columns["t"], np.nan)}, defaulted | ~known)
    assert holed.theta == pytest.approx(fit(take_rows(columns, known), defaulted[known]).theta)
    assert any("missing" in warning for warning in holed.fitted["t"].warnings)


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_the_units_of_a_treatment_do_not_matter(unit):
    columns, defaulted = small_world()
    scaled = fit(columns | {"t": unit * columns["t"]}, defaulted)
    # Trees work in single precision, so a split may fall differently.
    assert unit * scaled.theta == pytest.approx(fit(columns, defaulted).theta, rel=0.02)


@pytest.mark.parametrize("far", [-9_000, 9_000])
def test_far_outliers_do_not_flatten_the_slope(far):
    columns, defaulted = small_world(4_000)
    t = np.where(np.arange(4_000) % 20 == 0, far + 1_000 * columns["t"], columns["t"])
    effects = fit(columns | {"t": t}, defaulted)
    ends = np.zeros(1), np.ones(1)
    slope = differences(effects.fitted["t"].terms, {"w": np.zeros(1)}, *ends) @ effects.theta
    # One line through all of them would give 0. The outliers also blur the control a little.
    assert slope == pytest.approx(-0.5, abs=0.2)


def test_with_no_controls_the_effect_is_the_plain_log_odds_ratio():
    columns, defaulted = small_world()
    t = (columns["t"] > 0) * 1.0
    ratio = logit(defaulted[t == 1].mean()) - logit(defaulted[t == 0].mean())
    # The slack is for the folds' own intercepts.
    assert fit({"t": t}, defaulted).theta[0] == pytest.approx(ratio, abs=0.01)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda w: 3 * w + 1, "all but fix"),
        (lambda w: np.exp(w), "all but fix"),
        (lambda w: (w > 0.3) * 1.0, "all but fix"),
        (lambda w: np.where(w > 0, "a", "b").astype(object), "all but fix"),
        (lambda w: 0 * w, "hardly varies"),
        (lambda w: np.nan * w, "hardly varies"),
        (lambda w: w.astype(str).astype(object), "hardly varies"),
    ],
)
def test_a_treatment_without_variation_of_its_own_is_refused(make, reason):
    columns, defaulted = small_world()
    effects = fit(columns | {"t": make(columns["w"])}, defaulted)
    assert reason in effects.refused["t"]
    assert effects.summary()[0]["refusal"] == effects.refused["t"]


def test_a_level_that_the_controls_fix_is_dropped_and_the_rest_are_compared():
    columns, defaulted = small_world()
    t = np.where(columns["w"] > 1, "c", np.where(columns["t"] > 0, "a", "b")).astype(object)
    assert set(fit(columns | {"t": t}, defaulted).fitted["t"].support.levels) == {"a", "b"}


def test_too_few_defaults_are_refused():
    assert "needs 30 defaults" in fit(*small_world(90)).refused["t"]


def test_effects_survive_json_with_its_keys_sorted(trained):
    effects = trained["effects"]
    text = orjson.dumps(effects.model_dump(mode="json"), option=orjson.OPT_SORT_KEYS)
    restored = Effects.model_validate_json(text)
    assert (restored.places, restored.theta.tolist()) == (effects.places, effects.theta.tolist())
    assert restored.model_dump() == effects.model_dump()


def test_no_treatments_give_the_empty_effects(trained, loans):
    product = with_counterfactual(trained["product"])
    effects = fit_effects(product=product, columns=loans.columns, defaulted=loans.defaults)
    assert (effects, effects.summary()) == (Effects(), [])


def test_debt_to_income_in_hmeq_is_flat_and_then_a_cliff(real_data):
    tape = pl.read_csv(real_data / "credit/hmeq.csv", infer_schema_length=None).rename(
        {"DEBTINC": "t"}
    )
    defaulted = tape.drop_in_place("BAD").to_numpy() == 1
    columns = {c.name: (c if c.dtype == pl.String else c.cast(float)).to_numpy() for c in tape}
    effects = fit(columns, defaulted)
    effect = effects.fitted["t"]
    ends = np.array([30.0, 42.0]), np.array([35.0, 47.0])
    flat, cliff = differences(effect.terms, take_rows(columns, slice(2)), *ends) @ effects.theta
    # The tape's default rate is about 6% at both 30 and 35, and over 90% above 45.
    assert abs(flat) < 0.4
    assert cliff > 3
    assert effect.reading.startswith("It differs by level")
