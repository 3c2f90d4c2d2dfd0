import json
from datetime import timedelta

import numpy as np
import orjson
import pytest

from counterlend.audit.erasure import erase_subject
from counterlend.audit.subjects import Subject
from counterlend.errors import InvalidInputError
from counterlend.jobs.claims import Claims
from counterlend.monitoring.fairness import fairness_job
from counterlend.server.job_kinds import perform
from counterlend_models.simulator.lender import Lender
from tests.outcomes.loans import ALWAYS_DRAWN, NEVER_DRAWN, REFERRED, event, move_to, review, send
from tests.support.bank import GOOD, NAME, RISKY, application
from tests.support.commands import invoke


def report(bank, **arguments):
    return fairness_job(bank.database, bank.clock, NAME, arguments)


def decide(bank, count, features, **groups):
    return bank.decide_all([application(features, groups=groups) for _ in range(count)])


def rates(found):
    return {
        row.group: (row.applicants, row.approval_rate.estimate, row.denial_rate.estimate)
        for row in found.attributes[0].ratios.groups
    }


def test_each_applicant_counts_once_by_the_final_word(bank):
    assert "no decisions" in report(bank).reading
    bank.set_policy(holdout=NEVER_DRAWN)
    bank.decide(groups={"ann lee": "yes"})
    assert "Send protected attributes" in report(bank).reading
    assert "ann" not in report(bank).reading + repr(report(bank).attributes)
    decide(bank, 40, GOOD, state="TX")
    decide(bank, 12, GOOD, state="NY")
    decide(bank, 2, GOOD, state="WY")
    decide(bank, 20, GOOD, state="GA")
    appealed, *_ = decide(bank, 13, RISKY, State=" Georgia.")
    assert review(bank, appealed, "approve", kind="appeal").is_success
    ga = {"groups": {"state": "ga"}}
    bank.decide(RISKY, application_id="revised", applicant_id="a", **ga)
    bank.decide(GOOD, application_id="revised", applicant_id="a", revision=2, **ga)
    bank.decide(RISKY, applicant_id="again", **ga)
    bank.set_policy(holdout=ALWAYS_DRAWN)
    decide(bank, 1, RISKY, state="GA")
    bank.set_policy(policy=REFERRED, holdout=NEVER_DRAWN)
    won, lost, *_ = decide(bank, 4, GOOD, state="GA")
    move_to(bank, "2026-03-12")
    assert review(bank, won, "approve").is_success
    assert review(bank, lost, "decline").is_success
    bank.set_policy(holdout=NEVER_DRAWN)
    bank.decide(GOOD, applicant_id="again", **ga)
    bank.set_policy(policy={"mode": "shadow"})
    decide(bank, 30, RISKY, state="TX")
    decide(bank, 30, GOOD, state="GA")

    found = report(bank)
    assert rates(found) == {"GA": (40, 0.6, 0.35), "TX": (40, 1, 0), "NY": (12, None, None)}
    assert (found.applications, found.applicants, found.open_referrals) == (96, 95, 2)
    [state] = found.attributes
    assert (state.attribute, state.not_given, state.distinct_groups) == ("state", 1, 4)
    assert state.gaps.groups[0].by_policy == pytest.approx(21 / 40 - 1)
    assert "shadow mode" in found.warnings[0]
    assert "No vintage is mature" in state.calibration.reading
    assert rates(report(bank, as_of="2026-03-11"))["GA"] == (40, 23 / 40, 13 / 40)
    assert report(bank, days=2).applicants == 1
    assert rates(report(bank, shadow=True)) == {"GA": (30, 1, 0), "TX": (30, 0, 1)}
    erase_subject(bank.database, bank.actor, Subject(applicant_id="again"))
    after = report(bank)
    assert (rates(after)["GA"], after.attributes[0].not_given) == ((39, 24 / 39, 13 / 39), 2)


def test_applying_again_on_the_same_day_does_not_hide_a_denial(bank):
    bank.set_policy(holdout=NEVER_DRAWN)
    decide(bank, 30, GOOD, sex="m")
    for features in RISKY, GOOD:
        bank.clock.now += timedelta(seconds=1)
        people = ({"applicant_id": f"P-{at}", "groups": {"sex": "f"}} for at in range(30))
        bank.decide_all([application(features, **fields) for fields in people])
    assert rates(report(bank)) == {"f": (30, 0, 1), "m": (30, 1, 0)}


def test_biased_underwriters_are_found_through_the_command(bank):
    bank.set_policy(policy={"approve_below": 0.06, "decline_from": 1.0}, holdout=NEVER_DRAWN)
    applicants = Lender().applicants(300, np.random.default_rng(0))
    sexes = np.resize(["female", "male"], 300).tolist()
    requests = [
        application(features, groups={"sex": sex, "zone": "ab"[features["credit_score"] < 685]})
        for features, sex in zip(applicants.as_features(), sexes, strict=True)
    ]
    loans = []
    for index, answer in enumerate(bank.decide_all(requests)):
        verdict = answer["decision"]
        if verdict == "refer":
            verdict = "approve" if (sexes[index] == "male") == (index % 7 > 0) else "decline"
            assert review(bank, answer, verdict).is_success
        if verdict == "approve":
            ending = "repaid" if index % 9 else "defaulted"
            loans.append(event(answer["application_id"], ending, "2026-09-01"))
    move_to(bank, "2026-09-02")
    send(bank, *loans)

    arguments = "report", "fairness", NAME, "--as-of", "2026-09-02"
    found = json.loads(invoke(bank, *arguments, "--json"))
    assert found == orjson.loads(orjson.dumps(report(bank)))
    sex, zone = found["attributes"]
    assert zone["gaps"]["groups"][0]["drivers"][0]["feature"] == "credit_score"
    assert sex["flagged"]["residual_gap"] == sex["flagged"]["approval_ratio"] == ["female"]
    low, high = sex["gaps"]["groups"][0]["stages"][1]["residual"]["interval"]
    assert low < -5 / 7 < high
    assert [row["loans"] > 30 for row in sex["calibration"]["groups"]] == [True, True]
    assert "ALERT residual_gap. sex:" in invoke(bank, *arguments)


def test_the_route_runs_the_same_job(sqlite_bank, monkeypatch):
    bank = sqlite_bank
    monkeypatch.setattr("counterlend.api.jobs.WAIT_SECONDS", 0)
    decide(bank, 30, GOOD, sex="f")
    decide(bank, 25, RISKY, sex="Female")
    decide(bank, 5, RISKY, sex="FEMALE")
    waiting = bank.client.get(f"/v1/products/{NAME}/reports/fairness", params={"days": 7})
    perform(bank.database, bank.clock, Claims(bank.database, bank.clock).take())
    found = bank.client.get(waiting.json()["location"]).json()
    assert found == orjson.loads(orjson.dumps(report(bank, days=7)))
    assert '"f" and "Female" count apart' in found["warnings"][0]


@pytest.mark.parametrize("options", [{"days": 0}, {"days": 10**9}, {"window": 3}, {"as_of": "May"}])
def test_bad_options_are_refused_by_name(sqlite_bank, options):
    [name] = options
    with pytest.raises(InvalidInputError, match=name):
        report(sqlite_bank, **options)
    response = sqlite_bank.client.get(f"/v1/products/{NAME}/reports/fairness", params=options)
    assert response.status_code == 422
    assert name in response.text
