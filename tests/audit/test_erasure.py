import random

import pytest
import sqlalchemy as sa
from dateutil.relativedelta import relativedelta

from counterlend.audit.erasure import erase_subject, purge
from counterlend.audit.holds import lift_hold, list_holds, place_hold
from counterlend.audit.replay import replay
from counterlend.audit.subjects import Subject
from counterlend.database.decision_tables import decisions
from counterlend.errors import ConflictError, NotFoundError
from counterlend.outcomes.reports import report_cutoff
from counterlend.settings import Settings
from counterlend_models.product import Product
from tests.support.bank import GOOD, NAME, RISKY, Bank, application, changed, with_product

PLANTED = "zebulon7731"
CHANGE = {"product": NAME, "intervention": {"loan_amount": {"times": 0.9}}}


def in_tables(bank):
    tables = sa.MetaData()
    tables.reflect(bank.database.engine)
    return repr([bank.rows(table) for table in tables.tables.values()])


def in_files(bank):
    return b"".join(path.read_bytes() for path in bank.settings.home.glob("counterlend.db*"))


def erase(bank, **subject):
    return erase_subject(bank.database, bank.actor, Subject(**subject))


def test_a_planted_value_is_nowhere_after_erasure(bank, second_product, caplog):
    bank.set_policy(holdout={"epsilon": 1.0})
    features = RISKY | {"employment": PLANTED, "income": 42777}
    personal = {"applicant_id": PLANTED, "groups": {"surname": PLANTED}}
    request = application(features, application_id=f"{PLANTED}-1", **personal)
    drawn = bank.post(request).json()["decision_id"]
    declined = bank.decide(features, **personal)["decision_id"]
    bank.post(request | {"product": second_product})
    review = {"decision": "approve", "reasons": [PLANTED], "note": PLANTED}
    assert bank.post(review, path=f"/v1/decisions/{declined}/reviews").is_success
    for subject in {"decision_id": drawn}, {"features": features}:
        assert bank.post(CHANGE | subject, path="/v1/log_counterfactual").is_success
    event = {"application_id": f"{PLANTED}-1", "event": "funded", "occurred_on": "2026-03-10"}
    bank.post({"product": NAME, "outcomes": [event]}, path="/v1/outcomes")
    for hold in place_hold(bank.database, bank.actor, Subject(applicant_id=PLANTED), PLANTED):
        lift_hold(bank.database, bank.actor, hold)
    bystander = bank.decide(GOOD)
    errors = [bank.post(request | c).text for c in ({"features": GOOD}, {"revision": PLANTED})]
    log = bank.client.get("/v1/holdout").json()["draws"]
    assert PLANTED in in_tables(bank)

    erased = bank.post({"applicant_id": PLANTED}, path="/v1/audit/erase").json()

    assert erased == {"decisions": 3, "reviews": 1, "counterfactuals": 2}
    seen = in_tables(bank) + caplog.text + bank.client.get("/metrics").text + str(errors)
    assert PLANTED not in seen
    assert '"income":42777' not in seen
    assert PLANTED.encode() not in in_files(bank)
    for again in request, request | {"revision": 2}:
        assert bank.post(again).status_code == 410
    assert bank.client.get(f"/v1/decisions/{drawn}").status_code == 410
    assert bank.client.get(f"/v1/decisions/{bystander['decision_id']}").is_success

    def without_ids(draws):
        return [draw | {"application_id": None} for draw in draws]

    assert without_ids(bank.client.get("/v1/holdout").json()["draws"]) == without_ids(log)
    assert bank.decide(RISKY, applicant_id=PLANTED)["holdout"]["probability"] == 0
    result = replay(bank.database, NAME)
    assert (result.replayed, result.erased, result.mismatched) == (2, 2, 0)
    assert "Erased, and so in no group: 2 applications" in str(
        report_cutoff(bank.database, bank.clock, NAME).warnings
    )


def test_no_copy_stays_in_sqlites_files_as_its_pages_are_rearranged(sqlite_bank):
    names = [f"{PLANTED}-{number:03}-end" for number in range(120)]
    sqlite_bank.decide_all([application(GOOD, applicant_id=name) for name in names])
    assert names[0].encode() in in_files(sqlite_bank)
    for name in random.Random(0).sample(names, len(names)):
        erase(sqlite_bank, applicant_id=name)
        assert name.encode() not in in_files(sqlite_bank)


