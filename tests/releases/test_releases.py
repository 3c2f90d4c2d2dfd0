import dataclasses

import orjson
import pytest

from counterlend.database.control_tables import actions, bundles
from counterlend.errors import ConflictError, ReleaseRefusedError
from counterlend.releases.bundles import Sealed
from counterlend.releases.changes import ModelRequest, history, release_model, roll_back
from counterlend_models.bundle import Bundle
from tests.support.bank import (
    GOOD,
    NAME,
    application,
    changed,
    simulated_applications,
    with_product,
)


def edited(bundle, old, new):
    assert old.encode() in bundle.to_bytes()
    return Bundle.from_bytes(bundle.to_bytes().replace(old.encode(), new.encode()))


def versions(bank):
    answer = bank.decide()
    return answer["model_version"], answer["policy_version"]


def test_promotion_and_rollback_change_the_model_and_keep_the_live_policy(bank, bundle):
    released = bank.set_policy(policy={"approve_below": 0.9, "decline_from": 0.9})
    assert released.changes[0] == "policy.approve_below: 0.12 to 0.9"
    for version in 2, 3:
        bank.release(bundle, version)
    assert versions(bank) == (3, 2)
    for expected in 2, 1:
        roll_back(bank.database, bank.actor, NAME, reason="Complaints")
        bank.catch_up()
        assert versions(bank) == (expected, 2)
    assert bank.decide()["holdout"]["policy_decision"] == "approve"
    with pytest.raises(ConflictError):
        roll_back(bank.database, bank.actor, NAME)
    last = history(bank.database, NAME)[-1]
    assert (last["kind"], last["actor"], last["reason"]) == ("rollback", "test", "Complaints")


def test_training_with_promote_takes_the_files_policy(sqlite_bank, bundle):
    sqlite_bank.release(bundle, 2, with_policy=True)
    assert versions(sqlite_bank) == (2, 1)
    generous = changed(bundle.product, policy={"approve_below": 0.9, "decline_from": 0.9})
    sqlite_bank.release(with_product(bundle, generous), 3, with_policy=True)
    assert versions(sqlite_bank) == (3, 2)
    assert sqlite_bank.decide()["holdout"]["policy_decision"] == "approve"


def test_a_damaged_or_foreign_bundle_is_refused_even_by_force(sqlite_bank, bundle):
    good = Sealed.of(bundle)
    document = orjson.loads(good.content)
    document["probes"]["margins"][0] += 0.01
    candidates = {
        "does not match its hash": dataclasses.replace(good, content=good.content + b" "),
        "self-test": Sealed.of(Bundle.model_validate(document)),
        "newer Counterlend": Sealed.of(bundle.model_copy(update={"format_version": 99})),
        "trained for 'van'": Sealed.of(edited(bundle, '"auto-loan"', '"van"')),
    }
    for cause, sealed in candidates.items():
        request = ModelRequest(NAME, 2, sealed, reason="Trust me", force=True)
        with pytest.raises(ReleaseRefusedError, match=cause):
            release_model(sqlite_bank.database, sqlite_bank.actor, request)
    assert versions(sqlite_bank) == (1, 1)
    assert [row.action for row in sqlite_bank.rows(actions)].count("release refused") == 4


def test_a_model_with_a_new_feature_waits_until_callers_send_it(sqlite_bank, bundle):
    bank, renamed = sqlite_bank, edited(bundle, "vehicle_age", "car_age")
    with pytest.raises(ReleaseRefusedError, match="car_age"):
        bank.release(renamed, 2)
    bank.set_policy(features={"car_age": {"type": "number", "optional": True}})
    bank.decide(GOOD)
    with pytest.raises(ReleaseRefusedError, match="would be refused for car_age"):
        bank.release(renamed, 2)

    bank.clock.now = bank.clock.now.replace(month=5)
    both = GOOD | {"car_age": 2}
    bank.decide(both)
    bank.release(renamed, 2)
    assert bank.decide(both)["model_version"] == 2
    del both["vehicle_age"]
    assert bank.post(application(both)).status_code == 200


def test_an_objection_can_be_overruled_on_the_record(sqlite_bank, bundle):
    sqlite_bank.release(edited(bundle, "vehicle_age", "car_age"), 2, force=True, reason="Agreed")
    last = history(sqlite_bank.database, NAME)[-1]
    assert last["reason"] == "Agreed"
    assert "car_age" in last["overruled"]


def test_a_policy_cannot_change_what_the_model_reads(sqlite_bank):
    with pytest.raises(ReleaseRefusedError, match="loan_to_value"):
        sqlite_bank.set_policy(features={"loan_to_value": {"formula": "loan_amount / income"}})
    released = sqlite_bank.set_policy(features={"income": {"type": "number", "optional": True}})
    assert released.warnings == ["The change to income takes effect at the next training."]
    assert sqlite_bank.post(application(GOOD | {"income": None})).status_code == 422


def test_a_policy_that_would_refuse_todays_callers_says_so(sqlite_bank):
    sqlite_bank.decide()
    released = sqlite_bank.set_policy(features={"sanctioned": {"type": "boolean", "model": False}})
    assert released.warnings == ["Requests like recent ones now get 422, for sanctioned."]
    assert not sqlite_bank.set_policy(
        features={"sanctioned": {"type": "boolean", "model": False}}
    ).changed


def test_an_optional_feature_that_nobody_sends_stops_a_model(sqlite_bank, bundle):
    sqlite_bank.set_policy(features={"tenure": {"type": "number", "optional": True}})
    sqlite_bank.decide_all(simulated_applications(50))
    with pytest.raises(ReleaseRefusedError, match="tenure, which no recent request had"):
        sqlite_bank.release(edited(bundle, "months_employed", "tenure"), 2)


def test_rollback_returns_to_a_formula_that_a_later_model_changed(sqlite_bank, bundle):
    before = sqlite_bank.decide()["pd"]
    sqlite_bank.release(
        edited(bundle, '"loan_amount / v', '"0.5 * loan_amount / v'), 2, with_policy=True
    )
    assert sqlite_bank.decide()["pd"] < before
    roll_back(sqlite_bank.database, sqlite_bank.actor, NAME)
    sqlite_bank.catch_up()
    assert sqlite_bank.decide()["pd"] == before


def test_a_damaged_stored_model_stops_neither_other_products_nor_rollback(
    bank, bundle, second_product
):
    bank.release(bundle, 2)
    with bank.database.write() as connection:
        connection.execute(bundles.update().filter_by(version=2).values(content=b"rot"))
    assert bank.post(application(product=second_product)).is_success
    roll_back(bank.database, bank.actor, NAME)
    assert versions(bank) == (1, 1)
