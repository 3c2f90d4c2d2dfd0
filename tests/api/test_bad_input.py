import json

import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from counterlend.database.decision_tables import decisions
from tests.support.bank import GOOD, application

JSON = {"Content-Type": "application/json"}


def post_text(bank, text, path="/v1/decisions"):
    return bank.client.post(path, content=text, headers=JSON)


def with_raw(name, literal):
    return json.dumps(application(GOOD | {name: "@"})).replace('"@"', literal)


def test_a_value_that_is_no_finite_number_is_refused_by_name_and_not_echoed(bank):
    literals = '"NaN"', "NaN", "1e999", "-Infinity", "1e39", "true", '"51234"', "[1]", "null", "-7"
    for literal in (*literals, "9" * 400):
        response = post_text(bank, with_raw("income", literal))
        assert response.status_code == 422, literal
        assert response.headers["content-type"] == "application/problem+json"
        assert [fault["field"] for fault in response.json()["errors"]] == ["features.income"]
        assert literal.strip('"') not in response.text
    assert not bank.rows(decisions)


def test_text_that_a_database_cannot_hold_is_refused(bank):
    for literal in r'"a\u0000b"', r'"\ud800"', '"  "', f'"{"x" * 201}"', "3":
        assert post_text(bank, with_raw("employment", literal)).status_code == 422
    for field in {"application_id": "a\0"}, {"groups": {"a\0": "b"}}, {"groups": {"a": "b\0"}}:
        assert bank.post(application(**field)).status_code == 422
    odd = application(application_id="'); DROP TABLE decisions; -- ünï 😀")
    assert bank.post(odd).json()["application_id"] == odd["application_id"]


def test_an_unknown_feature_is_named_with_the_nearest_known_one(sqlite_bank):
    features = {name.replace("income", "incom"): value for name, value in GOOD.items()}
    problem = sqlite_bank.post(application(features)).json()
    assert {fault["field"]: fault["message"] for fault in problem["errors"]} == {
        "features.income": "Field required.",
        "features.incom": "Not a known name. Did you mean 'income'?",
    }


def test_an_unseen_category_is_scored_as_rare_with_a_warning(sqlite_bank):
    known, shouted, unseen, other = (
        sqlite_bank.decide(GOOD | {"employment": level})
        for level in ("hourly", " HOURLY", "pirate", "zzz")
    )
    assert (shouted["pd"], shouted["warnings"]) == (known["pd"], [])
    assert unseen["pd"] == other["pd"]
    assert "employment: 'pirate'" in unseen["warnings"][0]


def test_a_negative_amount_cannot_refill_the_budget(sqlite_bank):
    sqlite_bank.set_policy(features={"loan_amount": {"type": "number"}})
    response = sqlite_bank.post(application(GOOD | {"loan_amount": -1}))
    assert response.json()["errors"][0]["field"] == "features.loan_amount"


@pytest.mark.parametrize("path", ["/v1/decisions", "/v1/decisions/batch", "/v1/log_counterfactual"])
def test_a_body_that_is_not_what_it_should_be_gets_a_problem(sqlite_bank, path):
    for text in "", "{", "[]", "[" * 100_000, b"\xff\xfe":
        assert post_text(sqlite_bank, text, path).json()["status"] == 422
    untyped = sqlite_bank.client.post(path, content=json.dumps(application()))
    assert untyped.status_code == 415
    assert "Content-Type" in untyped.json()["detail"]
    assert post_text(sqlite_bank, " " * 20_000_001, path).status_code == 413
    assert post_text(sqlite_bank, (b" " * 1_000_000 for _ in range(21)), path).status_code == 413


_VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


@hypothesis_settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    features=st.dictionaries(st.sampled_from([*GOOD, "", "x"]), _VALUES, max_size=2),
    fields=st.dictionaries(st.sampled_from(["revision", "groups", "dry_run"]), _VALUES, max_size=1),
)
def test_no_request_makes_the_service_fail(bank, features, fields):
    response = post_text(bank, json.dumps(application(GOOD | features, **fields)))
    assert response.status_code in (200, 422)
    assert response.status_code == 422 or 0 < response.json()["pd"] < 1
