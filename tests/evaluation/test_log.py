"""The designs on a product's log, and the registry's live checks."""

import json
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest

from counterlend.database.job_tables import jobs
from counterlend.demo.history import History
from counterlend.evaluation.book import Book, Era
from counterlend.evaluation.cutoff_change import compare_designs
from counterlend.evaluation.on_log import estimate_on_log
from counterlend.evaluation.questions import Question
from counterlend.evaluation.schedule import AFTER_START, EVERY, CheckSchedule
from counterlend.jobs.claims import Claims
from counterlend.server.job_kinds import perform
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.holdout.labels import (
    DEFAULTED,
    NOT_TAKEN_UP,
    REPAID,
    LoanEvents,
    label_loans,
)
from counterlend_models.holdout.log import DecisionLog, Grouping
from counterlend_models.simulator.history import simulate_applications
from counterlend_models.simulator.lender import Lender, auto_loan
from tests.outcomes.loans import move_to
from tests.support.bank import NAME, RISKY, application, changed
from tests.support.commands import invoke

CHANGED_ON = date(2025, 5, 1)


def simulated_book(epsilon=0.3, rows=24_000, *, cuts=(0.1, 0.16), later=None, insight=False):
    """Loans default at 1.5 times their PD, times what `later` gives for the day.

    `epsilon` may depend on the day too. Reviewers with `insight` approve only good loans.
    """
    rng, product = np.random.default_rng(0), auto_loan()
    days, pd = np.sort(rng.integers(-120, 120, rows)), rng.uniform(0.01, 0.3, rows)
    products = [
        changed(product, policy={"approve_below": cut, "decline_from": 0.22}) for cut in cuts
    ]
    verdict = (pd >= np.where(days < 0, *cuts)) * 1 + (pd >= 0.22)
    epsilon = epsilon(days) if callable(epsilon) else epsilon
    drawn = rng.random(rows) < epsilon
    reviewer = np.where((verdict == 1) & ~drawn, rng.integers(0, 8, rows), -1)
    approved = (verdict == 0) | drawn | (rng.random(rows) < reviewer / 12)
    funded, cosigner = approved & (rng.random(rows) < 0.85), (rng.random(rows) < 0.5) * 1.0
    bad = rng.random(rows) < pd * (2 - cosigner) * (later(days) if later else 1)
    approved &= ~(insight & bad & (reviewer >= 0))
    loans = np.flatnonzero(approved)
    everyone, unknown = np.ones(rows, dtype=bool), np.full(rows, np.nan)
    decided_on = np.datetime64(CHANGED_ON) + days.astype("m8[D]")
    endings = LoanEvents(
        loan=loans,
        kind=np.select([~funded, bad], [NOT_TAKEN_UP, DEFAULTED], REPAID)[loans],
        occurred_on=decided_on[loans] + np.timedelta64(200, "D"),
        days_past_due=unknown[loans],
        amount=unknown[loans],
    )
    log = DecisionLog(
        decided_on=decided_on,
        pd=pd,
        amount=unknown,
        verdict=verdict,
        ruled=~everyone,
        probability=np.full(rows, epsilon),
        drawn=drawn,
        approved=approved,
        manual=reviewer >= 0,
        applicant=np.arange(rows),
        labels=label_loans(
            decided_on=decided_on,
            approved=approved,
            events=endings,
            as_of=date(2027, 1, 1),
            outcome=product.outcome,
        ),
        groups={"state": Grouping(rng.integers(0, 12, rows), tuple("abcdefghijkl"))},
    )
    features = dict.fromkeys(product.features, np.zeros(rows)) | {"cosigner": cosigner}
    eras = [Era(1, date(2024, 1, 1), products[0].policy), Era(2, CHANGED_ON, products[1].policy)]
    return Book(
        products[1], log, features, ~everyone, everyone * 1, reviewer, eras, (days >= 0) * 1
    )


