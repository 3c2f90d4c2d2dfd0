import json
from datetime import UTC, datetime

import pytest

from counterlend.errors import ReleaseRefusedError
from counterlend.registry.aliases import Aliases
from counterlend.registry.client import CHAMPION, GATE_TAG, Registry
from counterlend.releases.changes import apply_policy, history, roll_back
from counterlend_models.bundle import Bundle
from counterlend_models.product import Product
from counterlend_models.simulator.lender import PRODUCT_FILE
from tests.support.bank import (
    GOOD,
    NAME,
    application,
    changed,
    recalibrated,
    simulated_applications,
    with_product,
)
from tests.support.commands import invoke


def with_metrics(bundle, **metrics):
    return Bundle.model_validate(bundle.model_dump() | {"metrics": bundle.metrics | metrics})


def with_effects_reversed(bundle):
    document = bundle.model_dump()
    for cell in document["grid"]["cells"]:
        if cell["interval"]:
            low, high = cell["interval"]
            cell |= {"pd_change": -cell["pd_change"], "interval": (-high, -low)}
    return Bundle.model_validate(document)


@pytest.mark.parametrize(
    ("limit", "value", "spoil"),
    [
        ("max_calibration_gap", 0.03, lambda b: with_metrics(b, mean_pd=0.2, default_rate=0.12)),
        ("max_auc_drop", 0.01, lambda b: with_metrics(b, auc=b.metrics["auc"] - 0.02)),
        ("max_changed_decisions", 0.1, lambda b: recalibrated(b, 0.7)),
        ("max_sign_flips", 0, with_effects_reversed),
    ],
)
def test_each_limit_refuses_the_model_that_breaks_it(sqlite_bank, bundle, limit, value, spoil):
    bank, spoilt = sqlite_bank, spoil(bundle)
    bank.decide_all(simulated_applications(200))
    bank.set_policy(release={limit: value})
    bank.release(bundle, 2)
    # Its own file's limits are loose, and do not count.
    with pytest.raises(ReleaseRefusedError, match=f"release.{limit}"):
        bank.release(spoilt, 3)
    assert bank.decide()["model_version"] == 2

    bank.release(spoilt, 3, force=True, reason="Committee decision")
    assert limit in history(bank.database, NAME)[-1]["overruled"]
    assert roll_back(bank.database, bank.actor, NAME).model_version == 2


def test_a_model_of_rejections_does_not_inherit_cut_offs_for_default(sqlite_bank, bundle):
    other = with_product(bundle, changed(bundle.product, outcome={"purpose": "underwriter"}))
    with pytest.raises(ReleaseRefusedError, match="cut-offs were set for 'origination'"):
        sqlite_bank.release(other, 2)
    sqlite_bank.release(other, 2, with_policy=True)
    assert sqlite_bank.decide()["expected_loss"] is None


def test_a_longer_horizon_inherits_neither_cut_offs_nor_a_retention_that_it_outlasts(
    sqlite_bank, bundle
):
    file = changed(bundle.product, outcome={"horizon_months": 36}).model_dump(exclude={"retention"})
    longer = with_product(bundle, Product.model_validate(file))
    with pytest.raises(ReleaseRefusedError, match="is 36, and the live cut-offs were set for 12"):
        sqlite_bank.release(longer, 2)
    assert "retention.months: 25 to 49" in sqlite_bank.release(longer, 2, with_policy=True).changes


def test_auc_is_compared_on_the_same_rows_where_training_could(sqlite_bank, bundle):
    document = with_metrics(bundle, auc=0.6, champion_auc=0.61).model_dump()
    document["training"]["champion_version"] = 1
    assert sqlite_bank.release(Bundle.model_validate(document), 2).changed
    sqlite_bank.release(bundle, 3)
    with pytest.raises(ReleaseRefusedError, match="its own test rows"):
        sqlite_bank.release(Bundle.model_validate(document), 4)


def test_a_live_model_that_is_flattered_and_still_no_better_does_not_block(sqlite_bank, bundle):
    document = with_metrics(bundle, auc=0.6, champion_auc=0.61).model_dump()
    document["training"] |= {"champion_version": 1, "champion_may_have_seen_test_rows": True}
    assert sqlite_bank.release(Bundle.model_validate(document), 2).changed


def test_a_policy_that_comes_with_a_model_meets_the_limit_on_policies(sqlite_bank, bundle):
    sqlite_bank.decide_all(simulated_applications(200))
    strict = changed(bundle.product, policy={"approve_below": 0.0, "decline_from": 0.0})
    with pytest.raises(ReleaseRefusedError, match="max_changed_by_policy") as refusal:
        sqlite_bank.release(with_product(bundle, strict), 2, with_policy=True)
    assert "max_changed_decisions" not in str(refusal.value)