def test_a_legal_hold_stops_erasure_until_it_is_lifted(bank):
    bank.decide(application_id="A", applicant_id="C")
    for target in Subject(applicant_id="C"), Subject(product=NAME, application_id="A"), NAME:
        (hold,) = place_hold(bank.database, bank.actor, target, "Dispute")
        with pytest.raises(ConflictError, match="legal hold"):
            erase(bank, applicant_id="C")
        assert [one["reason"] for one in list_holds(bank.database)] == ["Dispute"]
        lift_hold(bank.database, bank.actor, hold)
    with pytest.raises(NotFoundError):
        place_hold(bank.database, bank.actor, Subject(applicant_id="mistyped"), "Dispute")
    assert erase(bank, product=NAME, application_id="A").decisions == 1


def test_the_purge_counts_from_the_last_notice_and_spares_what_is_held(bank):
    bank.set_policy(holdout={"epsilon": 0.0})
    start, names = bank.clock.now, ["old", "held", "revised", "reviewed"]
    requests = [application(RISKY, application_id=name) for name in names]
    reviewed = bank.decide_all(requests)[-1]["decision_id"]
    bank.post(CHANGE | {"features": GOOD}, path="/v1/log_counterfactual")
    bank.clock.now += relativedelta(days=10)
    bank.post(requests[2] | {"revision": 2})
    bank.post({"decision": "approve", "reasons": ["x"]}, path=f"/v1/decisions/{reviewed}/reviews")
    (hold,) = place_hold(
        bank.database, bank.actor, Subject(product=NAME, application_id="held"), ""
    )

    def kept_after(later, **options):
        bank.clock.now = start + later
        purged = purge(bank.database, bank.actor, NAME, **options)
        return purged, {row.application_id for row in bank.rows(decisions)} - {None}

    assert kept_after(relativedelta(months=25))[1] == {*names}
    rehearsed, kept = kept_after(relativedelta(months=25, days=1), dry_run=True)
    assert kept == {*names}
    assert kept_after(relativedelta(months=25, days=1)) == (rehearsed, {*names[1:]})
    assert (rehearsed.decisions, rehearsed.held, rehearsed.counterfactuals) == (1, 1, 0)
    lift_hold(bank.database, bank.actor, hold)
    purged, kept = kept_after(relativedelta(months=25, days=11))
    assert (kept, purged.decisions, purged.reviews, purged.counterfactuals) == (set(), 4, 1, 1)


@pytest.mark.parametrize(("stated", "months"), [({}, 49), ({"retention": {"months": 25}}, 25)])
def test_by_default_a_loan_outlives_its_horizon(tmp_path, bundle, stated, months):
    file = changed(bundle.product, outcome={"horizon_months": 36}).model_dump(exclude={"retention"})
    product = Product.model_validate(file | stated)
    with Bank(Settings(tmp_path / "home"), with_product(bundle, product)) as bank:
        bank.decide(GOOD)
        for wait, erased in (relativedelta(months=months), 0), (relativedelta(days=1), 1):
            bank.clock.now += wait
            if stated:
                with pytest.raises(ConflictError, match="before anything is learned"):
                    purge(bank.database, bank.actor, NAME)
            assert purge(bank.database, bank.actor, NAME, force=bool(stated)).decisions == erased


def test_erasure_spares_a_question_that_is_also_about_a_held_application(bank):
    for name in "held", "free":
        bank.decide(RISKY, application_id=name)
    bank.post(CHANGE | {"features": RISKY}, path="/v1/log_counterfactual")
    place_hold(bank.database, bank.actor, Subject(product=NAME, application_id="held"), "Dispute")
    assert erase(bank, product=NAME, application_id="free").counterfactuals == 0


def test_a_revision_stored_just_as_the_first_was_erased_is_still_purged(bank):
    request = application()
    bank.decide_all([request, request | {"revision": 2}])
    with bank.database.write() as connection:
        first = decisions.update().filter_by(revision=1)
        connection.execute(first.values(application_id=None, erased_at=bank.clock.now))
    bank.clock.now += relativedelta(years=3)
    assert purge(bank.database, bank.actor, NAME).decisions == 1
