"""Today's code on what earlier versions stored. `write.py` made each folder."""

import gzip
import json
import subprocess
import uuid
from datetime import datetime, timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from starlette.testclient import TestClient

from counterlend.audit.replay import replay
from counterlend.clock import ManualClock
from counterlend.console.app import create_site
from counterlend.console.rendering import MENU
from counterlend.database.actions import Actor
from counterlend.database.columns import metadata
from counterlend.database.connection import Database
from counterlend.database.migrate import VERSION_TABLE, migrate
from counterlend.evaluation.rechecking import recheck
from counterlend.monitoring.activity import read_activity
from counterlend.monitoring.stored import REPORTS, read_reports
from counterlend.outcomes.reports import report_job
from counterlend.releases.bundles import find_bundle
from counterlend.releases.changes import ModelRequest, release_model, roll_back
from counterlend.releases.product_file import read_product_file
from counterlend.releases.release import live_release
from tests.support.bank import GOOD, NAME, RISKY, application
from tests.support.programs import need_program
from tests.support.site import HOME

FOLDERS = sorted(Path(__file__).parent.glob("[0-9]*"))


def put_back(folder, settings):
    """Return what the old version told its callers."""
    if settings.database_url:
        options = "--single-transaction", "--no-owner", f"--dbname={settings.database_url}"
        pg_restore = need_program("pg_restore", "postgresql")
        subprocess.run([pg_restore, *options, folder / "postgresql.dump"], check=True)
    else:
        content = gzip.decompress((folder / "sqlite.db.gz").read_bytes())
        settings.in_home("counterlend.db").write_bytes(content)
    kind = "postgresql" if settings.database_url else "sqlite"
    return json.loads(gzip.decompress((folder / f"{kind}.json.gz").read_bytes()))


def rows_of(database, tables):
    """As the driver gives them, in the columns that the old version had."""
    with database.read() as connection:
        return {
            name: sorted(connection.execute(sa.select(table)).all(), key=repr)
            for name, table in tables.items()
        }


def assert_holds(now, then, path="", tolerance=0):
    """A later version may add fields to an answer, and may change none."""
    if isinstance(then, dict):
        for name, value in then.items():
            assert_holds(now[name], value, f"{path}.{name}", tolerance)
    elif isinstance(then, list):
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{path}[{index}]", tolerance)
    elif isinstance(then, float):
        assert now == pytest.approx(then, rel=tolerance, abs=tolerance), path
    else:
        assert now == then, path


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_lender_carries_on_after_an_upgrade(folder, settings):
    told, database = put_back(folder, settings), Database(settings)
    inspector = sa.inspect(database.engine)
    tables = {
        name: sa.table(name, *(sa.column(column["name"]) for column in inspector.get_columns(name)))
        for name in inspector.get_table_names()
    }
    before = rows_of(database, tables)
    assert before.pop(VERSION_TABLE) == [(folder.name,)]
    assert [name for name, rows in before.items() if not rows] == []
    migrate(database)
    assert rows_of(database, {name: tables[name] for name in before}) == before

    check_models(database, folder, before["bundles"])
    clock = ManualClock(datetime.fromisoformat(told["ended_at"]))
    headers = {"Authorization": f"Bearer {told['keys']['admin']}"}
    site = create_site(settings, clock)
    check_schema(database)
    with TestClient(site, "https://lender.example", headers=headers) as client:
        check_old_answers(client, told)
        check_console(client, database, told, before)
        clock.now += timedelta(hours=1)
        check_new_decisions(client, told["keys"], before["decisions"])
    check_reports(database, clock, before["decisions"])
    check_releases(database, Actor("test", clock))
    replays = [replay(database, name) for name in (NAME, "starter")]
    assert [one.mismatches for one in replays] == [{}, {}]
    # Two were decided just now, and one was erased.
    assert sum(one.replayed for one in replays) == len(before["decisions"]) + 2 - 1
    database.close()


def check_schema(database):
    """The upgrade ends with the same columns and indexes as a new database has."""
    with database.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def check_console(client, database, told, old):
    """Today's pages show the old rows, and the reports as the old version stored them."""
    with database.read() as connection:
        reports = read_reports(connection, NAME, REPORTS).values()
        days = read_activity(connection, NAME).days.values()
    decided = [row for row in old["decisions"] if row.product == NAME]
    assert sum(day.total for day in days) == len(decided)
    if "stored_reports" in old:
        assert [(one.kind, one.failure) for one in reports if not one.result] == []
        client.get(told["link"])
    else:
        client.post("/sign-in", data={"key": told["keys"]["admin"]})
    for path in (*(link.path for link in MENU), f"/decisions/{uuid.UUID(str(decided[0].id))}"):
        assert client.get(HOME + path, follow_redirects=False).status_code == 200, path


def check_models(database, folder, rows):
    with database.read() as connection:
        bundles = [find_bundle(connection, row.product, row.version).open() for row in rows]
        assert live_release(connection, NAME).product == read_product_file(folder / "product.toml")
    for bundle in bundles:
        bundle.self_test()
    assert {bundle.model.family for bundle in bundles} == {"xgboost", "scorecard", "score table"}


def check_old_answers(client, told):
    assert {call["status"] for call in told["calls"]} == {200, 409, 410}
    for call in told["calls"]:
        reply = client.request(call["method"], call["path"], json=call["body"])
        assert reply.status_code == call["status"], reply.text
        if reply.is_success:
            # A repeat is read back. Contributions are worked out again, partly in single precision.
            tolerance = 0 if call["path"] == "/v1/decisions" else 1e-6
            assert_holds(reply.json(), call["reply"], call["path"], tolerance)
    for question, answer in told["questions"]:
        again = client.post("/v1/log_counterfactual", json=question).json()
        figures = {name: answer[name] for name in ("pd", "pd_change", "interval", "adjusted_for")}
        assert answer["pd_change"] != 0
        assert_holds(again, figures, tolerance=1e-9)


def check_new_decisions(client, keys, old):
    def decide(key="admin", **fields):
        headers = {"Authorization": f"Bearer {keys[key]}"}
        return client.post("/v1/decisions", json=application(**fields), headers=headers)

    ids = {"application_id": "new", "applicant_id": "C-new"}
    assert [decide(key, **ids).status_code for key in ("revoked", "limited")] == [401, 403]
    assert decide(application_id="revised", applicant_id="C-revised").status_code == 409
    new = decide(**ids, features=GOOD).json()
    assert (new["decision"], new["holdout"]["probability"]) == ("approve", 0.3)
    # This applicant's ticket was used under the old version.
    again = decide(application_id="back", applicant_id="C-recent", features=RISKY).json()
    assert (again["decision"], again["holdout"]["probability"]) == ("decline", 0)
    assert any(row.applicant_id == "C-recent" and row.ticket for row in old)


def check_reports(database, clock, old):
    applications = {bytes(row.application_key) for row in old if row.product == NAME}
    report = report_job(database, clock, NAME, {"kind": "holdout"})
    assert report.applications == len(applications) + 2
    checks = {one["name"]: one["status"] for one in recheck(database, clock, NAME, {})["estimates"]}
    assert checks.keys() == {"holdout", "effect:loan_amount", "effect:cosigner", "everyone"}
    assert checks["everyone"] != "untested"


def check_releases(database, actor):
    """The old challenger passes today's gate, and the old history says what to go back to."""
    with database.read() as connection:
        request = ModelRequest(NAME, 3, find_bundle(connection, NAME, 3))
    assert release_model(database, actor, request).model_version == 3
    assert roll_back(database, actor, NAME).model_version == 1
