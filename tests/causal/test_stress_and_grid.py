import numpy as np
import pytest

from counterlend_models.arrays import take_rows
from counterlend_models.causal import stress as stress_module
from counterlend_models.causal.changes import Change
from counterlend_models.causal.effects import Effects
from counterlend_models.causal.grid import Grid, compare_grids, score_grid
from counterlend_models.causal.questions import Answer
from counterlend_models.causal.stress import select_segment, stress_portfolio
from counterlend_models.errors import ExpressionError
from counterlend_models.simulator.lender import Lender
from tests.causal.asking import ask_all, with_counterfactual

SHOCK = {"income": Change(times=0.95), "months_employed": Change(times=0.5)}


def test_a_stress_is_the_sum_of_its_loans_answers(trained, loans, monkeypatch):
    monkeypatch.setattr(stress_module, "_BLOCK_ROWS", 700)
    book = take_rows(loans.columns, slice(3_000))
    segment = select_segment(trained["product"], book, "employment == 'Hourly'")
    segment[700:1_400] = False  # a block with nothing to do
    stress = stress_portfolio(supplied=book, intervention=SHOCK, segment=segment, **trained)
    results = ask_all(trained, take_rows(book, segment), SHOCK)
    answers = [result for result in results if isinstance(result, Answer)]

    assert stress.answered.rows == len(answers) == sum(stress.decisions_after.values())
    assert sum(group.rows for group in stress.unanswered) == segment.sum() - len(answers) > 0
    assert "missing" in stress.unanswered[0].reason
    total = sum(answer.pd_change for answer in answers)
    assert stress.answered.default_rate.change == pytest.approx(total / len(answers))
    everyone = trained["model"].pd(trained["product"].feature_set.derive(book))
    reach = everyone[segment].sum() / sum(answer.pd for answer in answers)
    assert stress.portfolio.default_rate.change == pytest.approx(reach * total / 3_000)
    loss = sum(answer.expected_loss_change for answer in answers)
    assert stress.answered.expected_loss.change == pytest.approx(loss)
    declined = sum(answer.counterfactual_decision == "decline" for answer in answers)
    assert stress.decisions_after["decline"] == declined


@pytest.mark.parametrize("shock", [SHOCK, {"cosigner": Change(to=True)}])
def test_the_interval_matches_redrawing_the_coefficients(trained, loans, shock):
    book, effects = take_rows(loans.columns, slice(200)), trained["effects"]

    def loss(effects):
        arguments = trained | {"effects": effects, "supplied": book, "intervention": shock}
        return stress_portfolio(**arguments).portfolio.expected_loss

    rng, sigma = np.random.default_rng(0), np.array(effects.covariance)
    scale = np.sqrt(sigma.diagonal())
    draws = scale * rng.multivariate_normal(0 * scale, sigma / np.outer(scale, scale), 300)
    fitted = np.r_[effects.theta, effects.offsets]
    changes = [loss(with_theta(effects, fitted + draw)).change for draw in draws]
    # Three Monte Carlo standard errors of a standard deviation, at 300 draws.
    assert np.ptp(loss(effects).interval) == pytest.approx(2 * 1.96 * np.std(changes), rel=0.125)


def test_a_stress_recovers_the_true_change_in_expected_loss(trained, loans):
    book = loans.take(np.abs(np.log(loans.columns["income"] / 54_000)) < 0.4)
    shock = {"income": Change(times=0.9)}
    stress = stress_portfolio(supplied=book.columns, intervention=shock, **trained)
    poorer = book.columns | {"income": 0.9 * book.columns["income"]}
    changes = Lender().true_pd(poorer, book.soft_information) - book.true_pd
    found = stress.portfolio.expected_loss
    truth = 0.6 * changes @ book.columns["loan_amount"]
    # Three standard errors.
    assert found.change == pytest.approx(truth, abs=0.77 * np.ptp(found.interval))


