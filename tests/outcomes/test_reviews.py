from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from counterlend.database.decision_tables import decisions
from counterlend.database.outcome_tables import reviews
from tests.outcomes.loans import ALWAYS_DRAWN, NEVER_DRAWN, REFERRED, review
from tests.support.bank import GOOD, RISKY


def get(bank, path, role="underwriter", **query):
    return bank.client.get(f"/v1/{path}", params=query, headers=bank.as_role(role))


def final(bank, decided):
    return get(bank, f"decisions/{decided['decision_id']}/final", "origination").json()


def queue(bank, **query):
    page = get(bank, "referrals", **query).json()
    return [one["application_id"] for one in page["decisions"]], page["next_cursor"]


def test_a_referral_is_declined_appealed_and_overridden_while_the_original_stays(bank):
    bank.set_policy(policy=REFERRED, holdout=NEVER_DRAWN)
    decided, before = bank.decide(), bank.rows(decisions)
    assert final(bank, decided)["decision"] == "refer"
    assert review(bank, decided, "approve", kind="appeal").status_code == 422

    first = review(bank, decided, "decline", reviewer="R-1", note="Line one\nline two").json()
    assert (first["kind"], first["reviewer"]) == ("referral", "R-1")
    assert final(bank, decided) == first["final"]
    assert first["final"]["reasons"] == [{"code": "pay", "text": "Payslips seen"}]
    assert review(bank, decided, "decline", reviewer="R-1", note=first["note"]).json() == first
    assert review(bank, decided, "approve").status_code == 409
    assert review(bank, decided, "decline", kind="override").status_code == 409

    assert review(bank, decided, "approve", kind="appeal", amount=15000).status_code == 200
    assert (final(bank, decided)["amount"], final(bank, decided)["reasons"]) == (15000, [])
    assert review(bank, decided, "decline", kind="appeal").status_code == 409
    assert review(bank, decided, "decline", kind="override", reasons=["Forged"]).status_code == 200

    record = get(bank, f"decisions/{decided['decision_id']}").json()
    assert [one["kind"] for one in record["reviews"]] == ["referral", "appeal", "override"]
    assert (record["decision"], record["final"]["decision"]) == ("refer", "decline")
    [stored], [first_stored] = bank.rows(decisions), before
    assert stored._asdict() == first_stored._asdict() | {"dequeued_at": stored.dequeued_at}


def test_of_underwriters_who_race_for_a_referral_one_wins(bank):
    bank.set_policy(policy=REFERRED, holdout=NEVER_DRAWN)
    decided = bank.decide()
    with ThreadPoolExecutor(4) as threads:
        replies = threads.map(lambda n: review(bank, decided, "approve", reviewer=n), "ABCDEF")
        assert sorted(reply.status_code for reply in replies) == [200] + [409] * 5
    assert len(bank.rows(reviews)) == 1


def test_the_queue_holds_open_referrals_oldest_first_and_reviews_can_be_polled(bank):
    bank.set_policy(policy=REFERRED, holdout=NEVER_DRAWN)
    decided = {}
    for name, revision in [("A", 1), ("B", 1), ("C", 1), ("D", 1), ("A", 2)]:
        bank.clock.now += timedelta(seconds=1)
        decided[name, revision] = bank.decide(
            application_id=name, applicant_id=name, revision=revision
        )
    bank.set_policy(policy=REFERRED | {"mode": "shadow"})
    assert review(bank, bank.decide(), "approve").status_code == 409
    assert review(bank, decided["A", 1], "approve").status_code == 409
    assert final(bank, decided["A", 1])["revision"] == 2

    bank.clock.now += timedelta(hours=1)
    review(bank, decided["C", 1], "approve")
    first, cursor = queue(bank, limit=2)
    assert (first, queue(bank, cursor=cursor)) == (["B", "D"], (["A"], None))
    left = {(row.application_id, row.revision) for row in bank.rows(decisions) if row.dequeued_at}
    assert left == {("A", 1), ("C", 1)}
    since = bank.clock.now.isoformat()
    [polled] = get(bank, "reviews", "origination", since=since).json()["reviews"]
    assert (polled["application_id"], polled["decision"]) == ("C", "approve")
    assert get(bank, "reviews", before=since).json()["reviews"] == []


def test_to_an_underwriter_a_holdout_loan_is_like_any_other_approval(bank):
    bank.set_policy(holdout=ALWAYS_DRAWN)
    ids = {"application_id": "revised", "applicant_id": "C"}
    # Over the cap, so declined. The smaller revision is then drawn.
    over_cap = bank.decide(RISKY | {"loan_amount": 46000, "vehicle_value": 46000}, **ids)
    assert review(bank, over_cap, "decline", kind="appeal").status_code == 200
    drawn, ordinary = bank.decide(**ids, revision=2), bank.decide(GOOD)
    assert drawn["holdout"]["overrode"]
    assert final(bank, drawn)["reasons"] == []
    assert review(bank, drawn, "decline", "admin").status_code == 200

    seen = set()
    for decided in over_cap, drawn, ordinary, {"decision_id": "0" * 32}:
        path = f"decisions/{decided['decision_id']}"
        replies = get(bank, path), get(bank, f"{path}/final"), review(bank, decided, "decline")
        seen |= {(reply.status_code, reply.text) for reply in replies}
    assert [status for status, _ in seen] == [404]
    assert get(bank, "decisions", application_id="revised").json()["decisions"] == []
    assert get(bank, "reviews").json()["reviews"] == []
    assert len(get(bank, "reviews", "analyst").json()["reviews"]) == 2


def test_only_underwriters_review_and_only_with_reasons(sqlite_bank):
    bank = sqlite_bank
    decided = bank.decide(RISKY | {"fraud_flag": True})
    for role in "origination", "analyst":
        assert review(bank, decided, "approve", role).status_code == 403
    for fault in (
        {"reasons": []},
        {"reasons": [" "]},
        {"note": "\x00"},
        {"amount": -1},
        {"amount": 1e6},
    ):
        assert review(bank, decided, "approve", **fault).status_code == 422
    assert review(bank, decided, "decline", amount=5).status_code == 422
    assert review(bank, decided, "approve").json()["kind"] == "override"
    assert {c.name for c in reviews.c if c.info.get("personal") and c.nullable} == {
        "reasons",
        "note",
    }
