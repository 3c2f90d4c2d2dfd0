import re
import uuid

from counterlend.api import jobs
from counterlend.database.control_tables import keys
from counterlend.keys.roles import Role
from counterlend.keys.store import create_key, revoke_key
from tests.support.bank import GOOD, NAME, RISKY, application

ORIGINATION, UNDERWRITER, ANALYST = "origination", "underwriter", "analyst"
EVERYONE = {ORIGINATION, UNDERWRITER, ANALYST}
# Besides an admin.
ALLOWED = {
    "POST /v1/decisions": {ORIGINATION, ANALYST},
    "POST /v1/decisions/batch": {ORIGINATION, ANALYST},
    "GET /v1/decisions": EVERYONE,
    "GET /v1/decisions/{decision_id}": EVERYONE,
    "GET /v1/holdout": {ANALYST},
    "POST /v1/log_counterfactual": {ORIGINATION, ANALYST},
    "GET /v1/decisions/{decision_id}/final": EVERYONE,
    "POST /v1/decisions/{decision_id}/reviews": {UNDERWRITER},
    "GET /v1/referrals": EVERYONE,
    "GET /v1/reviews": EVERYONE,
    "POST /v1/outcomes": {ORIGINATION},
    "POST /v1/audit/export": {ANALYST},
    "POST /v1/audit/erase": set(),
    "GET /v1/jobs/{job_id}": {ANALYST},
    "GET /v1/products/{name}/releases": {ANALYST},
    "GET /v1/products/{name}/reports/{kind}": {ANALYST},
    "GET /v1/products/{name}/reports/{kind}/latest": {ANALYST},
    "GET /v1/products/{name}/reports/challenger": {ANALYST},
    "GET /v1/products/{name}/reports/drift": {ANALYST},
    "GET /v1/products/{name}/reports/fairness": {ANALYST},
    "POST /v1/products/{name}/reports/cutoff": {ANALYST},
    "POST /v1/products/{name}/stress": {ANALYST},
    "GET /v1/products/{name}/identification": {ANALYST},
    "POST /v1/products/{name}/identification/checks": {ANALYST},
    "GET /v1/products": EVERYONE,
    "GET /v1/products/{name}": EVERYONE,
}


def test_every_route_admits_exactly_its_roles(sqlite_bank, monkeypatch):
    monkeypatch.setattr(jobs, "WAIT_SECONDS", 0)  # no process runs jobs here
    bank, found = sqlite_bank, {}
    for template, operations in bank.client.get("/openapi.json").json()["paths"].items():
        path = re.sub(r"{\w+}", str(uuid.uuid4()), template.replace("{name}", NAME))
        for method in map(str.upper, operations if path.startswith("/v1/") else []):

            def status(headers, method=method, path=path):
                return bank.client.request(method, path, json={}, headers=headers).status_code

            for wrong in "", "Bearer", f"Basic {bank.keys['admin']}":
                assert status({"Authorization": wrong}) == 401
            assert status(bank.as_role("admin")) not in (401, 403, 500)
            roles = {role for role in {*EVERYONE, "metrics"} if status(bank.as_role(role)) != 403}
            found[f"{method} {template}"] = roles
    assert found == ALLOWED


def test_an_analyst_may_only_make_dry_runs(sqlite_bank):
    assert sqlite_bank.post(application(), ANALYST).status_code == 403
    batch = {"applications": [application(), application(dry_run=True)]}
    real, dry = sqlite_bank.post(batch, ANALYST, "/v1/decisions/batch").json()["results"]
    assert (real["error"]["status"], dry["decision_id"]) == (403, None)


def test_only_analysts_and_admins_learn_of_the_holdout(bank):
    bank.set_policy(holdout={"epsilon": 1.0})
    test_loan = bank.post(application(RISKY), ORIGINATION).json()
    declined = bank.decide(GOOD | {"fraud_flag": True}, groups={"sex": "F"})
    assert test_loan["decision"] == "approve"
    assert "holdout" not in test_loan
    question = {"product": NAME, "decision_id": test_loan["decision_id"]}
    question["intervention"] = {"cosigner": {"to": True}}
    for role, told in {ORIGINATION: "approve", ANALYST: "decline"}.items():
        assert bank.post(question, role, "/v1/log_counterfactual").json()["decision"] == told

    def read(path, role):
        return bank.client.get(path, headers=bank.as_role(role))

    for path in "/v1/decisions", f"/v1/decisions/{declined['decision_id']}", f"/v1/products/{NAME}":
        shown = {role for role in EVERYONE if '"holdout"' in read(path, role).text}
        assert shown == {ANALYST}
    assert read(f"/v1/decisions/{test_loan['decision_id']}", UNDERWRITER).status_code == 404
    listed = read("/v1/decisions", UNDERWRITER).json()["decisions"]
    assert [one["decision_id"] for one in listed] == [declined["decision_id"]]
    assert "groups" not in read(f"/v1/decisions/{declined['decision_id']}", UNDERWRITER).json()


def test_a_key_works_at_once_is_stored_hashed_and_stops_when_revoked(bank):
    assert bank.client.get("/v1/products").is_success
    key = create_key(bank.database, bank.actor, Role.ANALYST, name="new")
    headers = {"Authorization": f"Bearer {key}"}
    assert bank.client.get("/v1/products", headers=headers).is_success
    assert key.rpartition("_")[2] not in repr(bank.rows(keys))
    revoke_key(bank.database, bank.actor, "new")
    bank.catch_up()
    refused = bank.client.get("/v1/products", headers=headers)
    assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")


def test_a_key_limited_to_one_product_sees_nothing_of_another(bank, second_product):
    theirs = bank.decide()
    bank.keys["van"] = create_key(bank.database, bank.actor, Role.ADMIN, products=[second_product])
    ours = bank.post(application(product=second_product), "van").json()

    def read(path):
        return bank.client.get(path, headers=bank.as_role("van"))

    assert bank.post(application(), "van").status_code == 403
    assert read(f"/v1/products/{NAME}").status_code == 403
    assert read(f"/v1/decisions/{theirs['decision_id']}").status_code == 404
    assert read("/v1/decisions").json()["decisions"] == [ours]
    assert f'decisions_total{{decision="{ours["decision"]}"' in read("/metrics").text
    assert not re.search(rf'counterlend_(decisions|holdout).*"{NAME}"', read("/metrics").text)
