"""A yes or no, whose own effect the risk model shrinks."""

import numpy as np
import pytest

from benchmarks import counterfactual_worlds as worlds
from counterlend_models.arrays import expit, logit
from counterlend_models.causal.changes import Change
from counterlend_models.causal.fitting import fit_effects
from counterlend_models.causal.stress import stress_portfolio
from counterlend_models.risk.boosting import fit_risk_model
from counterlend_models.risk.settings import ModelSettings
from tests.causal.asking import ask_all


@pytest.fixture(scope="module")
def world():
    """A model too small to learn `t`, so that it understates the risk of those who lack it."""
    tape = worlds.confounded("binary", 30_000, np.random.default_rng(0), 10)
    data = {"columns": tape.columns, "defaulted": tape.defaulted}
    settings = ModelSettings(trees=20, depth=2, learning_rate=0.15)
    model = fit_risk_model(features=tape.product.feature_set, settings=settings, **data).model
    trained = {"product": tape.product, "model": model}
    return tape, trained | {"effects": fit_effects(**trained, **data)}


def test_the_average_change_starts_from_the_levels_own_risk(world):
    tape, trained = world
    found = stress_portfolio(supplied=tape.columns, intervention={"t": tape.change}, **trained)
    rate, truth = found.answered.default_rate, np.mean(tape.true_new_pd - tape.true_pd)
    assert rate.interval[0] < truth < rate.interval[1]
    # With the estimated effect taken as true, the start alone decides the error.
    lacked = expit(logit(tape.true_pd) + (1 - tape.columns["t"]) * trained["effects"].theta[0])
    assert rate.change == pytest.approx(np.mean(lacked - tape.true_pd), rel=0.04)
    effects, lacking = trained["effects"], tape.columns["t"] == 0
    scored = trained["model"].pd(tape.columns)[lacking].mean()
    assert scored < 0.95 * tape.true_pd[lacking].mean()
    # A start that is too low by chance comes with an effect that is too weak.
    assert effects.covariance[0][len(effects.theta)] < 0


def test_answers_add_up_to_the_stress_and_stay_probabilities(world):
    tape, trained = world
    few = {name: column[:300] for name, column in tape.columns.items()}
    for change in Change(to=1), Change(to=0):
        answers = [a for a in ask_all(trained, few, {"t": change}) if hasattr(a, "pd")]
        found = stress_portfolio(supplied=few, intervention={"t": change}, **trained)
        assert np.mean([a.pd_change for a in answers]) == pytest.approx(
            found.answered.default_rate.change
        )
        for answer in answers:
            low, high = answer.interval
            assert -answer.pd < low <= answer.pd_change <= high < 1 - answer.pd
        assert "if this PD is right" in answers[0].interval_covers