def ask(book, design, **options):
    return estimate_on_log(book, Question(design=design, product=NAME, **options))


def test_every_design_finds_the_default_rate_of_its_own_marginal_loans():
    found = compare_designs(simulated_book())
    # 1.5 times the mean PD of each population. Two thirds of referrals are from before the change.
    truths = {"holdout": 0.195, "did": 0.195, "rdd": 0.24, "iv": 0.255, "dml": 0.195}
    assert [attempt.design for attempt in found.attempts] == list(truths)
    for attempt in found.attempts:
        result = attempt.result
        assert result.estimate == pytest.approx(truths[attempt.design], abs=3 * result.std_error)
        assert result.std_error < 0.08


def test_the_holdout_supplies_the_outcomes_beyond_the_cutoff():
    found = ask(simulated_book(), "rdd")
    assert abs(found.estimate) < 3 * found.std_error
    assert found.diagnostics["level_at_cutoff"]["above"] == pytest.approx(
        0.24, abs=3 * found.std_error
    )
    with pytest.raises(NotIdentifiedError, match="No outcomes on one side"):
        ask(simulated_book(epsilon=0.0), "rdd")


def test_a_feature_and_a_rollout_are_estimated_from_the_loans():
    book = simulated_book()
    feature = ask(book, "dml", treatment="cosigner", by=["state"], folds=2, trees=5)
    truth = -book.log.pd[book.log.sampled].mean()
    assert feature.estimate == pytest.approx(truth, abs=3 * feature.std_error)
    nothing = ask(book, "did", unit="state", treated=list("ABCDE"), since=CHANGED_ON)
    assert nothing.diagnostics["treated_units"] == 5
    assert abs(nothing.estimate) < 3 * nothing.std_error


def test_a_model_that_changed_with_the_cutoff_leaves_no_comparison_over_time():
    book = simulated_book()
    with pytest.raises(NotIdentifiedError, match="model changed"):
        ask(replace(book, model_version=book.era), "did")
    retrained = book.log.decided_on >= np.datetime64(CHANGED_ON + timedelta(60))
    found = ask(replace(book, model_version=retrained * 1), "did")
    assert (found.diagnostics["periods"], "another model" in found.notes[0]) == (6, True)


def test_a_stored_history_is_read_with_its_eras_and_reviewers(bank):
    made = simulate_applications(
        Lender(), start=date(2026, 4, 1), months=1, per_month=200, rng=np.random.default_rng(3)
    )
    bank.decide()
    move_to(bank, "2026-03-20")
    bank.set_policy(policy={"approve_below": 0.02})
    History(bank.database, bank.clock, NAME, made).write(until=date(2026, 6, 1), progress=str)
    move_to(bank, "2026-06-01")
    book = Book.load(bank.database, bank.clock, NAME)
    assert (np.bincount(book.era).tolist(), book.eras[1].began_on) == ([1, 200], date(2026, 3, 20))
    referred = (book.log.verdict == 1) & ~book.log.drawn
    assert ((book.reviewer >= 0) == referred).all()
    assert set(book.reviewer) == {-1, 0, 1, 2, 3}
    with pytest.raises(NotIdentifiedError, match="No vintage is mature"):
        compare_designs(book)


def test_the_comparison_is_printed_and_drawn_with_its_refusals(sqlite_bank, monkeypatch, tmp_path):
    book = simulated_book(epsilon=0.0, rows=4_000)
    monkeypatch.setattr(Book, "load", lambda *_: book)
    found = json.loads(invoke(sqlite_bank, "estimate", "cutoff", NAME, "--json"))
    assert "could reach nobody" in found["designs"]["holdout"]["refusal"]
    text = invoke(sqlite_bank, "estimate", "cutoff", NAME, "--html", tmp_path / "a.html")
    for shown in text, (tmp_path / "a.html").read_text():
        assert f"{found['designs']['did']['estimate']:.1%}" in shown
        assert "could reach nobody" in shown


