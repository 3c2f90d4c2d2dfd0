from datetime import date

import numpy as np
import polars as pl
import pytest

from counterlend.database.decision_tables import decisions
from counterlend.decisions.application import canonical
from counterlend.errors import InvalidInputError, NoLiveModelError
from counterlend.outcomes import frames
from counterlend.outcomes.inputs import as_columns, decode_features, groupings
from counterlend.outcomes.loan_events import load_events
from counterlend.outcomes.period import Period
from counterlend.outcomes.reports import report_cutoff, report_holdout
from counterlend_models.assessment import VERDICTS
from counterlend_models.features import Feature, FeatureSet
from counterlend_models.holdout.labels import STATUSES
from tests.outcomes.loans import (
    ALWAYS_DRAWN,
    NEVER_DRAWN,
    approved,
    event,
    loaded,
    move_to,
    review,
    send,
)
from tests.support.bank import GOOD, NAME, RISKY

_SMALLER = RISKY | {"loan_amount": 19000}
_SAFE = GOOD | {"loan_amount": 5000}
_OVER_CAP = RISKY | {"loan_amount": 46000, "vehicle_value": 46000}
# The holdout, each revision's features, and the revision that says what the application was.
_REVISIONS = {
    "lost the draw, then revised into approval": (NEVER_DRAWN, [RISKY, _SAFE], 0),
    "lost the draw twice": (NEVER_DRAWN, [RISKY, _SMALLER], 0),
    "won the draw, and kept it": (ALWAYS_DRAWN, [RISKY, _SMALLER], 0),
    "won the draw, then asked too much": (ALWAYS_DRAWN, [RISKY, _OVER_CAP], 0),
    "won the draw, then passed on other terms": (
        ALWAYS_DRAWN,
        [RISKY, GOOD | {"loan_amount": 21000}],
        0,
    ),
    "took the ticket late": (ALWAYS_DRAWN, [_OVER_CAP, RISKY, _SMALLER], 1),
    "approved twice": (NEVER_DRAWN, [GOOD, _SAFE], 0),
    "never had a ticket": ({"epsilon": 0.0}, [RISKY, _SAFE], 1),
}
_RANDOM = {
    "won the draw, and kept it",
    "took the ticket late",
    "approved twice",
    "never had a ticket",
}


def by_id(bank, as_of=None):
    found = loaded(bank, as_of, extra=[decisions.c.application_id])
    return found.log, {name: row for row, name in enumerate(found.frame["application_id"])}


def test_the_ticket_says_what_an_application_was_and_the_latest_revision_what_came_of_it(bank):
    replies = {}
    for name, (holdout, revisions, _) in _REVISIONS.items():
        bank.set_policy(holdout=holdout)
        replies[name] = [
            bank.decide(features, application_id=name, applicant_id=name, revision=number)
            for number, features in enumerate(revisions, 1)
        ]
    log, rows = by_id(bank)
    assert len(log) == len(_REVISIONS)
    for name, (_, revisions, ticket) in _REVISIONS.items():
        row, then = rows[name], replies[name][ticket]
        logged = log.pd[row], VERDICTS[log.verdict[row]], log.probability[row], log.drawn[row]
        draw = then["holdout"]
        assert logged == (then["pd"], draw["policy_decision"], draw["probability"], draw["drawn"])
        assert log.approved[row] == (replies[name][-1]["decision"] == "approve")
        assert log.amount[row] == revisions[-1]["loan_amount"]
    assert {name for name, row in rows.items() if log.sampled[row]} == _RANDOM
    assert log.manual[rows["lost the draw, then revised into approval"]]
    assert not log.manual[rows["lost the draw twice"]]


def test_reviews_count_from_when_they_were_made_and_never_as_random(bank):
    bank.set_policy(holdout=NEVER_DRAWN)
    appealed = bank.decide(application_id="appealed")
    replaced = bank.decide(application_id="replaced", applicant_id="C")
    bank.set_policy(policy={"mode": "shadow"})
    bank.decide(GOOD, application_id="shadow")
    bank.set_policy(holdout=NEVER_DRAWN)
    move_to(bank, "2026-03-11")
    review(bank, appealed, "decline", kind="appeal")
    review(bank, appealed, "approve", kind="appeal", amount=1234)
    review(bank, replaced, "approve")
    bank.decide(_SMALLER, application_id="replaced", applicant_id="C", revision=2)
    send(
        bank, *(event(name, "funded", "2026-03-11") for name in ("appealed", "replaced", "shadow"))
    )

    log, rows = by_id(bank)
    assert {
        name: (log.approved[row], log.manual[row], log.amount[row]) for name, row in rows.items()
    } == {
        "appealed": (True, True, 1234),
        "replaced": (False, False, 19000),
    }
    assert not log.sampled.any()
    warnings = report_holdout(bank.database, bank.clock, NAME).warnings
    assert any(line.startswith("1 applications were funded with no approval") for line in warnings)
    earlier, _ = by_id(bank, date(2026, 3, 10))
    assert (earlier.approved.any(), earlier.amount.tolist()) == (False, [20000, 20000])


