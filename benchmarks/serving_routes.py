"""Time every route from one caller: `python -m benchmarks.serving_routes [--log FOLDER]`.

Routes that run a model are timed on each shape of model, and the rest on an empty log and on a long
one, which is changed. Each figure is a median, and a refusal ends the run.
"""

import argparse
import contextlib
import http.client
import itertools
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from benchmarks import outcomes_data
from benchmarks import serving_setup as setup
from benchmarks.serving_log import SIZE
from benchmarks.serving_shapes import CACHE, FORESTS, OTHERS, USUAL, Shape
from benchmarks.serving_tables import print_table
from counterlend.keys.roles import Role
from counterlend.settings import Settings
from counterlend_models.bundle import Bundle
from tests.support.bank import NAME, simulated_applications
from tests.support.postgres import Postgres

SHAPES = USUAL, *FORESTS, *OTHERS
_MOST_CALLS, _SECONDS_EACH = 30, 0.3
_PRODUCT = f"/v1/products/{NAME}"


class Caller:
    def __init__(self, running: setup.Running) -> None:
        self._keys, self._port = running.keys, running.server.port
        self._connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)
        self.milliseconds: dict[str, float] = {}

    def call(self, path: str, body: object = None, role: Role = Role.ADMIN) -> tuple[bytes, float]:
        """A POST if there is a body, in which each @ becomes a new id."""
        content = orjson.dumps(body).replace(b"@", uuid.uuid4().hex.encode())
        method, sent = ("GET", None) if body is None else ("POST", content)
        key = f"Bearer {self._keys[role]}"
        start = time.perf_counter()
        self._connection.request(
            method, path, sent, {"Authorization": key, "Content-Type": "application/json"}
        )
        response = self._connection.getresponse()
        reply, seconds = response.read(), time.perf_counter() - start
        refused_row = reply.partition(b'{"error":{"type"')[2]
        if response.status != 200 or refused_row:
            raise RuntimeError(f"{method} {path} failed: {(refused_row or reply)[:500]!r}")
        return reply, seconds

    def json(self, path: str, body: object = None) -> Any:
        return orjson.loads(self.call(path, body)[0])

    def time(self, name: str, calls: Iterable[tuple[Any, ...]]) -> None:
        times = []
        for call in itertools.islice(calls, _MOST_CALLS):
            times.append(self.call(*call)[1])
            if sum(times) > (_SECONDS_EACH if len(times) >= 3 else 1):
                break
        self.milliseconds[name] = float(np.median(times)) * 1_000

    def repeat(self, name: str, *call: Any) -> None:
        self.time(name, itertools.repeat(call))


def renamed(rows: list[dict[str, Any]], prefix: str = "@") -> list[dict[str, Any]]:
    return [
        row | {"application_id": f"A{n}-{prefix}", "applicant_id": f"C{n}-{prefix}"}
        for n, row in enumerate(rows)
    ]


def time_model(caller: Caller, shape: Shape) -> list[float | None]:
    caller.milliseconds.clear()
    rows = renamed(setup.applications(shape)[:1_000])
    batch = {"applications": rows[: setup.BATCH]}
    answers = caller.json("/v1/decisions/batch", batch)["results"]
    # The riskiest needs reasons, unless the model approves everyone.
    riskiest = max(range(len(answers)), key=lambda row: answers[row]["pd"])
    assert answers[riskiest]["reasons"] or "holdout" in answers[riskiest], shape
    caller.repeat("decide", "/v1/decisions", rows[riskiest])
    caller.repeat("batch", "/v1/decisions/batch", batch)
    caller.repeat("read", f"/v1/decisions/{answers[riskiest]['decision_id']}")
    product = f"/v1/products/{shape.name}"
    caller.repeat("product", product)
    if shape.trained:
        question = setup.questions(shape)[0]
        caller.repeat("counterfactual", "/v1/log_counterfactual", question)
        applicants = [row["features"] for row in rows]
        stress = {"intervention": question["intervention"], "applicants": applicants}
        caller.repeat("stress", f"{product}/stress", stress)
    return [*caller.milliseconds.values(), None, None][:6]


def time_models(folder: Path, postgres: Postgres) -> None:
    bundles, rows = [shape.bundle(CACHE) for shape in SHAPES], []
    for shape, bundle in zip(SHAPES, bundles, strict=True):
        found = []
        for url in postgres.new_database(), None:
            with setup.counterlend(Settings(folder / uuid.uuid4().hex, url), bundle) as ours:
                setup.wait_for_idle(ours.server)
                found.append([ours.ready_seconds, *time_model(Caller(ours), shape)])
        pairs = zip(*found, strict=True)
        rows.append([shape, *(" / ".join(map(rounded, pair)) if pair[0] else "" for pair in pairs)])
    head = ["Model", "Ready, s", "A decline", "A batch of 100", "Read a decision"]
    print_table([*head, "Read the product", "A counterfactual", "Stress 1,000"], rows)


