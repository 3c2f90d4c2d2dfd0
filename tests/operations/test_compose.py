"""docker-compose.yml as plain processes: PostgreSQL, MLflow, the service and Prometheus."""

import contextlib
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psycopg
import pytest
import yaml

from counterlend.clock import system_clock
from counterlend.monitoring.refresh import refresh_job
from counterlend.monitoring.stored import MONITORS
from counterlend.registry.client import CHAMPION, Registry
from counterlend.registry.versions import restore_versions
from counterlend.server.supervisor import FROZEN_AFTER_SECONDS, SHUTDOWN_SECONDS
from counterlend.settings import Settings
from tests.support.bank import NAME, Bank, application, simulated_applications
from tests.support.compose import POSTGRES_SETTINGS, ROOT, SERVICES, Compose
from tests.support.monitoring import dashboard, every_query, expect, without_data
from tests.support.postgres import Postgres
from tests.support.processes import wait_until
from tests.support.programs import need_program
from tests.support.traffic import audit


def test_ports_are_on_loopback_and_images_are_pinned_and_no_secret_has_a_default():
    for service in SERVICES.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert "build" in service or re.search(r":v?\d+\.\d+", service["image"])
        for name, value in service.get("environment", {}).items():
            if re.search("PASSWORD|SECRET", name) or "@" in value:
                assert re.search(r"(^|:)\$\{\w+:\?", value), name
    grace = int(SERVICES["counterlend"]["stop_grace_period"].removesuffix("s"))
    assert grace > FROZEN_AFTER_SECONDS + SHUTDOWN_SECONDS


def test_every_mounted_file_exists_and_the_dashboard_uses_the_provisioned_source():
    mounts = [str(mount) for service in SERVICES.values() for mount in service.get("volumes", [])]
    assert all((ROOT / one.partition(":")[0]).exists() for one in mounts if one.startswith("./"))
    file = ROOT / "deploy/grafana/provisioning/datasources/prometheus.yml"
    (source,) = yaml.safe_load(file.read_text())["datasources"]
    panels = [panel for panel in dashboard()["panels"] if panel["type"] != "row"]
    assert {panel["datasource"]["uid"] for panel in panels} == {source["uid"]}


# One test, so that no two test processes each start the stack.
@pytest.mark.usefixtures("needs_postgres")
def test_the_stack_serves_and_every_query_has_data(tmp_path, bundle):
    need_program("prometheus", "prometheus")
    with contextlib.ExitStack() as running:
        postgres = running.enter_context(Postgres(*POSTGRES_SETTINGS))
        compose = Compose(tmp_path, postgres)
        compose.create_databases()
        key = compose.make_metrics_key()
        given = compose.environment("counterlend")
        url, registry_uri = given["COUNTERLEND_DATABASE_URL"], given["MLFLOW_TRACKING_URI"]
        settings = Settings(tmp_path / "home", url, registry_uri)
        bank = running.enter_context(Bank(settings, bundle, system_clock))
        bank.set_policy(holdout={"epsilon": 0.5, "monthly_budget": 1e8})
        daemons = [compose.prometheus(), compose.mlflow(), compose.counterlend()]
        with ThreadPoolExecutor(3) as threads:
            prometheus, mlflow, server = threads.map(running.enter_context, daemons)

        check_secrets(compose, url, key)
        check_registry(bank, mlflow, compose.services["mlflow"]["command"])
        with prometheus.client() as asking:
            check_queries(bank, server, asking)
            postgres.stop()
            expect(asking, "counterlend_database_up", [0])
            expect(asking, "sum(counterlend_decisions_total)", [600])


def check_secrets(compose, url, key):
    env_file = compose.folder / ".env"
    before = env_file.read_text()
    assert len(set(compose.variables.values())) == len(compose.variables)
    assert not env_file.stat().st_mode & 0o077
    again = [compose.folder / "deploy/make-env.sh", compose.folder]
    assert subprocess.run(again, capture_output=True).returncode == 2
    assert (env_file.read_text(), compose.make_metrics_key()) == (before, key)
    with pytest.raises(psycopg.OperationalError, match="permission denied"):
        psycopg.connect(url, dbname="mlflow")


def check_registry(bank, mlflow, command):
    registry = Registry(bank.settings)
    restore_versions(bank.database, registry, NAME)
    assert registry.download(NAME, 1).open().product == bank.bundle.product
    wait_until(lambda: registry.aliased(NAME, CHAMPION) == 1)
    # Here the name was swapped for an address, so it is checked as written.
    name = SERVICES["counterlend"]["environment"]["MLFLOW_TRACKING_URI"].removeprefix("http://")
    assert any(part.startswith(f"--allowed-hosts={name},") for part in command)
    with mlflow.client() as client:
        route = "/api/2.0/mlflow/registered-models/search"
        assert client.get(route, headers={"Host": "other.example"}).status_code == 403


def check_queries(bank, server, asking):
    # Present before any decision, or Prometheus would miss the first ones.
    expect(asking, "counterlend_holdout_draws_total", [0])
    with server.client(bank.keys["admin"]) as client:
        for sent in (300, 600):
            batch = {"applications": [application() for _ in range(299)]}
            assert client.post("/v1/decisions/batch", json=batch).is_success
            assert client.post("/v1/decisions", json=application()).is_success
            assert client.post("/v1/decisions", json={}).status_code == 422
            expect(asking, "sum(counterlend_decisions_total)", [sent])

    figures, queries = audit(bank, SimpleNamespace(acknowledged={}, failures={})), every_query()
    expect(asking, "counterlend_holdout_draws_total", [figures["draws"]])
    expect(asking, "counterlend_holdout_expected_draws_total", [300])
    expect(asking, "counterlend_holdout_tickets_total", [600])
    expect(asking, queries["Budget this month A"], [figures["lent"]])
    expect(asking, "ALERTS{alertstate='firing'}", [])

    crowd = enumerate(simulated_applications(300))
    bank.decide_all([one | {"groups": {"half": str(n % 2)}} for n, one in crowd])
    for kind in MONITORS:
        refresh_job(bank.database, bank.clock, NAME, {"report": kind})
    try:
        wait_until(lambda: not without_data(asking), 30)
    except AssertionError:
        pytest.fail(f"No data for {without_data(asking)}")
