"""On SQLite, whose planner knows nothing of a table's size, no search may read the whole log."""

import pytest
import sqlalchemy as sa

from counterlend.decisions.application import Identities
from counterlend.decisions.reading import DecisionQuery, PageQuery, list_decisions, list_draws
from counterlend.decisions.reviews import list_referrals
from counterlend.keys.roles import Caller, Role
from tests.support.bank import NAME

NARROWED_BY = {
    "application_id": ("A", "(application_key=?)"),
    "applicant_id": ("C", "(applicant_token=?)"),
    "decision": ("refer", "(product=? AND decision=?)"),
    "model_version": (9, "(product=? AND model_version=?)"),
}


def first_step(connection, read):
    sent = []
    sa.event.listen(connection, "before_cursor_execute", lambda *call: sent.append(call[2:4]))
    read()
    statement, parameters = sent[-1]
    return connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", parameters).first()[-1]


@pytest.mark.parametrize("role", [Role.ADMIN, Role.UNDERWRITER])
def test_each_filter_and_the_queue_use_an_index_of_their_own(sqlite_bank, role):
    caller, identities = Caller("key", "name", role, frozenset([NAME])), Identities(b"")
    with sqlite_bank.database.read() as connection:
        for name, (value, step) in NARROWED_BY.items():
            asked = connection, caller, DecisionQuery(product=NAME, **{name: value}), identities
            assert step in first_step(connection, lambda asked=asked: list_decisions(*asked))
        queue = connection, caller, PageQuery(product=NAME)
        assert "ix_decisions_queued" in first_step(connection, lambda: list_referrals(*queue))
        assert "product_decision_id" in first_step(connection, lambda: list_draws(*queue))
