from counterlend.outcomes.importing import import_outcomes
from counterlend.settings import Settings
from counterlend_models.tape_settings import TapeSettings
from tests.support.bank import GOOD, NAME, Bank, application


def test_an_event_typed_as_a_sentence_is_refused_by_its_row(tmp_path, bundle):
    file = tmp_path / "events.csv"
    with Bank(Settings(tmp_path / "home"), bundle) as bank:
        bank.post(application(GOOD) | {"application_id": "A-1"})
        file.write_text(
            f"application_id,event,occurred_on\nA-1,funded,{bank.clock.now.date()}\n\n"
            "A-1 loan defaulted 2026-09-01\nTotal,1,\n"
        )
        receipt, notes = import_outcomes(
            bank.database, bank.actor, NAME, file, TapeSettings(), lambda _: None
        )
    assert (receipt.stored, receipt.refused) == (1, 1)
    assert [(error.row, "single cell" in error.message) for error in receipt.errors] == [(4, True)]
    assert notes == ["Left out 1: empty row.", "Left out 1: totals row."]
