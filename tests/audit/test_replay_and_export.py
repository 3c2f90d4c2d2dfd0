import pytest
import sqlalchemy as sa

from counterlend.audit.replay import replay
from counterlend.database.control_tables import actions
from counterlend.database.decision_tables import decisions
from counterlend.releases.bundles import Sealed
from tests.support.bank import GOOD, NAME, RISKY, application, recalibrated, simulated_applications


def test_a_varied_history_replays_without_a_mismatch(bank, bundle):
    bank.set_policy(holdout={"epsilon": 0.4, "monthly_budget": 300_000.0})
    first = simulated_applications(150)
    bank.decide_all(first)
    bank.release(recalibrated(bundle, 0.3), 2)
    bank.set_policy(policy={"approve_below": 0.09}, holdout={"epsilon": 0.2})
    bank.decide_all([row | {"revision": 2, "groups": {"state": "GA"}} for row in first[:60]])
    bank.decide_all(
        [application(row["features"], applicant_id=row["applicant_id"]) for row in first]
    )
    bank.decide(GOOD | {"employment": "unseen"})

    result = replay(bank.database, NAME)
    assert (result.replayed, result.mismatches) == (361, {})


@pytest.mark.parametrize(
    ("column", "value", "noticed_in"),
    [
        ("pd", 0.2, "pd"),
        ("decision", "decline", "decision"),
        ("drawn", False, "drawn"),
        ("probability", 0.5, "probability"),
        ("model_version", 2, "model_version"),
        ("reasons", "[]", "reasons"),
        ("groups", '{"sex":"F"}', "fingerprint"),
        ("features", "{}", "features"),
    ],
)
def test_replay_notices_an_altered_record(sqlite_bank, column, value, noticed_in):
    sqlite_bank.set_policy(holdout={"epsilon": 1.0})
    altered, _ = sqlite_bank.decide(RISKY)["decision_id"], sqlite_bank.decide(RISKY)
    with sqlite_bank.database.write() as connection:
        connection.execute(sa.update(decisions).filter_by(id=altered).values({column: value}))
    result = replay(sqlite_bank.database, NAME)
    assert (result.replayed, result.mismatched) == (2, 1)
    assert noticed_in in result.mismatches[altered]


def test_an_export_holds_an_applications_whole_story(bank, bundle):
    bank.set_policy(holdout={"epsilon": 1.0})
    ids = {"application_id": "A", "applicant_id": "C"}
    first = bank.decide(RISKY, **ids)
    second = bank.decide(RISKY | {"fraud_flag": True}, revision=2, **ids)
    review = {"decision": "approve", "kind": "appeal", "reasons": ["Identity confirmed"]}
    bank.post(review, path=f"/v1/decisions/{second['decision_id']}/reviews")
    event = {"application_id": "A", "event": "funded", "occurred_on": "2026-03-10"}
    bank.post({"product": NAME, "outcomes": [event]}, path="/v1/outcomes")
    question = {"product": NAME, "features": RISKY, "intervention": {"cosigner": {"to": True}}}
    bank.post(question, path="/v1/log_counterfactual")
    bank.decide(GOOD, applicant_id="C")
    bank.decide(GOOD)

    def export(**subject):
        return bank.post(subject, "analyst", "/v1/audit/export").json()["applications"]

    (story,) = export(product=NAME, application_id="A")
    one, two = story["revisions"]
    assert (one["id"], one["features"], one["pd"]) == (first["decision_id"], RISKY, first["pd"])
    assert one["release"]["sha256"] == Sealed.of(bundle).sha256
    assert (one["drawn"], one["holdout_log"][0]["charged_cents"]) == (True, 2_000_000)
    assert [revision["rules"][0]["fired"] for revision in (one, two)] == [False, True]
    assert two["reasons"] == second["reasons"]
    assert two["reviews"][0]["reasons"][0]["text"] == "Identity confirmed"
    assert (story["final_decision"], story["outcomes"][0]["event"]) == ("approve", "funded")
    assert story["counterfactuals"][0]["intervention"] == question["intervention"]
    assert len(export(applicant_id="C")) == 2
    assert [row.action for row in bank.rows(actions)][-2:] == ["exported"] * 2