def test_the_holdout_and_the_effects_register_themselves_and_are_checked_on_schedule(sqlite_bank):
    bank = sqlite_bank

    def statuses():
        listed = bank.client.get(f"/v1/products/{NAME}/identification").json()["estimates"]
        return {entry["name"]: entry["status"] for entry in listed}

    def run_due(wait):
        bank.clock.now += wait
        schedule.submit_due()
        if job := Claims(bank.database, bank.clock).take():
            perform(bank.database, bank.clock, job)
        return job is not None

    schedule = CheckSchedule(bank.database, bank.clock)
    assert statuses() == dict.fromkeys(
        ["holdout", "effect:loan_amount", "effect:cosigner"], "untested"
    )
    features = Lender().applicants(200, np.random.default_rng(5)).as_features()
    bank.decide_all([application(each) for each in features])
    assert [run_due(wait) for wait in (timedelta(0), AFTER_START, AFTER_START)] == [
        False,
        True,
        False,
    ]
    assert set(statuses().values()) == {"passed"}
    assert "holdout: draws passed\n" in invoke(bank, "estimate", "list", NAME)
    bank.decide_all([application(RISKY | {"loan_amount": 95_000}) for _ in range(100)])
    assert run_due(EVERY)
    assert statuses()["effect:loan_amount"] == "failed"
    assert [row.error for row in bank.rows(jobs)] == [None]


@pytest.mark.parametrize("cuts", [(0.22, 0.16), (0.16, 0.22)])
def test_a_downturn_beside_the_change_is_not_put_down_to_it(cuts):
    book = simulated_book(0.0, 200_000, cuts=cuts, later=lambda days: 1 + 0.5 * (days >= 0))
    book = replace(book, log=_without_reviews(book.log))
    found = ask(book, "did")
    # Take-up times the later default rate of those moved. Unscaled controls miss it by 0.04 on
    # tightening.
    truth = 0.85 * 2.25 * 0.19
    assert found.estimate == pytest.approx(truth if cuts[1] > cuts[0] else -truth, abs=0.02)


def _without_reviews(log):
    status = np.where(log.manual, 0, log.labels.status)
    return replace(
        log, approved=log.approved & ~log.manual, labels=replace(log.labels, status=status)
    )


def test_loans_that_reviewers_picked_do_not_stand_for_the_rest():
    book = simulated_book(rows=60_000, insight=True)
    found = ask(replace(book, erased=np.arange(60_000) < 7), "dml", folds=2, trees=5)
    assert found.estimate == pytest.approx(1.5 * book.log.pd.mean(), abs=3 * found.std_error)
    assert found.notes[0].startswith("Left out 7 ")


def test_a_rare_draw_is_weighted_by_its_logged_chance_and_not_trimmed():
    book = simulated_book(0.01, 60_000, cuts=(0.159, 0.16))
    found = ask(book, "dml", folds=2, trees=20)
    assert found.diagnostics["share_without_overlap"] == 0
    assert found.estimate == pytest.approx(1.5 * book.log.pd.mean(), abs=3 * found.std_error)
    assert found.std_error < 0.02
    with pytest.raises(NotIdentifiedError, match="it takes 30"):
        ask(simulated_book(0.01, 4_000), "dml")


def test_a_holdout_that_grew_in_a_downturn_makes_no_jump():
    book = simulated_book(
        lambda days: np.where(days < 60, 0.1, 0.9), 90_000, later=lambda days: 1 + (days >= 60)
    )
    found = ask(book, "rdd")
    # Unweighted, the jump is 0.11.
    assert abs(found.estimate) < 2 * found.std_error < 0.1


def test_a_cutoff_that_is_only_in_shadow_is_not_the_discontinuity():
    book = simulated_book()
    shadow = changed(book.product, policy={"approve_below": 0.05, "mode": "shadow"})
    assert ask(replace(book, product=shadow), "rdd").variation == ask(book, "rdd").variation
