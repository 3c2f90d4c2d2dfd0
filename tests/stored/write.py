"""Keep what this version stores, for later versions to prove themselves on.

    python -m tests.stored.write

Run it for each release that adds a migration or changes the bundle, and commit the new folder,
which is named after the schema. Never rewrite a folder: it stands for a lender's database.

A simulated lender is taken through the commands and the API, once on SQLite and once on PostgreSQL.
Its keys open nothing but these two files.
"""

import contextlib
import gzip
import json
import os
import sqlite3
import subprocess
import tempfile
from datetime import UTC, datetime, timedelta
from importlib import resources
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
from starlette.testclient import TestClient
from typer.testing import CliRunner

from counterlend.api.app import create_app
from counterlend.cli.main import app
from counterlend.cli.workspace import Workspace
from counterlend.clock import ManualClock
from counterlend.console.sessions import create_link
from counterlend.database.leases import Lease
from counterlend.jobs.claims import Claims
from counterlend.jobs.queue import submit
from counterlend.monitoring.activity import count_settled
from counterlend.monitoring.schedule import ask_for_due
from counterlend.server.job_kinds import perform
from counterlend.settings import Settings
from counterlend_models.simulator.lender import PRODUCT_FILE, Lender
from tests.support.bank import GOOD, NAME, RISKY
from tests.support.postgres import Postgres
from tests.support.processes import environment
from tests.support.programs import need_program

_APPLICANTS = 195
_TABLES = """
[model]
trees = 25
depth = 3
learning_rate = 0.2
compare = false

[release]
max_auc_drop = 0.2

[retention]
months = 36
"""
_BANDS = "epsilon = 0.3\nbands = [{ from_pd = 0.16, to_pd = 0.6, epsilon = 0.45 }]"
_PRODUCT = PRODUCT_FILE.replace("epsilon = 0.05", _BANDS) + _TABLES
_PRODUCT = _PRODUCT.replace('"loan_amount", "income", "cosigner"', '"loan_amount", "cosigner"')
_STARTER = """\
name = "starter"
outcome = { column = "defaulted", default = ["1"], repaid = ["0"] }
features.credit_score = { type = "number", min = 300, optional = true, reason = "Credit history" }
policy = { approve_below = 0.1, decline_from = 0.25 }
holdout = { epsilon = 0.5, monthly_count = 10 }
counterfactual = { treatments = ["credit_score"] }
"""
_FILES = {
    "trees.toml": _PRODUCT,
    "scorecard.toml": _PRODUCT.replace("trees = 25\ndepth = 3", 'family = "scorecard"'),
    "isotonic.toml": _PRODUCT.replace("trees = 25", 'trees = 10\ncalibration = "isotonic"'),
    "product.toml": _PRODUCT.replace("decline_from = 0.16", "decline_from = 0.17"),
    "starter.toml": _STARTER,
    "bands.csv": "score,pd\n300,0.45\n580,0.21\n670,0.08\n740,0.025\n,0.20\n",
}


