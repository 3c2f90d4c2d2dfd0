import math
from datetime import timedelta

import pytest

from counterlend.database.decision_tables import budget_leases, decisions, holdout_draws
from counterlend.releases.changes import set_paused
from tests.support.bank import GOOD, NAME, RISKY, Bank, application, simulated_applications

ALWAYS = {"epsilon": 1.0}
UNDRAWN = {"drawn": False, "overrode": False, "probability": 0.0}


def charges(bank):
    return [row.charged_cents / 100 for row in bank.rows(holdout_draws) if row.charged_cents]


def undrawn(answer):
    return answer["holdout"].items() >= UNDRAWN.items()


def test_a_draw_approves_a_decline_and_is_logged_apart(bank):
    bank.set_policy(holdout=ALWAYS)
    risky, good = bank.decide(RISKY), bank.decide(GOOD)
    assert (risky["decision"], risky["reasons"]) == ("approve", [])
    assert risky["holdout"] == {
        "drawn": True,
        "overrode": True,
        "probability": 1.0,
        "policy_decision": "decline",
    }
    assert (good["holdout"]["drawn"], good["holdout"]["overrode"]) == (True, False)
    log = bank.client.get("/v1/holdout").json()["draws"]
    assert {draw["decision_id"]: (draw["overrode"], draw["charged"]) for draw in log} == {
        risky["decision_id"]: (True, 20000),
        good["decision_id"]: (False, None),
    }


@pytest.mark.parametrize(
    ("tables", "features"),
    [
        ({"holdout": ALWAYS}, RISKY | {"fraud_flag": True}),
        ({"holdout": ALWAYS | {"max_pd": 0.17}}, RISKY),
        ({"holdout": ALWAYS | {"max_amount": 19999.0}}, RISKY),
        ({"holdout": ALWAYS | {"monthly_budget": 19999.99}}, RISKY),
        ({"holdout": ALWAYS | {"monthly_budget": None, "monthly_count": 0}}, RISKY),
        ({"holdout": ALWAYS, "policy": {"mode": "shadow"}}, RISKY),
        ({"holdout": {"epsilon": 0, "bands": [{"from_pd": 0, "to_pd": 1, "epsilon": 1}]}}, RISKY),
    ],
)
def test_where_no_draw_is_possible_the_probability_is_zero_and_the_ticket_is_kept(
    sqlite_bank, tables, features
):
    sqlite_bank.set_policy(**tables)
    answer = sqlite_bank.decide(features, applicant_id="C")
    assert answer["decision"] == "decline"
    assert undrawn(answer)
    sqlite_bank.set_policy(holdout=ALWAYS)
    assert sqlite_bank.decide(RISKY, applicant_id="C")["holdout"]["drawn"]


def test_bands_set_the_probability_by_pd(sqlite_bank):
    sqlite_bank.set_policy(holdout={"bands": [{"from_pd": 0.16, "to_pd": 0.6, "epsilon": 0.3}]})
    answers = sqlite_bank.decide(GOOD), sqlite_bank.decide(RISKY)
    assert [answer["holdout"]["probability"] for answer in answers] == [0.05, 0.3]


def test_a_pause_stops_draws_and_outlasts_a_release(sqlite_bank):
    bank = sqlite_bank
    set_paused(bank.database, bank.actor, NAME, paused=True)
    bank.set_policy(holdout=ALWAYS)
    bank.release(bank.bundle, 2)
    assert undrawn(bank.decide())
    set_paused(bank.database, bank.actor, NAME, paused=False)
    bank.catch_up()
    assert bank.decide()["holdout"]["drawn"]


def test_an_applicant_has_one_ticket_for_each_horizon(bank):
    bank.set_policy(holdout=ALWAYS)
    together = bank.decide_all([application(applicant_id="C") for _ in range(20)])
    assert [answer["holdout"]["probability"] for answer in together] == [1.0] + [0.0] * 19
    bank.clock.now += timedelta(days=364)
    assert undrawn(bank.decide(applicant_id="C"))
    bank.clock.now += timedelta(days=1)
    together = bank.decide_all([application(applicant_id="C") for _ in range(3)])
    assert [answer["holdout"]["probability"] for answer in together] == [1.0, 0.0, 0.0]
    assert charges(bank) == [20000, 20000]


def test_the_applicant_must_be_named_while_the_holdout_is_on(sqlite_bank):
    anonymous = application(applicant_id=None)
    assert sqlite_bank.post(anonymous).json()["errors"][0]["field"] == "applicant_id"
    sqlite_bank.set_policy(holdout={"epsilon": 0.0})
    assert sqlite_bank.post(anonymous).status_code == 200


