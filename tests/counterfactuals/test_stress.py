import json
import re

import polars as pl
import pytest
from dateutil.relativedelta import relativedelta

from counterlend.counterfactuals.portfolios import stress_book, stress_tape
from counterlend.counterfactuals.scenario import Scenario
from counterlend.errors import InvalidInputError
from tests.support.bank import NAME, RISKY, simulated_applications
from tests.support.commands import invoke

SCENARIO = {"intervention": {"loan_amount": {"times": 1.05}}, "segment": "credit_score < 720"}
ROUTE = f"/v1/products/{NAME}/stress"


def report(bank, application_id, event, on):
    outcome = {"application_id": application_id, "event": event, "occurred_on": on}
    assert bank.post({"product": NAME, "outcomes": [outcome]}, path="/v1/outcomes").is_success


def test_a_tape_says_what_was_left_out_and_what_the_model_has_not_seen(bank, tmp_path):
    rows = pl.DataFrame([row["features"] for row in simulated_applications(30)])
    text = rows.with_columns(employment=pl.lit("EMP-1")).write_csv()
    (tmp_path / "t.csv").write_text(text + "Total" + "," * (rows.width - 1))
    _, notes = stress_tape(bank.database, NAME, Scenario(**SCENARIO), tmp_path / "t.csv")
    assert "Left out 1: totals row." in notes
    assert "In 30 rows, employment has a value that was rare or unseen in training." in notes


def test_the_book_a_tape_and_the_single_answers_agree(bank, tmp_path):
    requests = simulated_applications(120)
    answers = bank.decide_all(requests)
    book = [row for row, one in zip(requests, answers, strict=True) if one["decision"] == "approve"]
    report(bank, book.pop()["application_id"], "not_taken_up", "2026-03-10")
    report(bank, book.pop()["application_id"], "repaid", "2026-03-10")
    features = [row["features"] for row in book]
    pl.DataFrame(features).write_csv(tmp_path / "book.csv")

    of_book = stress_book(bank.database, bank.clock, NAME, SCENARIO).stress
    sent = bank.post(SCENARIO | {"applicants": features}, "analyst", ROUTE).json()["stress"]
    options = "--times", "loan_amount=1.05", "--segment", SCENARIO["segment"]
    of_tape = json.loads(invoke(bank, "stress", NAME, tmp_path / "book.csv", *options, "--json"))
    question = {"product": NAME, "intervention": SCENARIO["intervention"]}
    singles = [
        bank.post(question | {"features": row}, path="/v1/log_counterfactual").json()
        for row in features
        if row["credit_score"] < 720
    ]

    loss = sum(one.get("expected_loss_change", 0) for one in singles)
    assert loss > 0
    assert of_book.portfolio.rows == len(book)
    assert of_book.answered.expected_loss.change == pytest.approx(loss)
    assert sent["answered"]["expected_loss"]["change"] == pytest.approx(loss)
    assert of_tape["stress"] == sent
    printed = invoke(bank, "stress", NAME, tmp_path / "book.csv", *options)
    low, high = of_book.portfolio.expected_loss.interval
    assert re.search(rf"\n95% interval .*% +{re.escape(f'{low:+,.0f} to {high:+,.0f}')}", printed)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"segment": "incom < 3"}, "segment"),
        ({"intervention": {"vehicle_age": {"by": 1}}}, "intervention.vehicle_age"),
        ({"applicants": [RISKY, {}]}, "applicants.1"),
    ],
)
def test_a_scenario_that_cannot_be_answered_names_its_fault(sqlite_bank, change, field):
    problem = sqlite_bank.post(SCENARIO | {"applicants": [RISKY]} | change, path=ROUTE).json()
    assert [fault["field"] for fault in problem["errors"]] == [field]


def test_errors_say_what_to_give(sqlite_bank):
    bare = {"product": NAME, "features": RISKY, "intervention": {"loan_amount": -5}}
    assert "by, to or times" in sqlite_bank.post(bare, path="/v1/log_counterfactual").text
    with pytest.raises(InvalidInputError, match="needs --product"):
        invoke(sqlite_bank, "audit", "--application", "A-1")


def test_a_loan_whose_outcome_is_known_gets_its_own_counterfactual(bank):
    bank.set_policy(policy={"approve_below": 0.9, "decline_from": 0.9})
    bad, good, running = (bank.decide(RISKY) for _ in range(3))
    bank.clock.now += relativedelta(months=6)
    report(bank, bad["application_id"], "defaulted", "2026-08-01")
    report(bank, good["application_id"], "repaid", "2026-08-01")

    def ask(decision, times):
        change = {"intervention": {"loan_amount": {"times": times}}}
        question = {"product": NAME, "decision_id": decision["decision_id"], **change}
        answer = bank.post(question, path="/v1/log_counterfactual").json()
        return answer["pd"], answer["counterfactual_pd"], answer["loan_level"]

    pd, lower, loan = ask(bad, 0.9)
    assert loan["counterfactual_pd"] == pytest.approx(lower / pd)
    pd, higher, loan = ask(good, 1.1)
    assert loan["counterfactual_pd"] == pytest.approx((higher - pd) / (1 - pd))
    assert ask(running, 0.9)[2] is None
