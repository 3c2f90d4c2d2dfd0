from datetime import timedelta

import pytest

from counterlend.console import sessions
from counterlend.console.routing import COOKIE
from counterlend.database.console_tables import sessions as session_rows
from counterlend.keys.roles import Role
from counterlend.keys.store import create_key, revoke_key
from tests.support.site import HOME, Site


def is_signed_in(site):
    return site.get(f"{HOME}/decisions").status_code == 200


def test_a_session_is_a_secure_cookie_that_holds_no_key_and_is_stored_hashed(site):
    cookie = site.sign_in("analyst").headers["set-cookie"]
    assert {"HttpOnly", "Secure", "SameSite=lax"} <= set(cookie.split("; "))
    assert site.bank.keys["analyst"] not in cookie
    assert site.cookies[COOKIE] not in repr(site.bank.rows(session_rows))
    assert is_signed_in(site)
    # A cookie is sent by any site's link, so the API does not accept one.
    assert site.get("/v1/decisions").status_code == 401


@pytest.mark.parametrize(
    ("url", "headers", "is_secure"),
    [
        ("http://127.0.0.1", {}, False),
        ("http://127.0.0.1", {"X-Forwarded-Proto": "https"}, True),
        ("http://lender.example", {}, True),
    ],
)
def test_only_this_machine_gets_a_cookie_over_plain_http(sqlite_bank, url, headers, is_secure):
    with Site(sqlite_bank, url) as site:
        site.headers.update(headers)
        assert ("Secure" in site.sign_in("analyst").headers["set-cookie"]) == is_secure


def test_a_session_ends_on_signing_out_with_time_and_with_its_key(site):
    bank = site.bank
    site.sign_in("analyst")
    stolen = site.cookies[COOKIE]
    site.post("/sign-out", data={"csrf": site.csrf})
    assert site.get(HOME, headers={"Cookie": f"{COOKIE}={stolen}"}).status_code == 303

    site.sign_in("analyst")
    bank.clock.now += sessions.LASTS - timedelta(seconds=1)
    assert is_signed_in(site)
    bank.clock.now += timedelta(seconds=1)
    assert not is_signed_in(site)

    bank.keys["leaver"] = create_key(bank.database, bank.actor, Role.ANALYST, name="leaver")
    site.sign_in("leaver")
    revoke_key(bank.database, bank.actor, "leaver")
    assert not is_signed_in(site)


def test_one_key_cannot_fill_the_table(site, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_PER_KEY", 3)
    for _ in range(5):
        site.cookies.clear()
        site.bank.clock.now += timedelta(seconds=1)
        site.sign_in("analyst")
    assert len(site.bank.rows(session_rows)) == 3
    assert is_signed_in(site)


def test_a_wrong_key_is_refused_and_not_echoed(sqlite_site):
    keys = sqlite_site.bank.keys
    for key, status in {
        "": 401,
        "cl_é\0": 401,
        keys["admin"][:-1]: 401,
        keys["metrics"]: 403,
    }.items():
        response = sqlite_site.post("/sign-in", data={"key": key})
        assert (response.status_code, "set-cookie" in response.headers) == (status, False)
        assert not key or key not in response.text
    pasted = sqlite_site.post("/sign-in", data={"key": f" {keys['admin']}\n"})
    assert pasted.status_code == 303


def test_signing_in_returns_to_our_own_page_and_to_no_other(sqlite_site):
    site, key = sqlite_site, {"key": sqlite_site.bank.keys["analyst"]}
    form = site.get(f"{HOME}/decisions?id=A-1").headers["location"]
    assert site.post(form, data=key).headers["location"] == f"{HOME}/decisions?id=A-1"
    for elsewhere in "//other.example", "https://other.example", "/products/a\r\nX: y", "/\\a":
        response = site.post("/sign-in", params={"next": elsewhere}, data=key)
        assert response.headers["location"] == "/"


def test_a_link_is_exchanged_for_a_session_until_it_expires(sqlite_site):
    site, bank = sqlite_site, sqlite_site.bank
    link = sessions.create_link(bank.database, bank.clock, bank.keys["analyst"])
    as_cookie = {"Cookie": f"{COOKIE}={link.partition('=')[2]}"}
    assert site.get(HOME, headers=as_cookie).status_code == 303
    assert site.get(link).status_code == 303
    assert is_signed_in(site)
    assert site.get(f"/sign-in?link={site.cookies[COOKIE]}").status_code == 401
    bank.clock.now += sessions.LASTS
    assert site.get(link).status_code == 401


def test_a_form_needs_its_own_sessions_token_and_our_own_page(sqlite_site):
    site = sqlite_site
    site.sign_in("analyst")
    other = site.csrf
    site.sign_in("admin")
    for token in "", "é", other:
        assert site.submit("/holdout", csrf=token, draws="pause").status_code == 403
    foreign = {"Sec-Fetch-Site": "same-site"}
    forms = {f"{HOME}/holdout": {"csrf": site.csrf}, "/sign-in": {"key": site.bank.keys["admin"]}}
    for path, form in forms.items():
        assert site.post(path, data=form, headers=foreign).status_code == 403
    assert "Pause draws" in site.page()
    assert "Resume draws" in site.follow(site.submit("/holdout", draws="pause")).text


def test_a_huge_form_is_refused_before_anyone_signs_in(sqlite_site):
    for body in b"a=1&" * 100_000, b"key=" + b"k" * 40_000_000:
        assert sqlite_site.post("/sign-in", content=body).status_code == 413
