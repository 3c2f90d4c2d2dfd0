import re
import uuid

from counterlend.console.pages import jobs
from counterlend.keys.roles import Role
from counterlend.keys.store import create_key
from tests.support.bank import GOOD, NAME, RISKY, application
from tests.support.site import HOME

ORIGINATION, UNDERWRITER, ANALYST = "origination", "underwriter", "analyst"
EVERYONE = {ORIGINATION, UNDERWRITER, ANALYST}
# Besides an admin.
ALLOWED = {
    "GET ": {ANALYST},
    "POST /holdout": set(),
    "GET /declines": {ANALYST},
    "GET /decisions": EVERYONE,
    "GET /queue": EVERYONE,
    "GET /decisions/ID": EVERYONE,
    "POST /decisions/ID": {UNDERWRITER},
    "POST /decisions/ID/export": {ANALYST},
    "GET /what-if": {ORIGINATION, ANALYST},
    "POST /what-if": {ORIGINATION, ANALYST},
    "GET /what-if/ID": {ORIGINATION, ANALYST},
    "GET /drift": {ANALYST},
    "GET /fairness": {ANALYST},
    "GET /identification": {ANALYST},
    "POST /identification": {ANALYST},
    "GET /identification/jobs/ID": {ANALYST},
    "GET /releases": {ANALYST},
    "POST /releases": set(),
    "GET /releases/jobs/ID": set(),
    "GET /reports": {ANALYST},
    "POST /reports": {ANALYST},
    "GET /ID": EVERYONE,
}


def routes_of(site):
    """Every page under a product, as a method and a path."""
    return [
        (method, re.sub(r"{.*?}", "ID", route.path.removeprefix("/products/{name}")))
        for route in site.app.app.routes
        if getattr(route, "path", "").startswith("/products/")
        for method in route.methods - {"HEAD"}
    ]


def call(site, method, path, an_id, csrf=""):
    form = {"csrf": csrf} if method == "POST" else None
    return site.request(method, HOME + path.replace("ID", str(an_id)), data=form)


def test_every_page_admits_exactly_its_roles_under_a_strict_policy(sqlite_site, monkeypatch):
    monkeypatch.setattr(jobs, "_WAIT_SECONDS", 0)
    site, routes = sqlite_site, routes_of(sqlite_site)
    for route in routes:
        assert call(site, *route, uuid.uuid4()).headers["location"].startswith("/sign-in")
    found = {" ".join(route): set() for route in routes}
    for role in *EVERYONE, "admin":
        site.sign_in(role)
        csrf = site.csrf
        for route in routes:
            response = call(site, *route, uuid.uuid4(), csrf)
            assert response.status_code < 500
            assert "script-src 'self';" in response.headers["content-security-policy"]
            assert response.headers["cache-control"] == "no-store"
            found[" ".join(route)] |= {role} if response.status_code != 403 else set()
    assert found == {route: roles | {"admin"} for route, roles in ALLOWED.items()}


def test_no_page_or_route_shows_an_underwriter_a_holdout_loan(site):
    bank = site.bank
    bank.set_policy(holdout={"epsilon": 1.0})
    ids = {"application_id": "drawn-loan", "applicant_id": "same-person"}
    drawn = bank.decide(RISKY, **ids)
    assert (drawn["decision"], drawn["holdout"]["policy_decision"]) == ("approve", "decline")
    # The same person's other application is one that an underwriter may open.
    other = bank.decide(GOOD | {"fraud_flag": True}, applicant_id="same-person")
    ordinary = bank.decide(GOOD)
    question = {"product": NAME, "decision_id": drawn["decision_id"]}
    question["intervention"] = {"cosigner": {"to": True}}
    answer = bank.post(question, path="/v1/log_counterfactual").json()["counterfactual_id"]
    api = [
        (method, re.sub(r"{\w+}", "ID", path.replace("{name}", NAME)))
        for path, methods in site.get("/openapi.json").json()["paths"].items()
        for method in methods
    ]
    searches = [{"id": one} for one in ids.values()] + [{"decision": "approve"}]

    def everything(role):
        site.sign_in(role)
        csrf, headers = site.csrf, bank.as_role(role)
        for an_id in drawn["decision_id"], other["decision_id"], answer:
            for method, path in routes_of(site):
                if method == "GET" or role == UNDERWRITER:
                    yield call(site, method, path, an_id, csrf).text
            for method, path in api if role == UNDERWRITER else ():
                url, body = path.replace("ID", an_id), {"product": NAME, **ids}
                if path.startswith("/v1/"):
                    yield site.request(method, url, json=body, headers=headers).text
        for search in searches:
            # What was typed is shown again in its box.
            yield re.sub(r"<input [^>]*>", "", site.page("/decisions", **search))
        for name, value in ids.items():
            yield site.get("/v1/decisions", params={name: value}, headers=headers).text

    signs = re.compile(f"drawn-loan|{drawn['decision_id']}|holdout", re.IGNORECASE)
    assert not [found for text in everything(UNDERWRITER) for found in signs.findall(text)]
    # A holdout loan looks exactly like any other approval: as if it did not exist.
    assert len({site.page(f"/decisions/{x['decision_id']}", 404) for x in (drawn, ordinary)}) == 1
    assert sum("drawn-loan" in text for text in everything(ANALYST)) >= 8

    site.sign_in(ORIGINATION)
    assert "holdout" not in site.page(f"/decisions/{drawn['decision_id']}").lower()
    site.page(f"/what-if/{answer}", 404)
    own = bank.post(question, ORIGINATION, "/v1/log_counterfactual").json()["counterfactual_id"]
    assert "decision: approve" in site.page(f"/what-if/{own}")


def test_a_key_for_one_product_sees_nothing_of_another(site, second_product):
    bank = site.bank
    theirs = bank.decide()["decision_id"]
    ours = bank.post(application(product=second_product)).json()["decision_id"]
    bank.keys["van"] = create_key(bank.database, bank.actor, Role.ADMIN, products=[second_product])
    first = site.follow(site.follow(site.sign_in("van")))
    assert (first.status_code, NAME in first.text) == (200, False)
    csrf = site.csrf
    assert {call(site, *route, theirs, csrf).status_code for route in routes_of(site)} == {403}
    for an_id, status in {ours: 200, theirs: 404}.items():
        assert site.get(f"/products/{second_product}/decisions/{an_id}").status_code == status
