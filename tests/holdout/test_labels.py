import datetime as dt

import numpy as np
import pytest
from dateutil.relativedelta import relativedelta
from hypothesis import given, settings
from hypothesis import strategies as st

from counterlend_models.holdout.labels import EVENTS, STATUSES, LoanEvents, add_months, label_loans
from counterlend_models.simulator.lender import auto_loan

FUNDED = ("funded", "2024-01-20")
PERFORMING, DEFAULTING = [FUNDED, ("current", "2025-01-20")], [FUNDED, ("defaulted", "2024-06-01")]


def label(*loans, as_of="2026-01-01", decided="2024-01-15"):
    """Each loan is a list of (event, date), with days past due or an amount after them."""
    rows = [(index, *event, np.nan)[:4] for index, loan in enumerate(loans) for event in loan]
    numbers = np.array([row[3] for row in rows], dtype=float)
    return label_loans(
        decided_on=np.full(len(loans), np.datetime64(decided)),
        approved=np.ones(len(loans), dtype=bool),
        events=LoanEvents(
            loan=np.array([row[0] for row in rows], dtype=np.int64),
            kind=np.array([EVENTS.index(row[1]) for row in rows], dtype=np.int64),
            occurred_on=np.array([row[2] for row in rows], dtype="M8[D]"),
            days_past_due=numbers,
            amount=numbers,
        ),
        as_of=dt.date.fromisoformat(as_of),
        outcome=auto_loan().outcome,
    )


@pytest.mark.parametrize(
    ("events", "status"),
    [
        ([], "no_report"),
        ([("not_taken_up", "2024-02-01")], "not_taken_up"),
        ([FUNDED, ("not_taken_up", "2024-01-25")], "not_taken_up"),
        ([("not_taken_up", "2024-01-16"), FUNDED], "open"),
        ([FUNDED, ("current", "2025-01-19")], "open"),
        ([FUNDED, ("current", "2025-01-20")], "good"),
        ([("current", "2025-01-15")], "good"),
        ([FUNDED, ("repaid", "2024-03-01")], "good"),
        ([FUNDED, ("defaulted", "2025-01-20")], "bad"),
        ([FUNDED, ("defaulted", "2025-01-21")], "good"),
        ([FUNDED, ("delinquent", "2024-08-01", 89)], "open"),
        ([FUNDED, ("delinquent", "2025-01-20", 89)], "good"),
        ([FUNDED, ("delinquent", "2024-08-01", 90), ("repaid", "2024-12-01")], "bad"),
        ([FUNDED, ("delinquent", "2025-01-30", 100)], "bad"),
        ([FUNDED, ("delinquent", "2025-01-30", 99)], "good"),
        ([FUNDED, ("repaid", "2026-01-02")], "open"),
    ],
)
def test_a_loans_events_give_its_status(events, status):
    assert STATUSES[label(events).status[0]] == status


def test_a_vintage_waits_for_its_horizon_and_gives_the_date():
    loans = [FUNDED, ("defaulted", "2024-06-01")], [FUNDED, ("current", "2025-01-20")]
    early = label(*loans, as_of="2025-01-30")
    assert not early.known.any()
    assert early.next_due_on == dt.date(2025, 1, 31)
    assert label(*loans, as_of="2025-01-31").known.all()


def test_a_vintage_matures_early_once_every_funded_loan_has_ended():
    loans = [FUNDED, ("defaulted", "2024-06-01")], [FUNDED, ("repaid", "2024-07-01")], []
    assert not label(*loans, as_of="2024-06-30").matured.any()
    assert label(*loans, as_of="2024-07-01").matured.all()


def test_reporting_only_defaults_does_not_mature_a_vintage():
    assert not label([("defaulted", "2024-06-01")], [], [], as_of="2024-07-01").matured.any()


def test_a_loan_funded_late_cannot_count_just_by_defaulting():
    late = [("funded", "2024-04-01"), ("defaulted", "2024-09-01")]
    assert label(late, PERFORMING, as_of="2025-02-01").matured.tolist() == [False, True]


def test_a_vintage_waits_for_the_servicers_report_and_says_so():
    december = [FUNDED, ("current", "2024-12-31")]
    waiting = label(*[DEFAULTING] * 25, *[december] * 75, as_of="2025-02-03")
    assert waiting.due.all()
    assert not waiting.matured.any()
    assert waiting.next_due_on is None
    assert "2024-01 is past the horizon but left out: 75 loans" in waiting.awaited_reports


@pytest.mark.parametrize(
    ("loans", "unreported", "matures"),
    [(100, 5, True), (100, 6, False), (12, 1, True), (4, 1, False)],
)
def test_a_few_unreported_loans_do_not_hold_a_vintage_back(loans, unreported, matures):
    labels = label(*[PERFORMING] * (loans - unreported), *[[FUNDED]] * unreported)
    assert labels.matured.tolist() == [matures] * loans
    assert (labels.awaited_reports is None) == matures


def test_silence_holds_a_vintage_back_only_where_it_may_be_a_running_loan():
    assert not label([("defaulted", "2024-06-01")], [], []).matured.any()
    assert label([("current", "2025-02-01")], [], []).matured.all()


def test_a_default_after_the_horizon_is_good_and_is_remembered():
    labels = label([FUNDED, ("defaulted", "2025-01-21")], DEFAULTING, PERFORMING)
    assert labels.defaulted.tolist() == [False, True, False]
    assert labels.defaulted_later.tolist() == [True, False, False]


DAYS = st.dates(dt.date(2024, 1, 15), dt.date(2026, 3, 1))
EVENT = st.tuples(st.sampled_from(EVENTS), DAYS.map(str), st.integers(1, 200))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(EVENT, max_size=8), st.randoms())
def test_order_and_repeats_change_nothing(events, random):
    shuffled = events * 2
    random.shuffle(shuffled)
    labels = label(events, shuffled)
    for column in labels.status, labels.matured, labels.funded_amount:
        np.testing.assert_array_equal(column[0], column[1])


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(DAYS, st.integers(0, 600))
def test_months_are_added_as_dateutil_adds_them(day, months):
    moved = add_months(np.array([day], dtype="M8[D]"), months)
    assert moved[0].item() == day + relativedelta(months=months)