def test_a_slip_in_a_policy_is_refused_until_it_is_forced(sqlite_bank, bundle, tmp_path):
    bank, slip = sqlite_bank, {"approve_below": 0.012}
    bank.clock.now = datetime.now(UTC)  # the command's clock
    bank.decide_all([application(GOOD) for _ in range(60)])
    assert bank.set_policy(policy={"approve_below": 0.0}).changed  # one applicant, many times
    bank.set_policy()
    bank.decide_all(simulated_applications(200))
    assert bank.set_policy(policy={"approve_below": 0.11}).changed
    for tables, cause in [
        ({"policy": slip}, r"from approve to refer.* 0.11 to 0.012.*--force --reason"),
        ({"policy": slip, "release": {"max_changed_by_policy": 1.0}}, "is 0.25"),
        ({"policy": {"approve_below": 0.9, "decline_from": 0.9}}, "from decline to approve"),
        ({"features": {"sanctioned": {"type": "boolean", "model": False}}}, "to a 422 error"),
    ]:
        with pytest.raises(ReleaseRefusedError, match=cause):
            bank.set_policy(**tables)
    assert bank.decide(GOOD)["decision"] == "approve"

    file = tmp_path / "stop.toml"
    file.write_text(PRODUCT_FILE.replace("approve_below = 0.12", "approve_below = 0.0"))
    invoke(bank, "policy", "apply", file, "--force", "--reason", "Fraud wave")
    bank.catch_up()
    assert bank.decide(GOOD)["holdout"]["policy_decision"] == "refer"
    assert "max_changed_by_policy" in history(bank.database, NAME)[-1]["overruled"]


def test_a_probe_that_repeats_one_request_hides_no_applicants_from_the_gate(bank, bundle):
    bank.decide_all(simulated_applications(100))
    bank.decide_all([application(GOOD | {"fraud_flag": True}) for _ in range(1_000)])
    # Neither changes the answer to the probe, which is all of the last 1,000 requests.
    with pytest.raises(ReleaseRefusedError, match="max_changed_decisions"):
        bank.release(recalibrated(bundle, 4), 2)
    with pytest.raises(ReleaseRefusedError, match="max_changed_by_policy"):
        bank.set_policy(policy={"approve_below": 0.012})


def test_a_product_with_few_distinct_requests_is_still_held_to_its_limit(sqlite_bank):
    kinds = [GOOD | {"vehicle_age": age} for age in range(6)]
    sqlite_bank.decide_all([application(features) for features in kinds * 10])
    with pytest.raises(ReleaseRefusedError, match=r"100\.0% from approve to refer"):
        sqlite_bank.set_policy(policy={"approve_below": 0.0})


def test_a_file_does_not_undo_the_cut_off_that_training_fitted_from_it(sqlite_bank, bundle):
    bank, fitted = sqlite_bank, {"approve_below": 0.1}
    tables = {"outcome": {"purpose": "underwriter"}, "model": {"wrong_approvals": 0.1}}
    trained = with_product(bundle, changed(bundle.product, policy=fitted, **tables))
    bank.release(trained, 2, with_policy=True)
    with pytest.raises(ReleaseRefusedError, match=r"approve_below to 0\.1, .* has 0\.12"):
        bank.set_policy(**tables)
    assert bank.set_policy(**tables, policy=fitted, holdout={"epsilon": 0.0}).changed
    assert bank.set_policy(outcome=tables["outcome"]).changed


def test_an_alias_move_can_be_made_to_wait_for_an_admin(sqlite_bank, bundle):
    bank, registry = sqlite_bank, Registry(sqlite_bank.settings)
    bank.set_policy(release={"confirm_alias": True})
    registry.set_alias(NAME, CHAMPION, bank.register(registry, bundle))
    Aliases(bank.database, registry, bank.actor).watch_all()
    assert (bank.decide()["model_version"], registry.aliased(NAME, CHAMPION)) == (1, 1)
    latest = json.loads(invoke(bank, "actions", "--json"))["actions"][0]
    assert (latest["action"], latest["detail"]) == ("release awaits confirmation", {"version": 2})

    assert "now serves model 2" in invoke(bank, "promote", NAME, 2, "--reason", "Confirmed")
    assert registry.aliased(NAME, CHAMPION) == 2
    assert "Confirmed" in invoke(bank, "history", NAME)


def test_a_commands_refusal_is_tagged_in_the_registry(sqlite_bank, bundle):
    import mlflow

    version = sqlite_bank.register(Registry(sqlite_bank.settings), with_metrics(bundle, auc=0.5))
    with pytest.raises(ReleaseRefusedError):
        invoke(sqlite_bank, "promote", NAME, version)
    uri = f"sqlite:///{sqlite_bank.settings.home}/mlflow.db"
    tags = mlflow.MlflowClient(uri, uri).get_model_version(NAME, str(version)).tags
    assert "max_auc_drop" in tags[GATE_TAG]


def test_a_holdout_does_not_lose_its_monthly_limit_by_a_slip(sqlite_bank, bundle):
    bank, unlimited = sqlite_bank, {"monthly_budget": None}
    with pytest.raises(ReleaseRefusedError, match="lend with no limit"):
        bank.set_policy(holdout=unlimited)
    assert bank.set_policy(holdout=unlimited | {"monthly_count": 10}).changed
    assert bank.set_policy(holdout=unlimited, policy={"mode": "shadow"}).changed
    with pytest.raises(ReleaseRefusedError, match="lend with no limit"):
        bank.set_policy(holdout=unlimited)
    meant = changed(bundle.product, holdout=unlimited)
    apply_policy(bank.database, bank.actor, meant, force=True, reason="A pilot")
    assert bank.set_policy(holdout=unlimited | {"epsilon": 0.01}).changed
    bank.set_policy(holdout=unlimited | {"epsilon": 1.0})
    assert all(bank.decide()["holdout"]["overrode"] for _ in range(3))
