"""The gate compares a retrained model and the live one on the same loans."""

from datetime import date

import numpy as np

from counterlend.demo.history import History
from counterlend.registry.client import Registry
from counterlend.settings import Settings
from counterlend.training.champion import find_champion_for_log
from counterlend.training.retraining import retrain
from counterlend_models.simulator.history import simulate_applications
from counterlend_models.simulator.lender import Lender
from tests.outcomes.loans import move_to
from tests.support.bank import NAME, Bank, changed, with_product


def test_the_live_model_cannot_have_seen_loans_that_came_after_it(tmp_path, bundle):
    product = changed(
        bundle.product,
        holdout={"epsilon": 1.0, "monthly_budget": 1e12},
        counterfactual={"treatments": []},
        model={"trees": 10, "compare": False},
    )
    asked = simulate_applications(
        Lender(), start=date(2026, 4, 1), months=1, per_month=600, rng=np.random.default_rng(3)
    )
    with Bank(Settings(tmp_path / "home"), with_product(bundle, product)) as bank:
        History(bank.database, bank.clock, NAME, asked).write(until=date(2027, 8, 1), progress=str)
        move_to(bank, "2027-08-01")
        trained = retrain(bank.database, Registry(bank.settings), bank.clock, NAME, progress=str)
        assert not trained.bundle.training["champion_may_have_seen_test_rows"]

        # Once that is live, only the vintages that matured since are new to it.
        bank.release(trained.bundle, trained.version, force=True, reason="Small")
        champion = find_champion_for_log(bank.database, NAME, date(2026, 4, 1))
    assert champion.may_have_seen({"split_digest": ""})
    assert champion.may_have_seen({"split_digest": "", "tested_from": "2026-04-20"})
    assert not champion.may_have_seen({"split_digest": "", "tested_from": "2026-05-01"})