def test_an_empty_log_gives_reasons_and_a_wrong_question_an_error(bank):
    arguments = bank.database, bank.clock, NAME
    assert report_holdout(*arguments).declined.default_rate.reason == "There are no decisions yet."
    assert report_cutoff(*arguments, draft=bank.bundle.product).recommendation.reason
    for day, cause in (date(2026, 3, 11), "future"), (date(2026, 3, 9), "not been released"):
        with pytest.raises(InvalidInputError, match=cause):
            report_holdout(*arguments, as_of=day)
    with pytest.raises(NoLiveModelError):
        report_holdout(bank.database, bank.clock, "it's 100%")


@pytest.mark.parametrize("name", ["*", "^b.*$", 'é "a.b" \\'])
@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("number", [36.0, 0.1, np.nan, np.nan, np.nan, np.nan]),
        ("boolean", [np.nan, np.nan, 1.0, np.nan, np.nan, np.nan]),
        ("category", ["36", "0.1", "true", "12", None, None]),
    ],
)
def test_a_feature_that_had_another_type_spoils_no_other_value(name, kind, expected):
    features = FeatureSet({name: Feature(type=kind), "b": Feature(type="number")})
    sent = [{name: value, "b": row} for row, value in enumerate([36, 0.1, True, "12", None])]
    stored = pl.DataFrame({"features": [*map(canonical, sent), None]})
    decoded = stored.select(decode_features(pl.col("features"), features, [name, "b"])).to_series()
    assert decoded.is_null().arg_true().to_list() == [5]
    columns = {name: values.tolist() for name, values in as_columns(decoded).items()}
    np.testing.assert_equal(columns, {name: expected, "b": [0, 1, 2, 3, 4, np.nan]})


def test_groups_have_one_spelling_and_may_be_absent():
    stored = pl.Series(
        ['{"state":"GA"}', None, '{"age":"30","state":" ga"}', '{"state":"TX"}', "{}"]
    )
    found = groupings(stored)
    assert found["state"].levels == ("ga", "tx")
    np.testing.assert_array_equal(found["state"].codes, [0, -1, 0, 1, -1])
    np.testing.assert_array_equal(found["age"].codes, [-1, -1, 0, -1, -1])


def test_a_review_leaves_an_approval_standing_only_if_the_policy_approved_that_revision(bank):
    bank.set_policy(holdout=NEVER_DRAWN)
    ids = {"application_id": "revised", "applicant_id": "C"}
    bank.decide(GOOD, **ids)
    declined = bank.decide(RISKY | {"loan_amount": 21000}, **ids, revision=2)
    assert review(bank, declined, "approve", "admin").is_success
    trimmed = bank.decide(GOOD, application_id="trimmed")
    assert review(bank, trimmed, "approve", "admin", amount=9000).is_success
    log, rows = by_id(bank)
    assert log.approved.all()
    assert {name for name, row in rows.items() if log.sampled[row]} == {"trimmed"}


def test_only_a_loans_last_report_is_held_and_it_gives_the_same_label(bank, monkeypatch):
    monkeypatch.setattr(frames, "_FETCH_ROWS", 2)
    monkeypatch.setattr(frames, "_COPY_ROWS", 2)
    approved(bank, "seen to pass", "last seen early", "reported a day ahead")
    move_to(bank, "2027-03-09")
    months = [f"2026-{month:02}-10" for month in range(4, 13)]
    send(bank, *(event(one, "current", day) for one in by_id(bank)[1] for day in months))
    send(bank, event("reported a day ahead", "current", "2027-03-10"))
    assert [STATUSES[one] for one in loaded(bank).log.labels.status] == ["open"] * 3
    move_to(bank, "2027-03-11")
    send(bank, event("seen to pass", "current", "2027-03-11"))

    (log, rows), whole = by_id(bank), loaded(bank, keep_events=True)
    statuses = {name: STATUSES[log.labels.status[row]] for name, row in rows.items()}
    assert statuses == dict.fromkeys(rows, "good") | {"last seen early": "open"}
    assert log.labels.vintages == whole.log.labels.vintages
    with bank.database.read() as connection:
        period, keys = Period.of(connection, bank.clock, NAME, None), whole.frame["application_key"]
        held = load_events(connection, period, keys[1:], every_report=False)
    assert (sorted(held.loan), len(whole.events.loan)) == ([0, 1], 29)
