import csv
import io
import json
import re
from datetime import timedelta

import numpy as np
import pytest

from counterlend.console import formats
from counterlend.console.rendering import MENU
from counterlend.demo.history import History
from counterlend.monitoring import refresh
from counterlend.releases.changes import history
from counterlend_models.bundle import Bundle
from counterlend_models.simulator.history import simulate_applications
from counterlend_models.simulator.lender import Lender
from tests.support.bank import (
    GOOD,
    NAME,
    RISKY,
    application,
    recalibrated,
    simulated_applications,
)
from tests.support.site import HOME, Site, run_jobs

HOSTILE = '=1+1</script><img src=x onerror="alert(1)">'
_BROKEN = r".{,60}(?:failed|None|\bnan\b).{,60}"


def downloaded(site, path, name):
    text = site.page(path, csv=name).removeprefix("\ufeff")
    return list(csv.DictReader(io.StringIO(text)))


def linked(page):
    return re.findall(r'/decisions/([\w-]{36})"', page)


def figures_of(page):
    return [*map(json.loads, re.findall(r'<script type="application/json">(.*?)</script>', page))]


def test_with_no_decisions_every_page_says_what_comes_next(site):
    site.sign_in("admin")
    assert "POST /v1/decisions" in site.page()
    assert "being computed" in site.page("/declines")
    assert site.get(f"{HOME}/reports?kinds=holdout").status_code == 202
    run_jobs(site.bank)
    assert site.get(f"{HOME}/reports?kinds=holdout").status_code == 200
    pages = {link.path: site.page(link.path) for link in MENU}
    assert "cannot be measured yet" in pages["/declines"]
    assert not re.findall(_BROKEN, "".join(pages.values()))


