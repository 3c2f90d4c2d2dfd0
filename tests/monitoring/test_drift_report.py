"""The drift report on a stored log, through the command, the route, the schedule and /metrics."""

import json
import subprocess
from datetime import date

import numpy as np
import orjson
import pytest
from prometheus_client.parser import text_string_to_metric_families

from counterlend.api.monitor_metrics import CODES
from counterlend.audit.erasure import erase_subject
from counterlend.audit.subjects import Subject
from counterlend.errors import InvalidInputError
from counterlend.jobs.claims import Claims
from counterlend.monitoring.drift import drift_job
from counterlend.monitoring.schedule import ask_for
from counterlend.server.job_kinds import perform
from counterlend_models.monitors import fairness_results
from counterlend_models.simulator.lender import Lender
from tests.outcomes.loans import NEVER_DRAWN, event, move_to, send
from tests.support.bank import NAME, application, recalibrated
from tests.support.commands import invoke
from tests.support.compose import ROOT
from tests.support.monitoring import rules
from tests.support.programs import need_program

ROUTE = f"/v1/products/{NAME}/reports/drift"


def report(bank, **arguments):
    return drift_job(bank.database, bank.clock, NAME, arguments)


def raised(found):
    return [(alert.code, alert.subject) for alert in found.alerts]


def apply(bank, day, count=250, **sent):
    """Returns the answers, and who would default."""
    move_to(bank, day)
    people = Lender().applicants(count, np.random.default_rng(date.fromisoformat(day).toordinal()))
    requests = [
        application(features | sent, groups={"sex": "fm"[at % 2]})
        for at, features in enumerate(people.as_features())
    ]
    return bank.decide_all(requests), people.defaults


def work(bank):
    perform(bank.database, bank.clock, Claims(bank.database, bank.clock).take())


def scraped(bank, name):
    families = text_string_to_metric_families(bank.client.get("/metrics").text)
    return [
        (sample.labels, sample.value)
        for family in families
        for sample in family.samples
        if sample.name == f"counterlend_{name}"
    ]


def test_a_feature_gone_null_is_found_against_the_tape_and_then_against_applications(bank):
    empty = report(bank)
    assert (empty.psi, empty.alerts) == ({}, [])
    assert "Too few applicants to measure drift: 0" in invoke(bank, "report", "drift", NAME)
    apply(bank, "2026-03-10", months_employed=None)
    found = report(bank)
    assert raised(found) == [("feature_missing", "months_employed")]
    assert found.inputs.features[0].against == "tape"
    apply(bank, "2026-05-01")
    assert raised(report(bank)) == []  # mending it is no drift
    apply(bank, "2026-07-01", months_employed=None)
    window = {"reference_from": "2026-05-01", "reference_to": "2026-05-01"}
    found = report(bank, **window)
    assert raised(found) == [("feature_missing", "months_employed")]
    gone = found.inputs.features[0]
    assert (gone.against, gone.missing.current) == ("applications", 1)
    assert (found.inputs.reference.rows, found.inputs.current.rows) == (250, 250)
    assert 1 < found.psi["months_employed"] < np.inf
    assert raised(report(bank, as_of="2026-05-01")) == []


def test_a_feature_that_a_policy_adds_or_retypes_is_new_and_has_not_drifted(sqlite_bank):
    bank = sqlite_bank
    apply(bank, "2026-03-10")
    for day, kind, value in ("2026-05-01", "number", 3), ("2026-07-01", "category", "web"):
        move_to(bank, day)
        bank.set_policy(features={"channel": {"type": kind, "model": False, "optional": True}})
        apply(bank, day, channel=value)
        found = report(bank)
        assert (raised(found), "channel" in found.psi) == ([], False)
    apply(bank, "2026-08-01", channel="branch")
    window = {"reference_from": "2026-03-01", "reference_to": "2026-07-01"}
    assert raised(report(bank, **window)) == [("feature_shift", "channel")]


def test_matured_loans_are_compared_under_the_live_model(bank, bundle, monkeypatch):
    bank.set_policy(holdout=NEVER_DRAWN, policy={"approve_below": 0.9, "decline_from": 0.9})
    events, rates = [], []
    for day in "2026-03-10", "2026-04-10":
        answers, defaults = apply(bank, day, 300)
        defaults |= (np.arange(300) % 4 == 0) & (day > "2026-04")
        made = [at for at, answer in enumerate(answers) if answer["decision"] == "approve"]
        rates.append(defaults[made].mean())
        for at in made:
            loan, ending = answers[at]["application_id"], ["repaid", "defaulted"][int(defaults[at])]
            events += [event(loan, "funded", day), event(loan, ending, "2026-06-01")]
    move_to(bank, "2027-06-01")
    send(bank, *events[:600])
    send(bank, *events[600:])

    found = report(bank)
    assert raised(found) == [("conditional_drift", None)]
    assert found.split.change.estimate == pytest.approx(rates[1] - rates[0])
    assert found.feed.last_report_on == date(2027, 6, 1)
    assert [(one.month, one.applications) for one in found.months] == [
        ("2026-03", 300),
        ("2026-04", 300),
    ]
    assert report(bank, as_of="2027-05-31").split.change is None

    erase_subject(bank.database, bank.actor, Subject(product=NAME, application_id=loan))
    bank.release(recalibrated(bundle, 0.1), 2)
    after = report(bank)
    assert after.calibration.approved.predicted > found.calibration.approved.predicted
    assert "scored afresh 599" in after.notes[0]
    assert "Left out 1 matured application" in after.notes[1]

    monkeypatch.setattr("counterlend.monitoring.drift._ROWS", 300)
    sampled = report(bank)
    assert "a random 50.0% of applications" in sampled.notes[0]
    assert 200 < sampled.split.current.rows + sampled.split.reference.rows < 400
    assert 400 < sum(one.applications for one in sampled.months) < 800