def test_a_revision_keeps_the_draw_up_to_the_first_amount_and_is_charged_once(bank):
    bank.set_policy(holdout=ALWAYS | {"monthly_budget": 20000.0})
    ids = {"application_id": "A", "applicant_id": "C"}
    steps = [{}, {"loan_amount": 19000}, {"loan_amount": 20001}, {"fraud_flag": True}, {}]
    answers = [bank.decide(RISKY | step, revision=n, **ids) for n, step in enumerate(steps, 1)]
    assert [a["holdout"]["overrode"] for a in answers] == [True, True, False, False, True]
    assert undrawn(answers[2])
    assert charges(bank) == [20000]


def test_a_revision_that_first_needs_an_override_must_fit_the_budget(bank):
    bank.set_policy(holdout=ALWAYS | {"monthly_budget": 30000.0})
    first, second = application(GOOD), application(GOOD)
    bank.decide_all([first, second])
    worse = {"revision": 2, "features": RISKY | {"loan_amount": 19000}}
    assert bank.post(first | worse).json()["holdout"]["overrode"]
    assert undrawn(bank.post(second | worse).json())
    assert charges(bank) == [20000]


def test_revising_buys_no_second_draw(sqlite_bank):
    sqlite_bank.set_policy(holdout={"epsilon": 0.5})
    requests = [application() for _ in range(40)]
    first = [answer["holdout"] for answer in sqlite_bank.decide_all(requests)]
    revised = sqlite_bank.decide_all([request | {"revision": 2} for request in requests])
    assert {draw["drawn"] for draw in first} == {True, False}
    assert [answer["holdout"] for answer in revised] == first


@pytest.mark.parametrize("limit", [{"monthly_budget": 60000.0}, {"monthly_count": 3}])
def test_the_budget_is_spent_exactly_outlasts_a_release_and_renews_monthly(bank, limit):
    bank.set_policy(holdout=ALWAYS | {"monthly_budget": None} | limit)
    answers = bank.decide_all([application() for _ in range(5)])
    assert [answer["decision"] for answer in answers] == ["approve"] * 3 + ["decline"] * 2
    bank.release(bank.bundle, 2)
    bank.clock.now = bank.clock.now.replace(day=31, hour=23, minute=59)
    assert undrawn(bank.decide())
    bank.clock.now += timedelta(minutes=1)
    assert bank.decide()["holdout"]["overrode"]


def test_a_worker_cannot_spend_a_lease_that_another_took_back(bank):
    bank.set_policy(holdout=ALWAYS | {"monthly_budget": 20000.0})
    bank.decide(GOOD)  # leases the whole budget, and spends none of it
    later = bank.clock.now + timedelta(minutes=5)
    with Bank(bank.settings, bank.bundle, lambda: later) as other_worker:
        assert undrawn(other_worker.decide(RISKY))  # a fast clock takes nothing back
        with bank.database.write() as connection:
            connection.execute(budget_leases.update().values(expires_at=bank.clock.now))
        later += timedelta(seconds=2)
        assert other_worker.decide(RISKY)["holdout"]["overrode"]
    # This worker's clock has stood still, so it believes that its lease holds.
    assert undrawn(bank.decide(RISKY))
    assert charges(bank) == [20000]


def test_a_loan_too_large_for_the_budget_leaves_it_to_the_others(bank):
    bank.set_policy(holdout=ALWAYS | {"monthly_budget": 30000.0})
    assert undrawn(bank.decide(GOOD | {"loan_amount": 30001}))
    assert bank.rows(budget_leases)[0].remaining < 100_000
    assert bank.decide(RISKY)["holdout"]["overrode"]


def test_an_override_lapses_with_its_offer(sqlite_bank):
    sqlite_bank.set_policy(holdout=ALWAYS)
    request = application()
    sqlite_bank.post(request)
    sqlite_bank.set_policy(holdout={"epsilon": 0.0})
    sqlite_bank.clock.now += timedelta(days=29)
    assert sqlite_bank.post(request | {"revision": 2}).json()["holdout"]["overrode"]
    sqlite_bank.clock.now += timedelta(days=1)
    assert undrawn(sqlite_bank.post(request | {"revision": 3}).json())


def test_a_worker_that_stops_hands_its_lease_back(settings, bundle):
    with Bank(settings, bundle) as bank:
        bank.decide(GOOD)
        assert bank.rows(budget_leases)[0].remaining > 0
    assert bank.rows(budget_leases)[0].remaining == 0
    bank.database.close()


def test_draws_match_the_logged_probabilities_as_the_budget_runs_out(bank):
    bank.set_policy(holdout={"epsilon": 0.2, "monthly_budget": 2_000_000.0})
    bank.decide_all(simulated_applications(3_000))
    rows = bank.rows(decisions)
    expected = sum(row.probability for row in rows)
    spread = math.sqrt(sum(row.probability * (1 - row.probability) for row in rows))
    # The draws' secret is new in each run, so allow 4.5 standard errors: 7 runs in a million.
    assert sum(row.drawn for row in rows) == pytest.approx(expected, abs=4.5 * spread)
    assert expected < 0.2 * 2_500
    assert 1_985_000 < sum(charges(bank)) <= 2_000_000
