from datetime import timedelta

import numpy as np
import pytest
from dateutil.relativedelta import relativedelta

from counterlend.database.audit_tables import shadow_scores
from counterlend.errors import NotFoundError
from counterlend.monitoring.challenger import challenger_job
from counterlend.monitoring.shadow import behind, shadow_job
from counterlend.registry.aliases import Aliases
from counterlend.registry.client import CHALLENGER, Registry
from counterlend_models.simulator.lender import Lender
from tests.support.bank import NAME, application, recalibrated
from tests.support.commands import invoke


def test_the_challenger_is_scored_in_shadow_and_compared_on_outcomes(bank, bundle):
    with pytest.raises(NotFoundError, match="no challenger"):
        challenger_job(bank.database, bank.clock, NAME, {})
    bank.set_policy(holdout={"epsilon": 0.5, "monthly_budget": 1e12})
    registry, pessimist = Registry(bank.settings), recalibrated(bundle, 0.8)
    registry.set_alias(NAME, CHALLENGER, bank.register(registry, pessimist))
    Aliases(bank.database, registry, bank.actor).watch_all()

    applicants = Lender().applicants(1_500, np.random.default_rng(3))
    requests = [application(features) for features in applicants.as_features()]
    answers = bank.decide_all(requests[:1_000])
    assert {answer["model_version"] for answer in answers} == {1}
    assert (behind(bank.database), bank.rows(shadow_scores)) == ([NAME], [])
    assert shadow_job(bank.database, bank.clock, NAME, {}) == 1_000
    assert behind(bank.database) == []
    # As if these had been held up on their way to the database.
    bank.clock.now -= timedelta(seconds=3)
    answers += bank.decide_all(requests[1_000:])

    bank.clock.now += relativedelta(months=14)
    ending = {True: "defaulted", False: "repaid"}
    events = [
        {"application_id": one["application_id"], "event": ending[bad], "occurred_on": "2026-09-01"}
        for one, bad in zip(answers, applicants.defaults.tolist(), strict=True)
        if one["decision"] == "approve"
    ]
    bank.post({"product": NAME, "outcomes": events}, path="/v1/outcomes")
    report = challenger_job(bank.database, bank.clock, NAME, {})
    assert "Version 2 scored 1,500" in invoke(bank, "report", "challenger", NAME)

    bank.release(pessimist, 2, force=True, reason="To see what it really does")
    live = bank.decide_all([request | {"dry_run": True} for request in requests])
    before, after = ([one["holdout"]["policy_decision"] for one in run] for run in (answers, live))
    assert report.changed_share == pytest.approx(np.mean(np.array(before) != after))
    assert report.challenger.mean_pd == pytest.approx(np.mean([one["pd"] for one in live]))
    ours, theirs = report.champion.performance, report.challenger.performance
    # A shift in log-odds keeps the ranking, and spoils the calibration.
    assert theirs.auc.estimate == pytest.approx(ours.auc.estimate)
    assert theirs.brier.brier > ours.brier.brier
    bank.decide()
    assert behind(bank.database) == []