class Story:
    """Runs in the current folder, and notes each call that must get the same answer for good."""

    def __init__(self, settings, clock):
        self._settings, self._clock = settings, clock
        self._workspace, self._rng = Workspace(settings, clock), np.random.default_rng(0)
        self.keys, self.calls, self.questions, self._loans = {}, [], [], []

    def live(self):
        for name, text in _FILES.items():
            Path(name).write_text(text)
        past = Lender().applicants(4_000, self._rng)
        tape = pl.DataFrame(past.as_features(), infer_schema_length=None)
        tape.with_columns(defaulted=past.defaults.astype(int)).write_csv("tape.csv")
        self._command("train trees.toml tape.csv --promote")
        self._command("import-model starter.toml bands.csv tape.csv --promote")
        for name, options in {
            "admin": "--role admin",
            "limited": "--role origination --product starter",
            "revoked": "--role underwriter",
        }.items():
            self.keys[name] = self._command(f"keys create --name {name} {options}").strip()
        self._command("keys revoke revoked")
        headers = {"Authorization": f"Bearer {self.keys['admin']}"}
        with TestClient(create_app(self._settings, self._clock), headers=headers) as self._client:
            self._lend()
            self._clock.now += timedelta(days=430)
            self._follow_up()
            for call in self.calls:
                reply = self._client.request(call["method"], call["path"], json=call["body"])
                call |= {"status": reply.status_code, "reply": reply.json()}
        self._workspace.database.close()

    def _lend(self):
        decided = self._decide_applicants("A")
        self._command("train scorecard.toml tape.csv")
        self._command(f"promote {NAME} 2 --reason simpler")
        self._decide_applicants("B")
        self._command(f"rollback {NAME}")
        self._command("policy apply product.toml")
        self._decide("revised", GOOD)
        self._decide("revised", GOOD | {"loan_amount": 19_000}, revision=2)
        self._decide("Zoë \\N 'x', \"y\"", GOOD | {"employment": "astronaut", "income": 9e6})
        self._decide("fraud", GOOD | {"fraud_flag": True})
        for number, score in enumerate([500, 600, 760, None]):
            answer = self._decide(f"S-{number}", {"credit_score": score}, product="starter")
            if score == 600:
                self._ask(answer, credit_score={"by": 40})

        drawn = [pair for pair in decided if pair[1]["holdout"]["overrode"]]
        request = drawn[0][0]
        self._decide(request["application_id"], request["features"], revision=2)
        self._decide("again", RISKY, applicant_id=drawn[1][0]["applicant_id"])
        referred = next(answer for _, answer in decided if answer["decision"] == "refer")
        declined = next(answer for _, answer in decided if answer["decision"] == "decline")
        for answer in referred, declined:
            path = f"/v1/decisions/{answer['decision_id']}"
            reasons = [{"code": "income", "text": "Payslips confirm the income"}]
            review = {"decision": "approve", "amount": 5_000, "reasons": reasons, "note": "Seen"}
            self._post(f"{path}/reviews", review)
            self._note("GET", path)

        request, answer = drawn[2]
        self._post("/v1/log_counterfactual", self._question(answer, cosigner={"to": True}))
        self._command(f"erase --applicant {request['applicant_id']}")
        self._note("POST", "/v1/decisions", request)
        self._command("hold place --applicant C-fraud --reason Lifted")
        self._command("hold lift 1")
        self._command("hold place --applicant C-revised --reason Examination")
        self._note("POST", "/v1/audit/erase", {"applicant_id": "C-revised"})

    def _decide_applicants(self, series):
        self._catch_up()
        applicants, decided = Lender().applicants(_APPLICANTS, self._rng), []
        for row, features in enumerate(applicants.as_features()):
            groups = {name: values[row] for name, values in applicants.groups.items()}
            request = _request(f"{series}-{row}", features, groups=groups)
            decided.append((request, answer := self._post("/v1/decisions", request)))
            if answer["decision"] == "approve":
                # A bad year, since an estimate needs 30 defaults.
                defaults = self._rng.random() < 2 * applicants.true_pd[row]
                self._loans.append((request["application_id"], defaults))
            if row < 5:
                self._note("POST", "/v1/decisions", request)
        answer = self._decide(f"{series}-asks", RISKY)
        self._ask(answer, loan_amount={"by": -2_000}, cosigner={"to": True})
        return decided

    def _follow_up(self):
        late = {"event": "delinquent", "occurred_on": "2025-06-01", "days_past_due": 30}
        late["application_id"] = self._loans[0][0]
        events = [late, late | {"revision": 2, "days_past_due": 35}]
        events.append(events[-1] | {"retracted": True})
        for name, defaults in self._loans:
            loan, end = {"application_id": name}, "defaulted" if defaults else "repaid"
            events.append(loan | {"event": "funded", "occurred_on": "2025-03-11", "amount": 9_000})
            events.append(loan | {"event": end, "occurred_on": "2025-12-01"})
        assert self._post("/v1/outcomes", {"product": NAME, "outcomes": events})["refused"] == 0
        self._note("POST", "/v1/outcomes", {"product": NAME, "outcomes": events[:5]})
        self._command(f"estimate dml --product {NAME} --register everyone")
        self._command("train isotonic.toml tape.csv")
        self._workspace.registry.set_alias(NAME, "challenger", 3)
        self._workspace.aliases.watch_all()
        self._decide("recent", RISKY)
        self._command("holdout pause starter")

        # What the server's background process does.
        database = self._workspace.database
        Lease(database, self._clock, "background", seconds=3.5).acquire()
        for kind in "shadow", "identification":
            submit(database, self._clock, kind, NAME, {})
        ask_for_due(database, self._clock)
        while job := Claims(database, self._clock).take():
            perform(database, self._clock, job)
        count_settled(database, self._clock, NAME)
        self.link = create_link(database, self._clock, self.keys["admin"])
        self._note("POST", "/v1/audit/export", {"applicant_id": "C-A-asks"})
        for path in "holdout?limit=5", "referrals?limit=5", f"products/{NAME}/releases":
            self._note("GET", f"/v1/{path}")

    def _decide(self, name, features, **fields):
        self._catch_up()
        self._note("POST", "/v1/decisions", request := _request(name, features, **fields))
        return self._post("/v1/decisions", request)

    def _ask(self, answer, **changes):
        question = self._question(answer, **changes)
        self.questions.append([question, self._post("/v1/log_counterfactual", question)])

    def _question(self, answer, **changes):
        return {key: answer[key] for key in ("product", "decision_id")} | {"intervention": changes}

    def _note(self, method, path, body=None):
        self.calls.append({"method": method, "path": path, "body": body})

    def _post(self, path, body):
        self._clock.now += timedelta(seconds=1)
        reply = self._client.post(path, json=body)
        assert reply.is_success, reply.text
        return reply.json()

    def _catch_up(self):
        self._client.portal.call(self._client.app.service.catch_up)

    def _command(self, line):
        env = environment(self._settings)
        with mock.patch.object(Workspace.__init__, "__defaults__", (None, self._clock)):
            result = CliRunner().invoke(app, line, env=env, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout


def _request(name, features, **fields):
    ids = {"product": NAME, "application_id": name, "applicant_id": f"C-{name}"}
    return ids | {"features": features} | fields


@contextlib.contextmanager
def _lived(folder, kind, url):
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        clock = ManualClock(datetime(2025, 3, 10, 12, tzinfo=UTC))
        story = Story(settings := Settings(Path(work, "home"), url), clock)
        story.live()
        told = {"keys": story.keys, "calls": story.calls, "questions": story.questions}
        text = json.dumps({"ended_at": clock.now.isoformat(), "link": story.link} | told)
        (folder / f"{kind}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
        yield settings


def write_sqlite(folder):
    with _lived(folder, "sqlite", None) as settings:
        file = settings.home / "counterlend.db"
        with contextlib.closing(sqlite3.connect(file)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        (folder / "sqlite.db.gz").write_bytes(gzip.compress(file.read_bytes(), mtime=0))


def write_postgresql(folder):
    pg_dump = need_program("pg_dump", "postgresql")
    options = "--format=custom", "--compress=9", f"--file={folder}/postgresql.dump"
    with Postgres() as cluster, _lived(folder, "postgresql", cluster.new_database()) as settings:
        subprocess.run([pg_dump, *options, settings.database_url], check=True)


def main():
    os.environ["LOGNAME"] = "operator"
    scripts = (resources.files("counterlend_migrations") / "versions").iterdir()
    schema = max(script.name[:4] for script in scripts if script.name[0].isdigit())
    folder = Path(__file__).resolve().parent / schema
    folder.mkdir()
    (folder / "product.toml").write_text(_FILES["product.toml"])
    write_sqlite(folder)
    write_postgresql(folder)


if __name__ == "__main__":
    main()
