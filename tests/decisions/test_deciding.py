import math

import pytest

from counterlend.database.decision_tables import decisions
from tests.support.bank import GOOD, NAME, RISKY, application, simulated_applications

NO_HOLDOUT = {"epsilon": 0.0}


def test_a_decline_carries_its_figures_and_the_features_that_raised_its_pd_most(bank):
    bank.set_policy(holdout=NO_HOLDOUT)
    answer = bank.decide(RISKY)
    record = bank.client.get(f"/v1/decisions/{answer['decision_id']}").json()

    pd, shares = answer["pd"], record["contributions"]
    assert answer["decision"] == "decline"
    assert answer["score"] == round(600 + 20 * math.log2((1 - pd) / pd / 50))
    assert answer["expected_loss"] == pytest.approx(pd * 0.6 * RISKY["loan_amount"])
    raising = sorted((name for name in shares if shares[name] > 0), key=shares.get, reverse=True)
    assert [reason["code"] for reason in answer["reasons"]] == raising[:4]
    assert answer["reasons"][0] == {"code": "credit_score", "text": "Credit history"}
    assert sum(shares.values()) + record["bias"] == pytest.approx(record["raw_score"])
    assert record.items() >= answer.items()


def test_a_pd_on_a_cut_off_takes_the_stricter_side(sqlite_bank):
    pd = sqlite_bank.decide(GOOD)["pd"]
    above = math.nextafter(pd, 1)
    for cut_offs, expected in {
        (above, 1): "approve",
        (pd, above): "refer",
        (0, pd): "decline",
    }.items():
        policy = dict(zip(("approve_below", "decline_from"), cut_offs, strict=True))
        sqlite_bank.set_policy(policy=policy, holdout=NO_HOLDOUT)
        answer = sqlite_bank.decide(GOOD)
        assert answer["decision"] == expected
        assert bool(answer["reasons"]) == (expected != "approve")


def test_the_strictest_of_rules_and_score_wins_and_gives_the_reasons(sqlite_bank):
    rules = [
        {"name": "fraud", "when": "fraud_flag", "action": "decline", "reason": "Unverified"},
        {"name": "new", "when": "months_employed < 3", "action": "refer", "reason": "New job"},
    ]
    sqlite_bank.set_policy(policy={"rules": rules}, holdout=NO_HOLDOUT)

    def result(features):
        answer = sqlite_bank.decide(features)
        return answer["decision"], [reason["text"] for reason in answer["reasons"]]

    new = {"months_employed": 1}
    assert result(GOOD | new) == ("refer", ["New job"])
    assert result(GOOD | new | {"fraud_flag": True}) == ("decline", ["Unverified"])
    assert result(GOOD | {"months_employed": None}) == (
        "refer",
        ["Missing or unusable: months_employed"],
    )
    decision, reasons = result(RISKY | new)
    assert (decision, reasons[0]) == ("decline", "Credit history")


def test_a_repeat_gets_the_stored_answer_whatever_was_released_since(bank):
    request = application(RISKY)
    first = bank.post(request).json()
    tighter = {"loan_amount": {"type": "number", "max": 100.0}}
    bank.set_policy(features=tighter, policy={"approve_below": 0.9, "decline_from": 0.9})
    assert bank.post(application(RISKY)).status_code == 422

    respelled = dict(reversed(RISKY.items())) | {"income": float(RISKY["income"])}
    assert bank.post(request).json() == first
    assert bank.post(request | {"features": respelled, "revision": 1}).json() == first
    assert len(bank.rows(decisions)) == 1


@pytest.mark.parametrize(
    "change",
    [
        {"features": GOOD},
        {"applicant_id": "someone else"},
        {"groups": {"state": "GA"}},
        {"revision": 2, "applicant_id": "someone else"},
    ],
)
def test_a_repeat_with_other_content_is_a_conflict(bank, change):
    request = application()
    bank.post(request)
    assert bank.post(request | change).status_code == 409
    assert len(bank.rows(decisions)) == 1


def test_a_revision_that_arrives_after_a_higher_one_is_a_conflict(bank):
    request = application()
    assert bank.post(request | {"revision": 3}).status_code == 200
    assert [bank.post(request | {"revision": n}).status_code for n in (1, 2, 4)] == [409, 409, 200]


