"""Two replicas on one PostgreSQL: started together, and stopped under load."""

import contextlib
import dataclasses
import http.client
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from counterlend.clock import system_clock
from counterlend.database.decision_tables import budget_leases, decisions
from counterlend.settings import Settings
from tests.support.bank import Bank, application
from tests.support.pgbouncer import pgbouncer
from tests.support.processes import Server, wait_until
from tests.support.traffic import Traffic, audit

BUDGET = 500_000.0


class Witnesses(Traffic):
    """Callers who look in the database before they retry, which would hide a lost reply."""

    def __init__(self, servers, bank, callers=4, limit=100_000):
        super().__init__(servers, bank.keys["admin"], callers=callers, limit=limit)
        self._database, self.stored_but_unanswered, self.refusals = bank.database, [], []

    def _send(self, connection, request):
        status, body = super()._send(connection, request)
        if status != 200:
            self.refusals.append((status, body))
            same = decisions.c.application_id == request["application_id"]
            with self._database.read() as reading:
                self.stored_but_unanswered += reading.scalars(sa.select(decisions.c.id).where(same))
        return status, body


@contextlib.contextmanager
def started_together(*all_settings):
    servers = [Server(settings, workers=1) for settings in all_settings]
    with contextlib.ExitStack() as running:
        with ThreadPoolExecutor(len(servers)) as threads:
            list(threads.map(running.enter_context, servers))
        yield servers


def limit_holdout(bank, servers):
    released = bank.set_policy(holdout={"epsilon": 0.5, "monthly_budget": BUDGET})
    for server in servers:
        with server.client(bank.keys["admin"]) as client:
            trial = application(dry_run=True)
            wait_until(
                lambda trial=trial: (
                    client.post("/v1/decisions", json=trial).json().get("policy_version")
                    == released.policy_version
                )
            )


def check_they_act_as_one(bank, servers):
    copy = application()
    with (
        servers[0].client(bank.keys["admin"]) as one,
        servers[1].client(bank.keys["admin"]) as other,
        ThreadPoolExecutor(10) as threads,
    ):
        answers = [*threads.map(lambda c: c.post("/v1/decisions", json=copy), [one, other] * 5)]
    assert {(answer.status_code, answer.text) for answer in answers} == {(200, answers[0].text)}


def refuses_connections(server):
    try:
        socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))).close()
    except ConnectionError:
        return True


def test_replicas_start_together_and_one_stops_with_no_request_lost(postgres, tmp_path, bundle):
    settings = Settings(tmp_path / "home", postgres.new_database())
    with (
        started_together(settings, settings) as servers,
        Bank(settings, bundle, system_clock) as bank,
    ):
        limit_holdout(bank, servers)
        check_they_act_as_one(bank, servers)
        leaving, body = servers[0], json.dumps(application()).encode()
        slow = http.client.HTTPConnection(leaving.url.removeprefix("http://"))
        with (
            contextlib.closing(slow),
            leaving.client() as balancer,
            Witnesses(servers, bank) as traffic,
        ):
            headers = {"Content-Type": "application/json", "Content-Length": len(body)}
            slow.request("POST", "/v1/decisions", body[:9], bank.as_role("admin") | headers)
            traffic.wait_for(300)
            leaving.process.terminate()
            wait_until(lambda: balancer.get("/health").headers.get("connection") == "close")
            assert balancer.get("/ready").status_code == 503
            # A balancer that has not noticed yet is still served.
            late = balancer.post("/v1/decisions", json=application(), headers=bank.as_role("admin"))
            assert late.status_code == 200
            wait_until(lambda: refuses_connections(leaving))
            slow.send(body[9:])
            assert slow.getresponse().status == 200
            assert leaving.process.wait(60) == 0
            traffic.wait_for_more()
        figures = audit(bank, traffic)
        # Besides the traffic: the copies, the late request and the slow one.
        assert figures["stored"] == figures["acknowledged"] + 3
        # Each of its two callers meets the closed port once, and goes to the other replica.
        assert traffic.failures == {"no answer": 2}
        assert traffic.stored_but_unanswered == []
        assert 0 < figures["lent"] <= BUDGET
        assert len(bank.rows(budget_leases)) == 2
    assert "pooler" not in leaving.log.read_text()
    assert '"level": "error"' not in leaving.log.read_text()


@pytest.fixture
def pooled(postgres, tmp_path):
    with pgbouncer(postgres) as url:
        yield Settings(tmp_path / "home", url)


def test_replicas_share_a_pgbouncer_whether_or_not_they_were_told(pooled, bundle):
    told = dataclasses.replace(pooled, prepared_statements=False)
    with started_together(told, pooled) as servers, Bank(told, bundle, system_clock) as bank:
        limit_holdout(bank, servers)
        check_they_act_as_one(bank, servers)
        with Witnesses(servers, bank, callers=8, limit=800) as traffic:
            wait_until(lambda: traffic.failures or len(traffic.acknowledged) == 800)
        assert not traffic.refusals, traffic.refusals[0][1].decode()
        assert 0.8 * BUDGET < audit(bank, traffic)["lent"] <= BUDGET
    # A setting made outside a transaction would be left on whichever session it reached.
    with bank.database.read() as one, bank.database.read() as two, bank.database.read() as three:
        assert {each.exec_driver_sql("SHOW jit").scalar() for each in (one, two, three)} == {"on"}
    bank.database.close()
    named = ["COUNTERLEND_PREPARED_STATEMENTS" in server.log.read_text() for server in servers]
    assert named == [False, True]
