import pytest

from counterlend.database.outcome_tables import outcomes
from counterlend.errors import InvalidInputError
from counterlend.outcomes import importing, recording
from counterlend.outcomes.importing import import_outcomes
from counterlend_models.tape_settings import TapeSettings
from tests.outcomes.loans import approved, counts, event, loaded, move_to, send
from tests.support.bank import NAME

HEADER = "application_id,event,occurred_on,days_past_due,amount,revision,retracted\n"


def load(bank, text, encoding="utf-8", **settings):
    file = bank.settings.home.parent / "events.csv"
    file.write_text(text, encoding=encoding)
    return import_outcomes(
        bank.database, bank.actor, NAME, file, TapeSettings(**settings), lambda _: None
    )[0]


def test_importing_twice_changes_nothing_wherever_the_batches_end(bank, monkeypatch):
    monkeypatch.setattr(recording, "_PER_TRANSACTION", {"sqlite": 2, "postgresql": 3})
    monkeypatch.setattr(importing, "_ROWS_AT_ONCE", 4)
    approved(bank, "007", "B")
    move_to(bank, "2026-09-01")
    text = HEADER + (
        "007,defaulted,2026-08-01,,,,yes\n"  # retracts a row further down
        "007,funded,2026-03-12,0,500,2,\n"
        "007,funded,2026-03-12,0,900,,\n"
        "B,funded,2026-03-12,,100,,\n"
        "B,funded,2026-03-12,,200,,\n"
        "7,funded,2026-03-12,,,,\n"
        "B,vanished,2026-03-12,,,,\n"
        "B,delinquent,2026-08-01,1.5,,,\n"
        "B,repaid,soon,,,,\n"
        ",repaid,2026-08-01,,,,\n"
        "007,defaulted,2026-08-01,,,,no\n"
    )
    first = load(bank, text)
    stored = bank.rows(outcomes)
    assert (first.stored, first.repeated) == (5, 0)
    assert [(error.row, error.field) for error in first.errors] == [
        *((6, "revision"), (7, "application_id"), (8, "event"), (9, "days_past_due")),
        *((10, "occurred_on"), (11, "application_id")),
    ]
    move_to(bank, "2026-09-02")
    second = load(bank, text)
    assert (second.stored, second.repeated, second.errors) == (0, 5, first.errors)
    assert bank.rows(outcomes) == stored
    log = loaded(bank).log
    assert sorted(log.lent) == [100, 500]
    assert not log.labels.defaulted.any()


def test_a_spreadsheets_file_says_the_same_as_the_api(sqlite_bank):
    approved(sqlite_bank, "Ä-1", "B")
    move_to(sqlite_bank, "2026-09-01")
    text = (
        "Servicing report\r\n\r\nApplication ID;Event;Occurred on;Amount;Days past due;Branch\r\n"
        "Ä-1;Funded;13.03.2026;12.500,50;0;x\r\n"
        "Ä-1;DELINQUENT;01.08.2026;11.000,00;95;x\r\n"
        "B;Not taken up;02.04.2026;;;x\r\n"
    )
    assert load(sqlite_bank, text, "utf-16").stored == 3
    receipt = send(
        sqlite_bank,
        event("Ä-1", "funded", "2026-03-13", amount=12500.5),
        event("Ä-1", "delinquent", "2026-08-01", days_past_due=95),
        event("B", "not_taken_up", "2026-04-02"),
    )
    assert counts(receipt) == (0, 3, 0)


def test_what_could_be_misread_is_refused(sqlite_bank):
    approved(sqlite_bank, "A")
    move_to(sqlite_bank, "2026-09-01")
    ambiguous = "application_id,event,occurred_on\nA,repaid,04/05/2026\n"
    assert "--tape" in load(sqlite_bank, ambiguous).errors[0].message
    with pytest.raises(InvalidInputError, match="no column 'occurred_on'"):
        load(sqlite_bank, "application_id,event,when\nA,repaid,2026-05-04\n")
    with pytest.raises(InvalidInputError, match="Did you mean 'retracted'"):
        load(sqlite_bank, "application_id,event,occurred_on,retract\nA,repaid,2026-05-04,yes\n")
    assert load(sqlite_bank, ambiguous, date_order="dmy").stored == 1
    assert [str(row.occurred_on) for row in sqlite_bank.rows(outcomes)] == ["2026-05-04"]
