"""The real server, with two workers, under concurrent callers."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from counterlend.clock import system_clock
from counterlend.database.decision_tables import decisions
from counterlend.settings import Settings
from tests.support.bank import GOOD, Bank, application
from tests.support.postgres import Postgres
from tests.support.processes import Server, run, scraped, wait_until
from tests.support.traffic import Traffic, audit

BUDGET = 1_000_000.0
PLANTED = "Zebulon-7731"


def test_the_holdout_holds_across_workers_and_a_kill_of_the_server(settings, bundle):
    with Bank(settings, bundle, system_clock) as bank, Server(settings) as server:
        bank.set_policy(holdout={"epsilon": 0.2, "monthly_budget": BUDGET})
        key, copy = bank.keys["admin"], application()
        with server.client(key) as client, ThreadPoolExecutor(50) as pool:
            answers = list(pool.map(lambda _: client.post("/v1/decisions", json=copy), range(50)))
        assert {(answer.status_code, answer.text) for answer in answers} == {(200, answers[0].text)}
        assert len(bank.rows(decisions)) == 1

        with Traffic([server], key) as traffic:
            traffic.wait_for(300)
            server.kill()
            server.start()
            traffic.wait_for(2_500)
        figures = audit(bank, traffic)

    assert traffic.failures.keys() == {"no answer"}
    assert 0.8 * BUDGET < figures["lent"] <= BUDGET
    # The draws' secret is new in each run, so allow 4.5 standard errors: 7 runs in a million.
    assert abs(figures["draws"] - figures["expected_draws"]) < 4.5 * figures["standard_error"]


@pytest.mark.usefixtures("needs_postgres")
def test_service_resumes_by_itself_after_postgresql_crashes(tmp_path, bundle):
    with Postgres() as postgres:
        settings = Settings(tmp_path / "home", postgres.new_database())
        with Bank(settings, bundle, system_clock) as bank, Server(settings) as server:
            with server.client() as client, Traffic([server], bank.keys["admin"]) as traffic:
                traffic.wait_for(300)
                postgres.stop()
                wait_until(lambda: traffic.failures[503] > 20)
                wait_until(lambda: client.get("/ready").status_code == 503)
                assert client.get("/health").is_success
                postgres.start()
                traffic.wait_for_more(300)
                wait_until(server.is_ready)
            audit(bank, traffic)
    assert traffic.failures.keys() == {503}


def test_metrics_logs_and_processes_stay_right_when_a_worker_dies(tmp_path, bundle):
    settings = Settings(tmp_path / "home")
    with (
        Bank(settings, bundle, system_clock) as bank,
        Server(settings) as server,
        server.client(bank.keys["admin"]) as client,
    ):

        def decided():
            return sum(map(float, scraped(client, r"decisions_total{.*}")))

        with Traffic([server], bank.keys["admin"], limit=300) as traffic:
            traffic.wait_for(300)
        wait_until(lambda: decided() == 300)
        assert scraped(client, r'http_request_seconds_count{route="/v1/decisions"}') == ["300.0"]
        for worker in server.workers():
            assert not re.search("xgboost|polars|pyarrow|sklearn", str(worker.memory_maps()))
        for features in GOOD | {"employment": PLANTED}, GOOD | {"income": PLANTED}:
            client.post("/v1/decisions", json=application(features, applicant_id=PLANTED))
        client.get(f"/v1/decisions/{PLANTED}?applicant_id={PLANTED}")

        victim = server.workers()[0]
        victim.kill()
        wait_until(lambda: not victim.is_running() and server.is_ready())
        bank.release(bundle, 2)
        with server.client(bank.keys["admin"]) as client:
            live = r'live_release{model_version="%d".*}'
            wait_until(lambda: scraped(client, live % 1) == ["0.0"])
            assert scraped(client, live % 2) == ["1.0"]
            assert decided() == 301
            assert PLANTED not in client.get("/metrics").text + server.log.read_text()

        taken = run(settings, "serve", "--port", server.url.rpartition(":")[2], check=False)
        assert (taken.returncode, "Cannot listen" in taken.stderr) == (1, True)
        children = psutil.Process(server.process.pid).children()
        server.process.send_signal(signal.SIGKILL)
        wait_until(lambda: not any(map(is_running, children)))


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
