"""The real server, with two workers, under concurrent callers."""

import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from counterlend.clock import system_clock
from counterlend.database.decision_tables import decisions, holdout_draws
from counterlend.server.supervisor import FROZEN_AFTER_SECONDS
from counterlend.settings import Settings
from tests.support.bank import GOOD, Bank, application
from tests.support.processes import Server, run, scraped, wait_until
from tests.support.traffic import Traffic

PLANTED = "Zebulon-7731"


def test_fifty_copies_at_once_leave_one_row_and_one_answer(settings, bundle):
    with Bank(settings, bundle, system_clock) as bank:
        bank.set_policy(holdout={"epsilon": 1.0})
        copy = application()
        with (
            Server(settings) as server,
            server.client(bank.keys["admin"]) as client,
            ThreadPoolExecutor(50) as pool,
        ):
            answers = list(pool.map(lambda _: client.post("/v1/decisions", json=copy), range(50)))
            rivals = [application(applicant_id="C") for _ in range(50)]
            tickets = list(pool.map(lambda one: client.post("/v1/decisions", json=one), rivals))
        assert {(answer.status_code, answer.text) for answer in answers} == {(200, answers[0].text)}
        assert sum(answer.json()["holdout"]["probability"] for answer in tickets) == 1
        assert (len(bank.rows(decisions)), len(bank.rows(holdout_draws))) == (51, 2)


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
        victim.suspend()
        time.sleep(0.6)  # so that it dies with the supervisor's question unanswered
        victim.kill()
        wait_until(lambda: not victim.is_running(), FROZEN_AFTER_SECONDS / 2)
        wait_until(server.is_ready)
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
