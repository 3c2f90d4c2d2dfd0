"""Short ways to tell a bank what became of its loans, and to read its log."""

from datetime import UTC, datetime

from counterlend.outcomes.log import load_log
from counterlend.outcomes.period import Period
from counterlend_models.holdout.labels import STATUSES
from tests.support.bank import GOOD, NAME

REFERRED = {"approve_below": 0.0, "decline_from": 1.0}
ALWAYS_DRAWN = {"epsilon": 1.0}
NEVER_DRAWN = {"epsilon": 1e-12}


def move_to(bank, day):
    bank.clock.now = datetime.fromisoformat(day).replace(hour=12, tzinfo=UTC)


def approved(bank, *ids):
    return [bank.decide(GOOD, application_id=one) for one in ids]


def event(application_id, kind, day, **fields):
    return {"application_id": application_id, "event": kind, "occurred_on": day, **fields}


def send(bank, *events):
    response = bank.post({"product": NAME, "outcomes": events}, "origination", "/v1/outcomes")
    assert response.status_code == 200, response.text
    return response.json()


def counts(receipt):
    return receipt["stored"], receipt["repeated"], receipt["refused"]


def review(bank, decided, decision, role="underwriter", **fields):
    body = {"decision": decision, "reasons": [{"code": "pay", "text": "Payslips seen"}], **fields}
    return bank.post(body, role, f"/v1/decisions/{decided['decision_id']}/reviews")


def loaded(bank, as_of=None, **options):
    with bank.database.read() as connection:
        return load_log(connection, Period.of(connection, bank.clock, NAME, as_of), **options)


def only_status(bank, as_of=None):
    [status] = loaded(bank, as_of).log.labels.status
    return STATUSES[status]