def time_log(caller: Caller, *, with_jobs: bool) -> dict[str, float]:
    rows = renamed(simulated_applications(1_000), uuid.uuid4().hex)
    answers = caller.json("/v1/decisions/batch", {"applications": rows})["results"]
    referred = [f"/v1/decisions/{a['decision_id']}" for a in answers if a["decision"] == "refer"]
    fresh, known = renamed(rows), rows[0]
    caller.time("`POST /v1/decisions`", (("/v1/decisions", row) for row in fresh))
    caller.repeat("The same, retried", "/v1/decisions", known)
    returning = [row | {"application_id": "A-@"} for row in rows]
    caller.time("The same, a returning applicant", (("/v1/decisions", row) for row in returning))
    caller.time(
        "The same, a revision", (("/v1/decisions", r | {"revision": 2}) for r in rows[-30:])
    )
    caller.repeat("`POST …/batch`, of 1,000", "/v1/decisions/batch", {"applications": fresh})
    review = {"decision": "decline", "reasons": ["Income"]}
    caller.time("`POST …/{id}/reviews`", ((f"{one}/reviews", review) for one in referred))
    caller.repeat("`GET /v1/decisions/{id}`", referred[0])
    caller.repeat("`GET …/{id}/final`", f"{referred[0]}/final")
    for name, query in {
        "`GET /v1/decisions`, 100": "",
        "The same, 1,000": "limit=1000",
        "The same, by applicant": f"applicant_id={known['applicant_id']}",
        "The same, referrals a year back": f"decision=refer&before={a_year_ago()}",
        "The same, of a version with none": "model_version=9",
    }.items():
        caller.repeat(name, f"/v1/decisions?{query}")
    caller.repeat("The same, for an underwriter", "/v1/decisions", None, Role.UNDERWRITER)
    for path in "/v1/referrals", "/v1/reviews", "/v1/holdout", "/v1/products":
        caller.repeat(f"`GET {path}`", path)
    caller.time("`POST /v1/outcomes`, 1,000", (("/v1/outcomes", one) for one in outcomes(rows)))
    for name, path in ("export", "/v1/audit/export"), ("erase", "/v1/audit/erase"):
        subjects = ({"applicant_id": row["applicant_id"]} for row in rows[100:105])
        caller.time(f"`POST /v1/audit/{name}`", ((path, subject) for subject in subjects))
    for tail in "releases", "identification", "reports/drift/latest":
        caller.repeat(f"`GET …/{tail}`", f"{_PRODUCT}/{tail}")
    for path in "/health", "/ready", "/metrics", "/openapi.json":
        caller.repeat(f"`GET {path}`", path)
    for kind in ("holdout", "cutoff", "drift", "fairness") if with_jobs else ():
        caller.time(f"`GET …/reports/{kind}`", [(f"{_PRODUCT}/reports/{kind}",)])
    if with_jobs:
        caller.time("`POST …/identification/checks`", [(f"{_PRODUCT}/identification/checks", {})])
    return caller.milliseconds


def a_year_ago() -> str:
    return f"{datetime.now(UTC) - timedelta(days=365):%Y-%m-%dT%H:%M:%SZ}"


def outcomes(rows: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    event = {"event": "funded", "occurred_on": datetime.now(UTC).date()}
    for revision in itertools.count(1):
        events = [
            event | {"application_id": row["application_id"], "revision": revision} for row in rows
        ]
        yield {"product": NAME, "outcomes": events}


def lender_bundle() -> Bundle:
    file = CACHE / f"{NAME}.json"
    if not file.exists():
        file.write_bytes(outcomes_data.fixed_model().open().to_bytes())
    return Bundle.from_bytes(file.read_bytes())


def time_logs(folder: Path, postgres: Postgres, log: Path | None) -> None:
    bundle, found = lender_bundle(), {}
    with contextlib.ExitStack() as stack:
        homes: dict[str, tuple[Settings, Postgres | None]] = {
            "PostgreSQL, empty": (Settings(folder / "a", postgres.new_database()), postgres),
            "SQLite, empty": (Settings(folder / "b"), None),
        }
        if log:
            long = stack.enter_context(outcomes_data.cluster(log))
            for name, settings in outcomes_data.both_databases(log, long, SIZE).items():
                homes[f"{name}, {SIZE:,}"] = settings, long
        for name, (settings, cluster) in sorted(homes.items(), key=lambda one: one[0][0]):
            with setup.counterlend(settings, bundle) as ours:
                setup.wait_for_idle(ours.server, cluster)
                times = time_log(Caller(ours), with_jobs=name.endswith("empty"))
                found[name] = {"Until ready": ours.ready_seconds * 1_000} | times
    routes = dict.fromkeys(route for times in found.values() for route in times)
    print_table(
        ["Route", *found],
        [[route, *(rounded(times.get(route)) for times in found.values())] for route in routes],
    )


def rounded(value: float | None) -> str:
    return "" if value is None else f"{value:,.{int(value < 10)}f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, help="a folder made by benchmarks.serving_log")
    parser.add_argument("--only", choices=["models", "logs"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        if options.only != "logs":
            time_models(Path(folder), postgres)
        if options.only != "models":
            time_logs(Path(folder), postgres, options.log and options.log.resolve())


if __name__ == "__main__":
    main()
