"""Reports, retraining and export, on a simulated history that went through the real use cases."""

import csv
import json
from datetime import date

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

from counterlend.cli.main import app
from counterlend.database.control_tables import secrets
from counterlend.database.decision_tables import decisions
from counterlend.demo.history import History
from counterlend.errors import InvalidInputError
from counterlend.outcomes.exporting import export
from counterlend.outcomes.reports import report_cutoff, report_holdout
from counterlend.registry.client import Registry
from counterlend.releases.release import live_release
from counterlend.settings import Settings
from counterlend.training.retraining import retrain
from counterlend_models.assessment import DECLINE, VERDICTS
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.holdout.labels import label_loans
from counterlend_models.product import Product
from counterlend_models.simulator.history import loan_events, review, simulate_applications
from counterlend_models.simulator.lender import Lender
from tests.outcomes.loans import event, loaded, move_to, send
from tests.support.bank import GOOD, NAME, Bank, changed, with_product
from tests.support.processes import environment

_SECRETS = "draws", "fingerprints"
TODAY = date(2027, 9, 1)
APPLICATIONS = simulate_applications(
    Lender(), start=date(2026, 4, 1), months=2, per_month=400, rng=np.random.default_rng(3)
)


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def lender(request, tmp_path_factory, bundle):
    on_postgres = request.param == "postgresql"
    url = request.getfixturevalue("postgres").new_database() if on_postgres else None
    product = changed(
        bundle.product,
        holdout={"epsilon": 0.4},
        counterfactual={"treatments": []},
        model={"trees": 10, "compare": False},
    )
    settings = Settings(tmp_path_factory.mktemp("lender") / "home", url)
    with Bank(settings, with_product(bundle, product)) as bank:
        with bank.database.write() as connection:
            # Fixed draws, so that no test below can fail by chance.
            connection.execute(sa.insert(secrets), [{"name": n, "value": b"1"} for n in _SECRETS])
        History(bank.database, bank.clock, NAME, APPLICATIONS).write(until=TODAY, progress=str)
        move_to(bank, str(TODAY))
        yield bank


def stored(bank):
    return sorted(bank.rows(decisions), key=lambda row: row.application_id)


def test_the_loaded_log_is_what_the_simulator_knows(lender):
    rows, found = stored(lender), loaded(lender, extra=[decisions.c.application_id])
    order, log = found.frame["application_id"].arg_sort().to_numpy(), found.log
    verdict = np.array([VERDICTS.index(row.policy_decision) for row in rows])
    approved, manual = review(
        APPLICATIONS,
        verdict=verdict,
        ruled=np.array([row.ruled for row in rows]),
        approved=np.array([row.decision == "approve" for row in rows]),
    )
    labels = label_loans(
        decided_on=APPLICATIONS.applied_on,
        approved=approved,
        events=loan_events(APPLICATIONS, approved=approved, until=date(2027, 8, 31)),
        as_of=TODAY,
        outcome=lender.bundle.product.outcome,
    )
    for got, expected in [
        (log.pd, [row.pd for row in rows]),
        (log.probability, [row.probability for row in rows]),
        (log.decided_on, APPLICATIONS.applied_on),
        (log.verdict, verdict),
        (log.approved, approved),
        (log.manual, manual),
        (log.labels.status, labels.status),
        (log.labels.matured, labels.matured),
        (log.labels.funded_amount, labels.funded_amount),
    ]:
        np.testing.assert_array_equal(got[order], expected)
    people = set(zip(log.applicant[order], APPLICATIONS.applicant, strict=True))
    assert len(people) == len(set(log.applicant)) == len(set(APPLICATIONS.applicant))

    report = report_holdout(lender.database, lender.clock, NAME)
    reachable = (verdict == DECLINE) & (log.probability[order] > 0)
    low, high = report.declined.default_rate.interval
    assert low < APPLICATIONS.applicants.defaults[reachable].mean() < high
    assert report.draws.passed
    [warning] = report.warnings
    assert "'lifetime, resolved loans', and the rates here mean 'default within 12" in warning
    early = report_holdout(lender.database, lender.clock, NAME, as_of=date(2026, 12, 1))
    assert "2027-04-30" in early.declined.default_rate.reason


def test_a_draft_swaps_those_whom_its_rules_and_cut_offs_treat_differently(lender):
    product, rows = lender.bundle.product, stored(lender)

    def valued(draft):
        return report_cutoff(lender.database, lender.clock, NAME, draft=draft)

    same = valued(product).draft
    assert (same.swap_in.applicants, same.swap_out.applicants) == (0, 0)
    when = "fraud_flag or employment == 'retired' or loan_to_value > 1.1"
    rule = {"name": "strict", "when": when, "action": "decline", "reason": "No"}
    draft = valued(changed(product, policy={"approve_below": 0.15, "rules": [rule]})).draft
    x = product.feature_set.derive(APPLICATIONS.applicants.columns)
    barred = (x["fraud_flag"] == 1) | (x["employment"] == "retired") | (x["loan_to_value"] > 1.1)
    after = ~barred & np.array([row.pd < 0.15 for row in rows])
    before = np.array([row.policy_decision == "approve" for row in rows])
    assert draft.swap_in.applicants == (after & ~before).sum() > 0
    assert draft.swap_out.applicants == (before & ~after).sum() > 0

    document = product.model_dump()
    document["features"]["bankrupt"] = {"type": "boolean", "model": False}
    document["policy"]["rules"] = [rule | {"when": "bankrupt"}]
    assert "cannot assess 800" in valued(Product.model_validate(document)).warnings[0]
    with pytest.raises(InvalidInputError, match="describes 'other'"):
        valued(product.model_copy(update={"name": "other"}))


