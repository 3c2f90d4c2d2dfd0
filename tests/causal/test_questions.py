import subprocess
import sys

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from counterlend_models.arrays import logit, take_rows
from counterlend_models.assessment import VERDICTS, assess
from counterlend_models.causal.changes import Change
from counterlend_models.causal.effects import Effects
from counterlend_models.causal.interventions import Refusal
from counterlend_models.causal.questions import (
    Answer,
    answer_questions,
    loan_level,
    sensitivity,
)
from counterlend_models.simulator.lender import Lender
from tests.causal.asking import altered, applicant, ask, ask_all

MORE = {"loan_amount": Change(by=2_000)}


@pytest.mark.parametrize(
    ("name", "change"), [("loan_amount", Change(by=2_000)), ("cosigner", Change(to=True))]
)
def test_the_true_effect_is_recovered_where_the_raw_gap_has_the_wrong_sign(
    trained, loans, name, change
):
    results = ask_all(trained, loans.columns, {name: change})
    answers = [result for result in results if isinstance(result, Answer)]
    people = loans.take(np.array([isinstance(result, Answer) for result in results]))
    after = np.full(len(people), change.apply(people.columns[name]))
    new_pd = Lender().true_pd(people.columns | {name: after}, people.soft_information)
    truth = np.mean(new_pd - people.true_pd)
    assert np.corrcoef(loans.columns[name], loans.defaults)[0, 1] * truth < 0
    assert len(answers) > 0.9 * len(loans)
    low, high = np.mean([answer.interval for answer in answers], axis=0)
    assert low * truth > 0
    assert high * truth > 0
    # Three standard errors.
    mean = np.mean([answer.pd_change for answer in answers])
    assert mean == pytest.approx(truth, abs=0.77 * (high - low))


def test_a_category_can_be_changed_however_it_is_spelt(trained):
    answer = ask(trained, {"employment": Change(to=" Self-Employed")})
    low, high = logit(answer.pd + np.array(answer.interval)) - logit(np.array(answer.pd))
    # The simulator's log-odds ratio, within three standard errors.
    assert (low + high) / 2 == pytest.approx(0.35, abs=0.77 * (high - low))


def test_the_decision_and_loss_are_the_policys_own(trained):
    answer = ask(trained, {"loan_amount": Change(by=7_000)}, credit_score=700)
    before, after = (
        assess(trained["product"], trained["model"], applicant(loan_amount=x, credit_score=700))
        for x in (19_000, 26_000)
    )
    assert answer.pd == before.pd[0]
    assert answer.rescored_pd_change == pytest.approx(after.pd[0] - before.pd[0])
    assert answer.decision == "approve" != answer.counterfactual_decision
    assert answer.counterfactual_decision == VERDICTS[after.verdict[0]]
    loss = 0.6 * (answer.counterfactual_pd * 26_000 - answer.pd * 19_000)
    assert answer.expected_loss_change == pytest.approx(loss)
    assert ask(trained, MORE, fraud_flag=1).counterfactual_decision == "decline"


def test_no_amount_or_a_model_of_rejections_gives_no_expected_loss(trained):
    product = trained["product"]
    unpriced = altered(product, economics={}, holdout={"epsilon": 0.0})
    outcome = product.outcome.model_copy(update={"purpose": "underwriter"})
    for variant in unpriced, product.model_copy(update={"outcome": outcome}):
        assert ask(trained | {"product": variant}, MORE).expected_loss_change is None


def test_by_to_and_times_agree(trained):
    changes = Change(by=-13_000), Change(to=39_000), Change(times=0.75)
    assert len({orjson.dumps(ask(trained, {"income": change})) for change in changes}) == 1


def test_no_change_changes_nothing(trained):
    answer = ask(trained, {"income": Change(by=0)})
    assert (answer.pd_change, answer.interval, answer.rescored_pd_change) == (0, (0, 0), 0)


def test_several_changes_add_in_log_odds_whatever_their_order(trained):
    raised = {"income": Change(to=56_000)}
    both = ask(trained, MORE | raised)
    steps = ask(trained, raised), ask(trained, MORE, income=56_000)

    def shift(answer):
        return np.diff(logit(np.array([answer.pd, answer.counterfactual_pd])))

    assert both == ask(trained, raised | MORE)
    assert shift(both) == pytest.approx(sum(map(shift, steps)))
    assert not {"income", "loan_amount"} & {*both.adjusted_for}


def test_a_treatment_and_its_result_cannot_be_changed_together(trained):
    effects = trained["effects"]
    income = effects.fitted["income"].model_copy(update={"downstream": ["loan_amount"]})
    linked = Effects(fitted=effects.fitted | {"income": income}, covariance=effects.covariance)
    refusal = ask(trained | {"effects": linked}, MORE | {"income": Change(by=1)})
    assert "one at a time" in refusal.reason


