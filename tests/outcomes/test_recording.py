import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from counterlend.database.decision_tables import decisions
from counterlend.database.outcome_tables import outcomes
from counterlend.decisions.reading import get_decision
from counterlend.keys.roles import Caller, Role
from counterlend.outcomes.standing import known_outcome, standing_events
from tests.outcomes.loans import approved, counts, event, loaded, move_to, only_status, send
from tests.support.bank import GOOD, NAME


def test_each_refused_row_has_an_error_and_the_rest_are_kept(bank):
    approved(bank, "A")
    faulty = [
        (event("secret-id", "funded", "2026-03-10"), "application_id"),
        (event("A", "secret-event", "2026-03-10"), "event"),
        (event("A", "repaid", "2026-03-08"), "occurred_on"),
        (event("A", "repaid", "2026-03-12"), "occurred_on"),
        (event("A", "repaid", 1773100800), "occurred_on"),
        (event("A", "delinquent", "2026-03-10"), "days_past_due"),
        (event("A", "current", "2026-03-10", days_past_due=90), "days_past_due"),
        (event("A", "funded", "2026-03-10", amount=-1), "amount"),
        (event("A", "funded", "2026-03-10", amuont=1), "amuont"),
        (event("A", "repaid", "2026-03-10", retracted=True), "retracted"),
        (event("A\x00", "repaid", "2026-03-10"), "application_id"),
        ("secret", "body"),
    ]
    # A day either way is the sender's time zone.
    sound = event("A", "funded", "2026-03-09", amount=5), event("A", "current", "2026-03-11")
    receipt = send(bank, *(row for row, _ in faulty), *sound)
    assert counts(receipt) == (2, 0, len(faulty))
    assert [(e["row"], e["field"]) for e in receipt["errors"]] == [
        (row, field) for row, (_, field) in enumerate(faulty)
    ]
    assert "secret" not in str(receipt)
    assert len(bank.rows(outcomes)) == 2


def test_a_correction_supersedes_and_the_past_can_be_rebuilt(bank):
    approved(bank, "A")
    late = event("A", "delinquent", "2026-08-01", days_past_due=120)
    steps = [
        ("2026-08-02", late, "bad"),
        ("2026-08-03", late | {"days_past_due": 12, "revision": 2}, "open"),
        ("2026-08-04", late | {"revision": 2, "retracted": True}, "no_report"),
        ("2026-08-05", late | {"revision": 3}, "bad"),
    ]
    for day, row, _ in steps:
        move_to(bank, day)
        assert counts(send(bank, row)) == (1, 0, 0)
    stored = bank.rows(outcomes)
    move_to(bank, "2026-09-01")
    assert counts(send(bank, *(row for _, row, _ in steps))) == (0, 4, 0)
    assert bank.rows(outcomes) == stored
    # It had happened by the first of August, but nobody had said so.
    assert only_status(bank, date(2026, 8, 1)) == "no_report"
    for day, _, status in steps:
        assert only_status(bank, date.fromisoformat(day)) == status

    [changed] = send(bank, late | {"days_past_due": 30})["errors"]
    assert "send revision 4" in changed["message"]
    [stale] = send(bank, late | {"retracted": True})["errors"]
    assert "at revision 3" in stale["message"]


_REPORTS = st.lists(
    st.tuples(st.sampled_from(["2026-03-10", "2026-03-11"]), st.integers(1, 3)),
    min_size=1,
    max_size=8,
)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(reports=_REPORTS, cut=st.integers(0, 8))
def test_the_highest_revision_stands_in_any_order_and_any_batches(sqlite_bank, reports, cut):
    name = uuid.uuid4().hex
    approved(sqlite_bank, name)
    rows = [event(name, "funded", day, revision=n, amount=100 * n) for day, n in reports]
    receipts = send(sqlite_bank, *rows[:cut]), send(sqlite_bank, *rows[cut:])
    assert sum(receipt["stored"] for receipt in receipts) == len(set(reports))
    key = sqlite_bank.client.app.service.desk.identities.application(NAME, name)
    with sqlite_bank.database.read() as connection:
        found = connection.execute(standing_events().where(outcomes.c.application_key == key))
        standing = sorted((str(row.occurred_on), row.amount) for row in found)
    assert standing == [(day, 100 * n) for day, n in dict(sorted(reports)).items()]


def test_concurrent_copies_are_stored_once(bank):
    approved(bank, "A")
    move_to(bank, "2026-04-30")
    rows = [event("A", "current", f"2026-04-{day:02}") for day in range(1, 31)]
    with ThreadPoolExecutor(4) as threads:
        receipts = list(threads.map(lambda _: send(bank, *rows), range(8)))
    assert sorted(map(counts, receipts)) == [(0, 30, 0)] * 7 + [(30, 0, 0)]


def test_outcomes_hold_no_id_and_outlive_erasure(bank):
    approved(bank, "planted-id")
    blank = {column.name: None for column in decisions.c if column.info.get("personal")}
    with bank.database.write() as connection:
        connection.execute(sa.update(decisions).values(**blank, erased_at=bank.clock()))
    send(bank, event("planted-id", "funded", "2026-03-10", amount=900))
    assert "planted" not in str(bank.rows(outcomes))
    assert loaded(bank).log.lent.tolist() == [900]


def test_one_loans_outcome_is_known_by_the_horizon(bank):
    cases = {
        "silent": ([], None),
        "running": ([("current", "2026-09-01")], None),
        "lapsed": ([("not_taken_up", "2026-03-20")], None),
        "repaid": ([("repaid", "2026-06-01")], False),
        "defaulted": ([("defaulted", "2027-03-10")], True),
        "defaulted too late": ([("defaulted", "2027-03-11")], False),
        "revised": ([("defaulted", "2026-09-01")], None),
    }
    ids = {"application_id": "revised", "applicant_id": "C"}
    decided = [*approved(bank, *list(cases)[:-1]), bank.decide(GOOD, **ids)]
    decided.append(bank.decide(GOOD | {"loan_amount": 9000}, **ids, revision=2))
    move_to(bank, "2027-06-01")
    send(bank, *(event(name, *one) for name, (events, _) in cases.items() for one in events))
    admin, outcome = Caller("", "", Role.ADMIN), bank.bundle.product.outcome
    with bank.database.read() as connection:
        stored = [get_decision(connection, admin, one["decision_id"]) for one in decided]
        known = [known_outcome(connection, one, outcome, date(2027, 6, 1)) for one in stored]
    assert known == [*(expected for _, expected in cases.values()), True]


@pytest.mark.parametrize(
    ("role", "body", "status"),
    [
        ("analyst", {}, 403),
        ("underwriter", {}, 403),
        ("origination", {"product": "other"}, 404),
        ("origination", {"outcomes": [{}] * 5_001}, 422),
    ],
)
def test_whole_requests_that_are_refused(sqlite_bank, role, body, status):
    response = sqlite_bank.post({"product": NAME, "outcomes": []} | body, role, "/v1/outcomes")
    assert response.status_code == status