@pytest.mark.parametrize("lender", ["sqlite"], indirect=True)
def test_retraining_registers_a_challenger_on_the_rows_that_export_gives(lender, tmp_path):
    registry = Registry(lender.settings)
    arguments = lender.database, registry, lender.clock, NAME
    trained = retrain(*arguments, progress=str)
    assert trained.version == registry.aliased(NAME, "challenger") == 2
    with lender.database.read() as connection:
        assert live_release(connection, NAME).model_version == 1

    export(lender.database, lender.actor, NAME, tmp_path / "rows.parquet")
    rows, facts = pl.read_parquet(tmp_path / "rows.parquet"), trained.bundle.training
    assert (len(rows), rows["defaulted"].sum()) == (facts["rows"], facts["defaults"])
    assert rows["holdout"].sum() == facts["holdout_loans"] > 0
    assert set(rows.filter(~pl.col("holdout"))["weight"]) == {1}
    # One over 0.4, and more for the repeat applicants who had no ticket.
    assert 2.5 < rows.filter("holdout")["weight"].mean() < 3
    groups = {group.name for group in trained.bundle.findings.groups}
    assert groups == set(APPLICATIONS.applicants.groups) != set()
    weights = rows["weight"]
    assert facts["effective_rows"] == round(weights.sum() ** 2 / (weights**2).sum())
    assert set(rows["decision_id"]) <= {row.id for row in stored(lender)}
    source = rows["application_id"].str.slice(2).cast(int).to_numpy() - 1
    applicants = APPLICATIONS.applicants.take(source)
    np.testing.assert_array_equal(rows["defaulted"], applicants.defaults)
    for name, values in applicants.columns.items():
        np.testing.assert_array_equal(rows[name].to_numpy().astype(values.dtype), values)

    # An export is itself a tape.
    again = retrain(*arguments, tape=tmp_path / "rows.parquet", progress=str)
    assert again.bundle.training["rows"] == 2 * len(rows)
    assert groups <= {group.name for group in again.bundle.findings.groups}
    assert facts["pd_meaning"] == "default within 12 months"
    assert again.bundle.training["pd_meaning"].startswith("a blend of default within 12 months")
    with pytest.raises(NotIdentifiedError, match="No vintage is mature"):
        retrain(*arguments, as_of=date(2026, 12, 1), progress=str)


@pytest.mark.parametrize("lender", ["sqlite"], indirect=True)
def test_the_commands_print_reports(lender):
    def run(*arguments):
        result = CliRunner().invoke(app, [*arguments], env=environment(lender.settings))
        assert result.exit_code == 0, result.exception
        return result.stdout

    # On the real clock, so with a day that is in the past for good.
    for kind in "holdout", "cutoff":
        assert "No vintage is mature" in " ".join(
            run("report", kind, NAME, "--as-of=2026-07-01").split()
        )
    report = json.loads(run("report", "holdout", NAME, "--as-of=2026-07-01", "--json"))
    assert (report["applications"], report["next_vintage_due_on"]) == (800, "2027-04-30")


def test_exported_text_stays_text_and_erased_loans_are_counted(bank, tmp_path):
    names = ['=HYPERLINK("x")', " +1", 'plain, "é"', "erased"]
    for name in names:
        bank.decide(GOOD | {"employment": "@SUM(A1)"}, application_id=name, groups={"a": "-2+3"})
    send(bank, *(event(name, "repaid", "2026-03-10") for name in names))
    with bank.database.write() as connection:
        erase = sa.update(decisions).where(decisions.c.application_id == "erased")
        connection.execute(erase.values(application_id=None, features=None, groups=None))
    out = tmp_path / "rows.csv"
    exported = export(bank.database, bank.actor, NAME, out)
    assert (exported.rows, exported.left_out, out.stat().st_mode & 0o077) == (3, 1, 0)
    with out.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["application_id"] for row in rows} == {f"'{names[0]}", "' +1", names[2]}
    assert {(row["employment"], row["groups.a"]) for row in rows} == {("'@sum(a1)", "'-2+3")}
    assert {row["decision_id"] for row in rows} < {row.id for row in bank.rows(decisions)}
    assert export(bank.database, bank.actor, NAME, out, everyone=True).rows == 4
    with pytest.raises(InvalidInputError, match="must end in one of"):
        export(bank.database, bank.actor, NAME, tmp_path / "rows.xlsx")
