"""What the reports and retraining do when loan reports are missing, or the model has changed."""

import numpy as np
import pytest
import sqlalchemy as sa

from counterlend.cli.report_text import print_cutoff
from counterlend.database.decision_tables import decisions
from counterlend.outcomes.exporting import export
from counterlend.outcomes.reports import report_cutoff, report_holdout
from counterlend.registry.client import Registry
from counterlend.training.retraining import retrain
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.simulator.lender import Lender
from tests.outcomes.loans import approved, event, move_to, send
from tests.support.bank import NAME, application, recalibrated


def test_a_lender_who_never_sends_current_is_refused_with_the_cause(bank, tmp_path):
    approved(bank, "bad", "repaid", "running")
    move_to(bank, "2026-04-10")
    approved(bank, "April")
    move_to(bank, "2027-06-01")
    send(
        bank,
        *(event(name, "funded", "2026-04-10") for name in ("bad", "repaid", "running", "April")),
        event("bad", "defaulted", "2026-10-01"),
        event("repaid", "repaid", "2026-10-01"),
    )
    cause, out = "2 vintages.* 2 loans have no report.*Send `current`", tmp_path / "rows.csv"
    with pytest.raises(NotIdentifiedError, match=cause):
        retrain(bank.database, Registry(bank.settings), bank.clock, NAME, progress=str)
    with pytest.raises(NotIdentifiedError, match=cause):
        export(bank.database, bank.actor, NAME, out)
    assert (
        "`current`" in report_holdout(bank.database, bank.clock, NAME).approved.default_rate.reason
    )
    send(bank, event("running", "current", "2027-05-01"))
    exported = export(bank.database, bank.actor, NAME, out)
    assert exported.rows == 3
    assert "2026-04 is past the horizon but left out" in exported.warnings[0]


def test_cutoffs_are_put_on_the_live_models_scale(bank, capsys):
    bank.set_policy(holdout={"epsilon": 1.0, "monthly_budget": 1e12})
    people = Lender().applicants(400, np.random.default_rng(0))
    asked = [application(features) for features in people.as_features()]
    bank.decide_all(asked)
    move_to(bank, "2027-06-01")
    lent = {row.application_id for row in bank.rows(decisions) if row.decision == "approve"}
    send(
        bank,
        *(
            event(one["application_id"], "defaulted" if bad else "repaid", "2026-10-01")
            for one, bad in zip(asked, people.defaults, strict=True)
            if one["application_id"] in lent
        ),
    )
    live = recalibrated(bank.bundle, 0.4)
    bank.release(live, 2)
    report = report_cutoff(bank.database, bank.clock, NAME)
    pd = live.model.pd(live.product.feature_set.derive(people.columns))
    for point in report.cutoffs:
        approves = (pd < point.approve_below) & (people.columns["fraud_flag"] == 0)
        assert point.approval_rate == pytest.approx(approves.mean())
    assert report.recommendation.approve_below
    print_cutoff(report)
    printed = " ".join(capsys.readouterr().out.split())
    assert "scored by model version 1, and the live model is version 2" in printed
    assert "price the first 12 months only" in printed

    with bank.database.write() as connection:
        connection.execute(sa.update(decisions).values(features=None))
    refused = report_cutoff(bank.database, bank.clock, NAME).recommendation
    assert refused.approve_below is None
    assert "lack the features" in refused.reason