def test_the_command_and_the_route_agree_and_quote_no_rare_value(sqlite_bank, monkeypatch):
    bank = sqlite_bank
    monkeypatch.setattr("counterlend.api.jobs.WAIT_SECONDS", 0)
    for day, common in ("2026-03-10", "gig\x1b[2j"), ("2026-05-01", "contract"):
        apply(bank, day, 120, employment=common)
        apply(bank, day, 9, employment="ann lee")
    arguments = "report", "drift", NAME, "--as-of", "2026-05-01", "--days", 7
    text, printed = invoke(bank, *arguments), invoke(bank, *arguments, "--json")
    waiting = bank.client.get(ROUTE, params={"days": 7})
    work(bank)
    found = bank.client.get(waiting.json()["location"]).json()
    assert found == json.loads(printed) == orjson.loads(orjson.dumps(report(bank, days=7)))
    assert max(found["psi"], key=found["psi"].get) == found["alerts"][0]["subject"] == "employment"
    assert "ALERT unseen_category" in text
    assert max(map(len, text.splitlines())) <= 80
    assert "\x1b" not in text
    assert "ann lee" not in text + printed


def test_stored_reports_reach_prometheus_and_every_code_has_a_rule(sqlite_bank):
    bank = sqlite_bank
    assert {value for _, value in scraped(bank, "monitor_alert")} == {0}
    apply(bank, "2026-03-10", months_employed=None)
    for kind in CODES:
        ask_for(bank.database, bank.clock, NAME, kind)
        work(bank)
    [labels] = (labels for labels, value in scraped(bank, "monitor_alert") if value)
    assert (labels["code"], labels["subject"]) == ("feature_missing", "months_employed")
    psi = {labels["feature"]: value for labels, value in scraped(bank, "feature_psi")}
    assert psi == report(bank).psi
    [(labels, ratio)] = scraped(bank, "lowest_approval_ratio")
    stored = bank.client.get(f"/v1/products/{NAME}/reports/fairness/latest").json()["report"]
    groups = stored["attributes"][0]["ratios"]["groups"]
    lowest = min(one["approval_ratio"]["estimate"] for one in groups)
    assert (labels["attribute"], ratio) == ("sex", lowest)
    computed = scraped(bank, "monitor_computed_timestamp_seconds")
    assert [value for _, value in computed] == [bank.clock().timestamp()] * 2

    apply(bank, "2026-05-01")
    ask_for(bank.database, bank.clock, NAME, "drift")
    work(bank)
    assert {value for _, value in scraped(bank, "monitor_alert")} == {0}
    expressions = " ".join(rule["expr"] for rule in rules("alert"))
    assert [code for code in CODES["drift"] if code not in expressions] == []
    assert CODES["fairness"] == fairness_results.CODES


def test_a_monitor_that_is_killed_at_every_try_fires_its_rule(tmp_path):
    series = {"series": "counterlend_monitor_failing", "values": "1x24 0x4 " * 3}
    firing = 'count(ALERTS{alertname="CounterlendMonitorFailing", alertstate="firing"})'
    check = {"expr": firing, "eval_time": "70m", "exp_samples": [{"labels": "{}", "value": 1}]}
    case = {"interval": "1m", "input_series": [series], "promql_expr_test": [check]}
    file, source = tmp_path / "case.yml", str(ROOT / "deploy/prometheus/alerts.yml")
    file.write_text(json.dumps({"rule_files": [source], "tests": [case]}))
    subprocess.run([need_program("promtool", "prometheus"), "test", "rules", file], check=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"days": 0}, "days"),
        ({"vintages": 99}, "vintages"),
        ({"as_of": "2030-01-01"}, "future"),
        ({"reference_from": "2026-01-01"}, "both"),
        ({"reference_from": "2026-01-02", "reference_to": "2026-01-01"}, "ends before"),
        ({"reference_from": "2026-01-01", "reference_to": "2026-03-01"}, "before the window"),
    ],
)
def test_bad_options_are_refused_with_the_cause(sqlite_bank, options, cause):
    with pytest.raises(InvalidInputError, match=cause):
        report(sqlite_bank, **options)