@pytest.mark.parametrize(("people", "groups"), [(1, 1), (12, 12), (600, 1), (600, 2)])
def test_every_page_copes_with_few_applicants_or_groups_of_twins(sqlite_site, people, groups):
    site = sqlite_site
    crowd = simulated_applications(people // groups) * groups
    site.bank.decide_all(
        [
            application(one["features"], groups={"twin": str(n * groups // people)})
            for n, one in enumerate(crowd)
        ]
    )
    site.sign_in("analyst")
    for path in "", "/declines":
        site.page(path)
    run_jobs(site.bank)
    pages = {link.path: site.page(link.path) for link in MENU}
    assert not re.findall(_BROKEN, "".join(pages.values()))


def test_a_failed_report_names_its_cause_and_keeps_the_last_result(sqlite_site, monkeypatch):
    site = sqlite_site
    site.sign_in("analyst")
    site.page("/declines")
    run_jobs(site.bank)
    failing = "tests.jobs.work:echo", {"fail": "plainly"}
    monkeypatch.setitem(refresh._COMPUTED_BY, "holdout", failing)
    assert site.submit("/reports", kinds="holdout", back="/declines").status_code == 303
    run_jobs(site.bank)
    page = site.page("/declines")
    assert "Mend the question" in page
    assert "cannot be measured yet" in page


def test_without_a_holdout_the_declines_page_claims_none_and_advises_no_loss(sqlite_site):
    site, bank = sqlite_site, sqlite_site.bank
    # A cut-off inside a band of the chart, and a wide band in which underwriters earn money.
    bank.set_policy(holdout={"epsilon": 0}, policy={"approve_below": 0.0425})
    start, rng = bank.clock().date(), np.random.default_rng(0)
    crowd = simulate_applications(Lender(), start=start, months=1, per_month=6_000, rng=rng)
    History(bank.database, bank.clock, NAME, crowd).write(
        until=start + timedelta(days=500), progress=lambda _: None
    )
    site.sign_in("analyst")
    site.page("/declines")
    run_jobs(bank)
    page = site.page("/declines")
    assert "earns clearly less" in page
    drawn = {trace.get("name") for one in figures_of(page) for trace in one["data"] if trace["x"]}
    assert drawn == {"Predicted", "Observed", "95% band", None}
    assert "below a PD of 4.25%" in site.page()
    assert "before the live release" not in page
    bank.clock.now += timedelta(seconds=1)
    bank.set_policy()
    assert "before the live release" in site.page("/declines")


def test_a_figure_that_rounds_to_zero_has_no_minus_sign():
    written = formats.decimal(-0.4, 0), formats.percent(-1e-5), formats.points(-1e-5)
    assert written == ("0", "0.0%", "+0.0")
    assert formats.decimal(-0.6, 0) == "−1"


@pytest.mark.parametrize("may_have_seen", [True, False])
def test_a_comparison_that_flatters_the_champion_says_so(sqlite_bank, bundle, may_have_seen):
    facts = {"champion_version": 3, "champion_may_have_seen_test_rows": may_have_seen}
    rival = {"training": bundle.training | facts, "metrics": bundle.metrics | {"champion_auc": 0.9}}
    sqlite_bank.release(bundle.model_copy(update=rival), 2)
    sqlite_bank.release(bundle, 3)
    with Site(sqlite_bank) as site:
        site.sign_in("analyst")
        page = site.page("/releases", version=2)
    assert "AUC on the same test rows" in page
    assert ("would flatter it" in page) == ("AUC on its own test rows" in page) == may_have_seen


def test_the_grid_is_drawn_whatever_its_applicants_are_called(sqlite_bank, bundle):
    named = bundle.model_dump_json().replace('"middling"', '"thin"').replace("very safe", "<i>")
    for version in 2, 3:
        sqlite_bank.release(Bundle.model_validate_json(named), version)
    with Site(sqlite_bank) as site:
        site.sign_in("analyst")
        [grid], form = figures_of(site.page("/releases")), site.page("/what-if")
    assert [bool(trace["x"]) for trace in grid["data"]] == [True, True]
    assert grid["layout"]["xaxis"]["title"]["text"] == "Change in PD, if &lt;i&gt;"
    assert re.search(r'name="feature.income"[^>]* value="\d', form)


def test_a_review_shows_what_was_approved_and_a_refused_one_keeps_its_links(sqlite_site):
    site = sqlite_site
    path = f"/decisions/{site.bank.decide(GOOD | {'fraud_flag': True})['decision_id']}"
    site.sign_in("underwriter")
    form = {"decision": "approve", "kind": "appeal", "reason": "Verified"}
    refused = site.submit(path, amount=20_001, **form)
    assert refused.status_code == 422
    assert site.get(re.search(r'href="(\S+csv=\w+)"', refused.text)[1]).status_code == 200
    assert "after review, for 15,000" in site.follow(site.submit(path, amount=15_000, **form)).text


def test_the_overview_counts_what_the_api_answered(site):
    answers = site.bank.decide_all(simulated_applications(300))
    site.sign_in("analyst")
    *_, today = downloaded(site, "", "volume")
    kinds = [
        one["decision"] if one["decision"] == one["holdout"]["policy_decision"] else "holdout"
        for one in answers
    ]
    assert today == {"day_starting": "2026-03-10"} | {
        kind: str(kinds.count(kind)) for kind in ("approve", "holdout", "refer", "decline")
    }


def test_search_pages_through_every_match_and_names_a_bad_field(site):
    bank = site.bank
    older = bank.decide(applicant_id="person")["decision_id"]
    bank.clock.now += timedelta(days=1)
    newer = [one["decision_id"] for one in bank.decide_all([application(GOOD) for _ in range(30)])]
    site.sign_in("analyst")
    first = linked(site.page("/decisions"))
    assert first + linked(site.page("/decisions", cursor=first[-1])) == [
        *sorted(newer, reverse=True),
        older,
    ]
    for query in {"id": " person "}, {"last_day": "2026-03-10"}:
        assert linked(site.page("/decisions", **query)) == [older]
    assert site.get(f"{HOME}/decisions?id={older}").headers["location"].endswith(older)
    assert "first_day" in site.page("/decisions", 422, first_day="yesterday")


def test_what_if_gives_the_apis_answer_and_keeps_what_was_typed(sqlite_site):
    site = sqlite_site
    question = {"product": NAME, "features": RISKY, "intervention": {"loan_amount": {"by": -2000}}}
    expected = site.bank.post(question, path="/v1/log_counterfactual").json()
    form = {f"feature.{k}": "no" if v is False else v for k, v in RISKY.items()}
    form |= {"how.loan_amount": "by", "change.loan_amount": "-2000"}
    site.sign_in("analyst")
    path = site.submit("/what-if", **form).headers["location"].removeprefix(HOME)
    causal, rescored = downloaded(site, path, "change")
    assert float(causal["pd_change"]) == expected["pd_change"]
    assert [float(causal[end]) for end in ("low_95", "high_95")] == expected["interval"]
    assert float(rescored["pd_change"]) == expected["rescored_pd_change"]

    refused = site.submit("/what-if", **form | {"feature.income": "a lot"})
    assert refused.status_code == 422
    assert re.search(r'name="feature.income"[^>]*aria-invalid="true" value="a lot"', refused.text)


def test_callers_text_stays_text_in_pages_charts_and_spreadsheets(sqlite_site):
    site, bank = sqlite_site, sqlite_site.bank
    features = GOOD | {"fraud_flag": True, "employment": HOSTILE}
    one = bank.decide(features, application_id=HOSTILE, applicant_id=HOSTILE, groups={"g": HOSTILE})
    crowd = simulated_applications(400)
    bank.decide_all([x | {"groups": {"g": "b" if n % 2 else HOSTILE}} for n, x in enumerate(crowd)])
    site.sign_in("admin")
    path = f"/decisions/{one['decision_id']}"
    typed = dict.fromkeys(("reason", "reviewer", "note", "code"), HOSTILE)
    site.follow(site.submit(path, decision="decline", kind="appeal", **typed))
    site.page("/fairness")
    run_jobs(bank)
    pages = [site.page(path), site.page("/decisions", id=HOSTILE), site.page("/fairness")]
    for page in pages:
        assert "&lt;img" in page
        assert "<img src=x" not in page
    figures = figures_of(pages[-1])
    assert figures
    assert not [one for one in figures if re.search("</script|<img", str(one))]
    assert f"'{HOSTILE}" in [row["value"] for row in downloaded(site, path, "contributions")]
    assert f"'{HOSTILE}" in [row["group"] for row in downloaded(site, "/fairness", "approval")]


def test_an_erased_decision_leaves_no_trace_on_any_page(sqlite_site):
    site = sqlite_site
    one = site.bank.decide(GOOD | {"fraud_flag": True}, application_id="gone", applicant_id="C")
    erased = site.bank.post({"applicant_id": "C"}, path="/v1/audit/erase")
    assert erased.is_success, erased.text
    site.sign_in("analyst")
    assert "gone" not in site.page("/decisions")
    assert "erased" in site.page(f"/decisions/{one['decision_id']}", 410)


@pytest.fixture
def release(sqlite_site):
    """Press a button of the releases page, and return the page that follows."""

    def release(kind, version, replacing=None, **fields):
        replacing = replacing or history(sqlite_site.bank.database, NAME)[-1]["id"]
        form = {"kind": kind, "version": version, "replacing": replacing, "reason": "Agreed"}
        started = sqlite_site.submit("/releases", **form | fields)
        run_jobs(sqlite_site.bank)
        return sqlite_site.follow(started).text

    sqlite_site.sign_in("admin")
    return release


def test_a_release_meets_the_gate_and_a_stale_page_changes_nothing(sqlite_site, bundle, release):
    bank = sqlite_site.bank

    def served():
        bank.catch_up()
        return bank.decide(dry_run=True)["model_version"]

    bank.release(recalibrated(bundle, 3), 2, force=True, reason="To store it")
    bank.release(recalibrated(bundle, 0.01), 3, force=True, reason="To store it")
    bank.decide_all(simulated_applications(600))
    seen = history(bank.database, NAME)[-1]["id"]
    assert "The gate refused" in release("promotion", 2)
    assert served() == 3
    assert "now serves model 1" in release("promotion", 1, actor="someone else")
    assert "already serves model 1" in release("promotion", 1, seen)
    assert "Another release went live" in release("promotion", 2, seen, force="true")
    assert served() == 1
    assert "someone else" not in history(bank.database, NAME)[-1]["actor"]
    assert sqlite_site.submit("/releases", reason="A stray field", model=3).status_code == 422
    assert "now serves model 3" in release("rollback", 3)
    assert served() == 3