@pytest.mark.parametrize(
    ("intervention", "values", "field", "reason"),
    [
        ({"income": {"to": 10_000_000}}, {}, "intervention.income", "measured over"),
        ({"income": {"times": 1e308}}, {}, "intervention.income", "measured over"),
        ({"income": {"times": -1}}, {}, "intervention.income", "measured over"),
        ({"income": {"by": -1}}, {"income": 9_876_543}, "features.income", "measured over"),
        ({"loan_amount": {"to": 43_210}}, {}, "intervention.loan_amount", "like this one"),
        ({"months_employed": {"to": 5}}, {"months_employed": None}, "features.", "missing"),
        ({"employment": {"to": "hourly"}}, {"employment": None}, "features.", "missing"),
        ({"employment": {"to": "astronaut"}}, {}, "intervention.employment", "the levels"),
        ({"employment": {"by": 1}}, {}, "intervention.employment", "is a category"),
        ({"cosigner": {"to": 0.5}}, {}, "intervention.cosigner", "true or false"),
        ({"income": {"to": True}}, {}, "intervention.income", "is a number"),
        ({"loan_to_value": {"by": 0.1}}, {}, "intervention.loan_to_value", "is a formula"),
        ({"vehicle_age": {"by": 1}}, {}, "intervention.vehicle_age", "counterfactual.treatments"),
        ({"incme": {"by": 1}}, {}, "intervention", "Did you mean 'income'"),
        ({}, {}, "intervention", "at least one"),
    ],
)
def test_what_the_tape_cannot_answer_is_refused(trained, intervention, values, field, reason):
    changes = {name: Change(**change) for name, change in intervention.items()}
    refusal = ask(trained, changes, **values)
    assert refusal.field.startswith(field)
    assert reason in refusal.reason
    assert not any(text in refusal.reason for text in ("astronaut", "9,876", "43,210", "10,000,0"))


def test_warnings_name_a_feature_but_never_its_value(trained):
    [warning] = ask(trained, MORE, employment="astronaut").warnings
    assert "employment" in warning
    assert "astronaut" not in warning


NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.floats(-9_000, 9_000)
CHANGES = st.one_of(
    st.builds(Change, by=NUMBERS),
    st.builds(Change, times=st.floats(0, 2)),
    st.builds(Change, to=st.sampled_from([True, False, "hourly", "x", 30.0, 20_000.0])),
)
NAMES = st.sampled_from(["loan_amount", "income", "cosigner", "employment", "months_employed"])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.dictionaries(NAMES, CHANGES, max_size=3), min_size=1, max_size=8))
def test_each_row_is_answered_as_if_alone_and_within_bounds(trained, loans, interventions):
    supplied = take_rows(loans.columns, slice(len(interventions)))
    outcomes = [True] * len(interventions)
    together = answer_questions(
        supplied=supplied, interventions=interventions, outcomes=outcomes, **trained
    )
    for row, (result, changes) in enumerate(zip(together, interventions, strict=True)):
        [alone] = ask_all(trained, take_rows(supplied, [row]), changes, True)
        if isinstance(result, Refusal):
            assert result == alone
            continue
        low, high = result.interval
        assert (result.pd_change, low, high) == pytest.approx((alone.pd_change, *alone.interval))
        assert (result.rescored_pd_change, result.warnings) == (
            alone.rescored_pd_change,
            alone.warnings,
        )
        assert 0 < result.pd + low <= result.counterfactual_pd + 1e-12
        assert result.counterfactual_pd - 1e-12 <= result.pd + high < 1
        assert b"null" not in orjson.dumps(result)


def test_the_loan_level_counterfactual_matches_a_simulation_of_luck():
    luck = np.random.default_rng(0).random(200_000)
    assert loan_level(False, 0.6, 0.75, 0.7, 0.8).counterfactual_pd == pytest.approx(0.375)
    for new_pd in 0.3, 0.75:
        for defaulted in True, False:
            seen = (luck[(luck < 0.6) == defaulted] < new_pd).mean()
            result = loan_level(defaulted, 0.6, new_pd, new_pd, new_pd)
            # Three standard errors at 80,000 draws.
            assert result.counterfactual_pd == pytest.approx(seen, abs=0.006)


def test_a_known_outcome_adds_the_loan_level_answer(trained):
    assert ask(trained, MORE).loan_level is None
    answer = ask(trained, MORE, outcome=False)
    assert answer.loan_level.counterfactual_pd == pytest.approx(answer.pd_change / (1 - answer.pd))


def test_e_values_match_the_published_example():
    # VanderWeele and Ding (2017): a risk ratio of 3.9 with a lower limit of 1.8.
    found = sensitivity(0.1, 0.39, 0.18, 0.87)
    assert (found.to_erase_effect, found.to_reach_interval) == pytest.approx((7.26, 3), abs=0.005)
    assert sensitivity(0.39, 0.1, 0.05, 0.4).to_erase_effect == pytest.approx(found.to_erase_effect)
    assert sensitivity(0.39, 0.1, 0.05, 0.4).to_reach_interval == 1


@pytest.mark.parametrize(
    "text",
    ["{}", '{"by":1,"to":2}', '{"by":"1"}', '{"by":true}', '{"to":1e999}', '{"times":NaN}',
     '{"to":null}', '{"to":"a\\u0000"}', '{"plus":1}'],
)  # fmt: skip
def test_a_change_is_strict(text):
    with pytest.raises(ValidationError):
        Change.model_validate_json(text)


def test_serving_imports_no_fitting_library():
    program = (
        "import sys, counterlend_models.causal.questions, counterlend_models.causal.stress\n"
        "print(*{'networkx', 'xgboost', 'econml', 'sklearn', 'scipy.stats'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b""
