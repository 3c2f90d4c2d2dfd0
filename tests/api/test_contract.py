import re

import jsonschema
import pytest

from counterlend.database.decision_tables import counterfactuals
from counterlend.monitoring.refresh import refresh_job
from tests.support.bank import GOOD, NAME, RISKY, application

QUESTION = {"product": NAME, "intervention": {"loan_amount": {"times": 0.9}}}


def test_replies_fit_the_published_schema(sqlite_bank):
    bank = sqlite_bank
    bank.set_policy(holdout={"epsilon": 1.0})
    spec = bank.client.get("/openapi.json").json()
    bank.decide(RISKY)
    one = f"/v1/decisions/{bank.decide(GOOD | {'fraud_flag': True})['decision_id']}"
    calls = [
        ("post", "/v1/decisions", application()),
        ("post", "/v1/decisions", application(dry_run=True)),
        ("post", "/v1/decisions", {}),
        ("post", "/v1/decisions/batch", {"applications": [application(), {}]}),
        ("post", "/v1/log_counterfactual", QUESTION | {"features": RISKY}),
        *(("get", path, None) for path in (one, "/v1/decisions", "/v1/holdout", "/v1/products")),
    ]
    for method, path, body in calls:
        response = bank.client.request(method, path, json=body)
        operation = spec["paths"]["/v1/decisions/{decision_id}" if path == one else path][method]
        described = operation["responses"][str(response.status_code)]["content"]
        schema = described[response.headers["content-type"]]["schema"]
        jsonschema.validate(response.json(), schema | {"components": spec["components"]})
        if properties := spec["components"]["schemas"][schema["$ref"].split("/")[-1]]["properties"]:
            assert response.json().keys() <= properties.keys()
        assert ("requestBody" in operation) == (method == "post")


def test_the_published_feature_schema_agrees_with_the_service(sqlite_bank):
    schema = sqlite_bank.client.get(f"/v1/products/{NAME}").json()["features"]
    changes = {}, {"months_employed": None}, {"income": None}, {"credit_score": 851}, {"x": 1}
    for change in changes:
        accepted = sqlite_bank.post(application(GOOD | change)).is_success
        assert jsonschema.Draft202012Validator(schema).is_valid(GOOD | change) == accepted


def test_the_docs_load_everything_from_the_service_with_no_key(sqlite_bank):
    anonymous = {"Authorization": ""}
    page = sqlite_bank.client.get("/docs", headers=anonymous).text
    assets = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", page)
    assert len(assets) == 4
    assert "http" not in page
    assert all(
        sqlite_bank.client.get(f"/{asset}", headers=anonymous).is_success for asset in assets
    )


def test_the_latest_scheduled_report_is_read_without_computing_one(sqlite_bank):
    bank, path = sqlite_bank, f"/v1/products/{NAME}/reports/fairness/latest"
    nothing = {"report": None, "computed_at": None, "running": False, "failure": None}
    assert bank.client.get(path).json() == nothing
    bank.decide(RISKY)
    refresh_job(bank.database, bank.clock, NAME, {"report": "fairness"})
    latest = bank.client.get(path, headers=bank.as_role("analyst")).json()
    assert latest["computed_at"] == "2026-03-10T12:00:00Z"
    assert "alerts" in latest["report"]
    assert bank.client.get(path, headers=bank.as_role("origination")).status_code == 403
    # The same table holds the console's tally of decisions, which is no report.
    assert bank.client.get(path.replace("fairness", "activity")).status_code == 422


def test_the_most_loan_events_fit_in_a_request_with_the_longest_ids(sqlite_bank):
    event = {"application_id": "A" * 200, "event": "funded", "occurred_on": "2026-03-10"}
    body = {"product": NAME, "outcomes": [event] * 5_000}
    assert sqlite_bank.post(body, path="/v1/outcomes").status_code == 200


def test_business_metrics_need_an_analyst_key(sqlite_bank):
    sqlite_bank.set_policy(holdout={"epsilon": 1.0})
    sqlite_bank.decide(RISKY)
    traffic = 'counterlend_http_requests_total{method="POST",route="/v1/decisions",status="200"} 1'
    for headers in {"Authorization": ""}, sqlite_bank.as_role("origination"):
        text = sqlite_bank.client.get("/metrics", headers=headers).text
        assert traffic in text
        assert not re.search("holdout|decisions_total", text)
    text = sqlite_bank.client.get("/metrics", headers=sqlite_bank.as_role("analyst")).text
    assert f'counterlend_holdout_overrides_total{{product="{NAME}"}} 1.0' in text
    assert f'counterlend_holdout_budget_spent{{product="{NAME}",unit="money"}} 20000.0' in text


def test_a_counterfactual_is_stored_and_is_the_same_from_a_decision(bank):
    bank.set_policy(holdout={"epsilon": 0.0})
    decision = bank.decide(RISKY)
    answers = [
        bank.post(QUESTION | subject, "origination", "/v1/log_counterfactual").json()
        for subject in ({"features": RISKY}, {"decision_id": decision["decision_id"]})
    ]
    stored = {row.id: row for row in bank.rows(counterfactuals)}
    assert [stored[answer.pop("counterfactual_id")].decision_id for answer in answers] == [
        None,
        decision["decision_id"],
    ]
    answer = answers[0]
    assert answer == answers[1]
    assert answer["pd"] == decision["pd"]
    assert answer["counterfactual_pd"] == pytest.approx(answer["pd"] + answer["pd_change"])
    assert answer["interval"][0] < answer["pd_change"] < answer["interval"][1] < 0
    assert "loan_to_value" not in answer["adjusted_for"]


@pytest.mark.parametrize(
    "intervention",
    [{"loan_amount": {"to": 1e7}}, {"vehicle_age": {"by": 1}}, {"loan_amount": {}}, {}],
)
def test_a_question_that_the_data_cannot_answer_is_refused_and_not_stored(
    sqlite_bank, intervention
):
    question = QUESTION | {"features": RISKY, "intervention": intervention}
    problem = sqlite_bank.post(question, path="/v1/log_counterfactual").json()
    assert problem["status"] == 422
    assert problem["errors"][0]["field"].startswith("intervention")
    assert not sqlite_bank.rows(counterfactuals)