def test_loans_that_a_stress_takes_beyond_the_data_still_count(trained, loans):
    shock, amount = {"loan_amount": Change(times=1.3)}, loans.columns["loan_amount"]
    stress = stress_portfolio(supplied=loans.columns, intervention=shock, **trained)
    later = Lender().true_pd(loans.columns | {"loan_amount": 1.3 * amount}, loans.soft_information)
    truth, found = 0.6 * (1.3 * later - loans.true_pd) @ amount, stress.portfolio.expected_loss
    assert found.interval[0] < truth < found.interval[1]
    assert stress.answered.expected_loss.interval[1] < 0.9 * truth


def test_a_stress_that_leaves_the_data_is_refused(trained, loans):
    book = take_rows(loans.columns, slice(500))

    def reason(change, segment=None):
        arguments = {"supplied": book, "intervention": {"income": change}, "segment": segment}
        return stress_portfolio(**arguments, **trained).reason

    assert "500 of the segment's 500" in reason(Change(times=1e308))
    assert "is a number" in reason(Change(to="low"))
    assert "No loan" in reason(Change(by=1), np.zeros(500, dtype=bool))
    with pytest.raises(ExpressionError, match="needs a condition"):
        select_segment(trained["product"], book, "income")


def test_a_tape_may_lack_a_feature_that_only_rules_read(trained, loans):
    book = take_rows(loans.columns, slice(500))
    del book["fraud_flag"]
    assert stress_portfolio(supplied=book, intervention=SHOCK, **trained).answered.rows > 400


def with_theta(effects, theta):
    """Any entries beyond the coefficients are the starts' offsets."""
    offsets, fitted = iter([*theta[len(effects.theta) :], *effects.offsets]), {}
    for name, place in effects.places.items():
        effect = effects.fitted[name]
        starts = [one.model_copy(update={"offset": next(offsets)}) for one in effect.starts]
        changes = {"coefficients": theta[place].tolist(), "starts": starts}
        fitted[name] = effect.model_copy(update=changes)
    return Effects(fitted=fitted, covariance=effects.covariance)


@pytest.fixture(scope="module")
def first(trained, loans):
    return Grid.model_validate_json(grid_of(trained, loans).model_dump_json())


def grid_of(trained, loans, previous=None):
    columns = trained["product"].feature_set.derive(loans.columns)
    return score_grid(columns=columns, previous=previous, **trained)


def test_the_grid_asks_the_same_questions_of_a_version_trained_on_other_loans(trained, first):
    others = Lender().applicants(2_000, np.random.default_rng(5))
    assert grid_of(trained, others).version != first.version
    second = grid_of(trained, others, first)
    assert second.version == first.version
    assert compare_grids(first, second).counts == {"steady": len(first.cells)}
    assert np.mean([cell.refusal is None for cell in first.cells]) > 0.9


def test_sign_flips_and_lost_answers_are_flagged(trained, loans, first):
    effects = trained["effects"]
    theta = effects.theta.copy()
    theta[effects.places["cosigner"]] *= -1
    flipped = grid_of(trained | {"effects": with_theta(effects, theta)}, loans, first)
    flips = compare_grids(first, flipped).sign_flips
    assert {(flip.after.intervention, flip.status) for flip in flips} == {
        ("cosigner to true", "sign flip")
    }
    emptied = grid_of(trained | {"effects": Effects()}, loans, first)
    assert compare_grids(first, emptied).counts["no longer answered"] > 0.9 * len(first.cells)


def test_a_stated_grid_is_filled_in_and_an_edited_applicant_is_not_compared(trained, loans):
    def stated(income, previous=None):
        grid = {
            "applicants": {"nurse": {"income": income, "employment": "Hourly"}},
            "interventions": [{"income": {"times": 0.9}, "cosigner": {"to": True}}],
        }
        treatments = ["income", "cosigner"]
        product = with_counterfactual(trained["product"], treatments=treatments, grid=grid)
        return grid_of(trained | {"product": product}, loans, previous)

    before = stated(48_000)
    [cell] = before.cells
    assert (cell.intervention, cell.refusal) == ("cosigner to true, income times 0.9", None)
    comparison = compare_grids(before, stated(60_000, before))
    assert (comparison.cells, comparison.not_comparable) == ([], 2)
