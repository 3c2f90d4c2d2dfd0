"""Whatever predicts a decision must refer an income of 0, as the service does."""

import datetime as dt

import numpy as np

from counterlend.database.audit_tables import shadow_scores
from counterlend.database.control_tables import products
from counterlend.monitoring.shadow import shadow_job
from counterlend.outcomes.reports import report_cutoff
from counterlend.releases.bundles import Sealed, store_bundle
from counterlend_models.assessment import assess
from counterlend_models.simulator.desk import Desk
from counterlend_models.simulator.history import simulate_applications
from counterlend_models.simulator.lender import Lender
from tests.outcomes.loans import approved, event, move_to, send
from tests.support.bank import GOOD, NAME, changed, recalibrated

NO_INCOME = GOOD | {"income": 0}


def test_the_challenger_refers_it(sqlite_bank, bundle):
    bank = sqlite_bank
    assert bank.decide(NO_INCOME)["decision"] == "refer"
    with bank.database.write() as connection:
        store_bundle(connection, bank.clock, NAME, 2, Sealed.of(recalibrated(bundle, -1)))
        connection.execute(products.update().values(challenger=2))
    shadow_job(bank.database, bank.clock, NAME, {})
    assert [row.decision for row in bank.rows(shadow_scores)] == ["refer"]


def test_a_draft_with_the_live_cut_offs_does_not_swap_it_in(sqlite_bank, bundle):
    bank = sqlite_bank
    approved(bank, "lent")
    assert bank.decide(NO_INCOME)["pd"] < bundle.product.policy.approve_below
    move_to(bank, "2027-06-01")
    send(bank, event("lent", "repaid", "2026-10-01"))
    for draft in bundle.product, changed(bundle.product, policy={"rules": []}):
        valued = report_cutoff(bank.database, bank.clock, NAME, draft=draft).draft
        assert (valued.swap_in.applicants, valued.swap_out.applicants) == (0, 0)


def test_the_simulator_decides_as_the_service_does(bundle):
    rng, product, end = np.random.default_rng(0), bundle.product, dt.date(2025, 1, 1)
    asked = simulate_applications(
        Lender(), start=dt.date(2024, 1, 1), months=1, per_month=200, rng=rng
    )
    asked.applicants.columns["income"][::5] = 0
    served, desk = assess(product, bundle.model, asked.applicants.columns), Desk(asked, rng)
    desk.decide(product, served.pd, before=end)
    log = desk.log(product, as_of=end)
    assert log.ruled[::5].all()
    np.testing.assert_array_equal(log.verdict, served.verdict)
