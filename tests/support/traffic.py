"""Callers who retry as the docs tell them to, and keep their own ledger of what they were told."""

import http.client
import itertools
import json
import math
import threading
import time
from collections import Counter

from counterlend.database.decision_tables import decisions, holdout_draws
from tests.support.bank import application, simulated_applications
from tests.support.processes import wait_until


class Traffic:
    """Sends new applications to these servers, until `limit` or the end of the `with` block."""

    def __init__(self, servers, key, *, callers=16, limit=1_000_000, per_second=math.inf):
        self.acknowledged, self.failures, self.slowest = {}, Counter(), 0.0
        self._pause = callers / per_second
        self._addresses = [server.url.removeprefix("http://") for server in servers]
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        features = itertools.cycle(row["features"] for row in simulated_applications(2_000))
        self._requests = map(application, itertools.islice(features, limit))
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._threads = [threading.Thread(target=self._call, args=[n]) for n in range(callers)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def wait_for(self, count, seconds=120):
        wait_until(lambda: len(self.acknowledged) >= count, seconds)

    def wait_for_more(self, count=100):
        self.wait_for(len(self.acknowledged) + count)

    def _call(self, turn):
        connection, request = None, None
        while not self._stopping.is_set():
            with self._lock:
                request = request or next(self._requests, None)
            if request is None:
                break
            address = self._addresses[turn % len(self._addresses)]
            connection = connection or http.client.HTTPConnection(address, timeout=60)
            status, body = self._send(connection, request)
            if status == 200:
                self.acknowledged[request["application_id"]], request = json.loads(body), None
                time.sleep(self._pause)
                continue
            with self._lock:
                self.failures[status] += 1
            connection.close()
            connection, turn = None, turn + 1
            time.sleep(0.1)
        if connection:
            connection.close()

    def _send(self, connection, request):
        started = time.monotonic()
        try:
            connection.request("POST", "/v1/decisions", json.dumps(request), self._headers)
            response = connection.getresponse()
            body = response.read()
        except OSError, http.client.HTTPException:
            return "no answer", b""
        if response.status == 503:
            self.slowest = max(self.slowest, time.monotonic() - started)
        return response.status, body


def audit(bank, traffic):
    """Check the database against the callers' ledger, and return the holdout's figures."""
    rows, draws = bank.rows(decisions), bank.rows(holdout_draws)
    stored = {row.application_id: row for row in rows}
    assert len(stored) == len(rows), "an application was stored twice"
    for name, answer in traffic.acknowledged.items():
        row = stored[name]
        assert (row.id, row.decision, row.pd, row.model_version, row.policy_version) == tuple(
            answer[key]
            for key in ("decision_id", "decision", "pd", "model_version", "policy_version")
        )
    assert {draw.decision_id for draw in draws} == {row.id for row in rows if row.drawn}
    frauds = [row for row in rows if json.loads(row.features)["fraud_flag"]]
    assert all((row.decision, row.probability) == ("decline", 0) for row in frauds)
    lent = sum(row.amount for row in rows if row.decision != row.policy_decision)
    assert round(100 * lent) == sum(draw.charged_cents or 0 for draw in draws)
    return {
        "acknowledged": len(traffic.acknowledged),
        "stored": len(rows),
        "failures": dict(traffic.failures),
        "hard_declines": len(frauds),
        "lent": lent,
        "draws": len(draws),
        "expected_draws": sum(row.probability for row in rows),
        "standard_error": math.sqrt(sum(row.probability * (1 - row.probability) for row in rows)),
        "no_chance": sum(not row.probability for row in rows),
    }