def test_a_dry_run_draws_and_stores_nothing(bank):
    bank.set_policy(holdout={"epsilon": 1.0})
    request = application()
    dry = bank.post(request | {"dry_run": True}, "analyst").json()
    assert (dry["decision"], dry["decision_id"]) == ("decline", None)
    assert dry["holdout"]["probability"] == 0
    assert not bank.rows(decisions)
    real = bank.post(request).json()
    assert (real["pd"], real["holdout"]["overrode"]) == (dry["pd"], True)


def test_a_batch_gives_each_row_what_it_would_get_alone(bank):
    rows = simulated_applications(40)
    alone = [bank.post(row | {"dry_run": True}).json() for row in rows]
    bad = [
        application({"income": "x"}),
        application(product="other"),
        7,
        rows[0] | {"features": GOOD},
    ]
    results = bank.decide_all([*rows, rows[0], *bad])

    for single, batched in zip(alone, results, strict=False):
        assert (single["pd"], single["decision"]) == (
            batched["pd"],
            batched["holdout"]["policy_decision"],
        )
    assert results[40] == results[0]
    assert [result["error"]["status"] for result in results[41:]] == [422, 404, 422, 409]
    assert len(bank.rows(decisions)) == 40


def test_products_share_a_service_but_not_their_applications(bank, second_product):
    request = application(RISKY)
    one, other = bank.decide_all([request, request | {"product": second_product}])
    assert one["decision_id"] != other["decision_id"]
    assert one["holdout"]["probability"] == other["holdout"]["probability"] == 0.05
    listed = bank.client.get("/v1/decisions", params={"product": NAME}).json()["decisions"]
    assert listed == [one]


def test_pages_hold_every_decision_once_newest_first(bank):
    for day in range(1, 4):
        bank.clock.now = bank.clock.now.replace(day=10 + day)
        made = bank.decide_all(simulated_applications(9, seed=day))

    def read(**query):
        found = []
        while True:
            page = bank.client.get("/v1/decisions", params=query | {"limit": 4}).json()
            found += page["decisions"]
            if page["next_cursor"] is None:
                return found
            query["cursor"] = page["next_cursor"]

    everything = read()
    times = [one["decided_at"] for one in everything]
    assert len({one["decision_id"] for one in everything}) == len(everything) == 27
    assert times == sorted(times, reverse=True)
    assert (
        read(since="2026-03-12T12:00:00Z", before="2026-03-13T07:00:00-05:00") == everything[9:18]
    )
    assert read(decision="decline") == [one for one in everything if one["decision"] == "decline"]
    assert read(application_id=made[3]["application_id"]) == [made[3]]


def test_a_batch_holds_only_so_many_revisions_of_one_application(sqlite_bank):
    request = application()
    results = sqlite_bank.decide_all([request | {"revision": n} for n in range(1, 23)])
    assert [result.get("revision") for result in results] == [*range(1, 21), None, None]


def test_an_income_of_zero_is_referred_and_not_scored_as_average(sqlite_bank):
    sqlite_bank.set_policy(holdout={"epsilon": 1.0})
    answer = sqlite_bank.decide(GOOD | {"income": 0})
    assert (answer["decision"], answer["holdout"]["probability"]) == ("refer", 0)
    assert [reason["code"] for reason in answer["reasons"]] == ["payment_to_income"]


def test_a_number_far_outside_training_is_named_in_a_warning(sqlite_bank):
    assert sqlite_bank.decide(GOOD)["warnings"] == []
    (warning,) = sqlite_bank.decide(GOOD | {"vehicle_age": 2019})["warnings"]
    assert warning.startswith("vehicle_age is far outside")


def test_a_reason_says_when_it_was_a_values_absence_that_counted(sqlite_bank):
    sqlite_bank.set_policy(policy={"approve_below": 0.0}, holdout=NO_HOLDOUT)
    texts = {
        months: {
            r["text"] for r in sqlite_bank.decide(GOOD | {"months_employed": months})["reasons"]
        }
        for months in (None, 0)
    }
    assert "Length of employment (not provided)" in texts[None]
    assert "Length of employment" in texts[0]
