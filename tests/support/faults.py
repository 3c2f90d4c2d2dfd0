"""Break a real deployment in every way we know while callers keep a ledger, then audit it."""

import contextlib
import dataclasses
import json
import socket
import subprocess
from collections import Counter

from counterlend.audit.replay import replay
from counterlend.clock import system_clock
from counterlend.database.control_tables import releases
from counterlend.database.decision_tables import decisions
from counterlend.releases.changes import history, roll_back
from counterlend.settings import Settings
from tests.support.bank import NAME, Bank, application, recalibrated
from tests.support.postgres import Postgres
from tests.support.processes import Server, wait_until
from tests.support.relay import Relay
from tests.support.traffic import Traffic, audit

BUDGET_PER_DECISION = 250.0  # about two thirds of what the draws would spend
# What ends the reply to the insert of decisions: its command tag, sent once it has committed.
_COMMITTED = b"SELECT "


class Faults:
    """Each public method is one fault, and returns once it has been repaired."""

    def __init__(self, bank, server, traffic, postgres, relay):
        self._bank, self._server, self._traffic = bank, server, traffic
        self._postgres, self._relay = postgres, relay

    def promote(self):
        version = 1 + max(row["model_version"] for row in history(self._bank.database, NAME))
        self._bank.release(recalibrated(self._bank.bundle, 0.03 * version), version)
        self._bank.set_policy(
            policy={"approve_below": 0.12 + version / 1000}, holdout=self._live_holdout()
        )
        self._wait_for_model(version)

    def kill_a_worker(self):
        victim = self._server.workers()[0]
        victim.kill()
        wait_until(lambda: not victim.is_running() and self._server.is_ready())

    def crash_postgresql(self):
        with self._refusals():
            self._postgres.stop()
        with self._server.client() as client:
            wait_until(lambda: client.get("/ready").status_code == 503)
            assert client.get("/health").is_success
        self._postgres.start()

    def lose_the_reply_to_a_commit(self):
        failures = self._traffic.failures
        before = failures[503]
        while failures[503] == before:
            lost = self._relay.lost
            self._relay.lose_next_reply_with(_COMMITTED)
            wait_until(lambda lost=lost: self._relay.lost > lost)

    def freeze_the_network(self):
        with self._refusals():
            self._relay.hung = True
        self._relay.hung = False

    def hang_up(self):
        port = int(self._server.url.rpartition(":")[2])
        for sent in [1.0, 0.5] * 10:
            body = json.dumps(application()).encode()
            head = (
                f"POST /v1/decisions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
                f"Authorization: Bearer {self._bank.keys['admin']}\r\n"
                "Content-Type: application/json\r\n\r\n"
            )
            with socket.create_connection(("127.0.0.1", port)) as caller:
                caller.sendall(head.encode() + body[: int(sent * len(body))])

    def fill_the_disk(self):
        """By a limit on file size, on whichever processes write the database's files."""
        writers = self._postgres.processes() if self._postgres else self._server.workers()
        owner = self._postgres and self._postgres.user
        with self._refusals():
            _limit_file_size(writers, 1, owner)
        _limit_file_size(writers, "unlimited", owner)
        if self._postgres:
            # It stops when it cannot write its log, as it would on a full disk.
            self._postgres.restart()

    def roll_back(self):
        self._wait_for_model(roll_back(self._bank.database, self._bank.actor, NAME).model_version)

    def kill_the_server(self):
        self._server.kill()
        self._server.start()

    @contextlib.contextmanager
    def _refusals(self):
        before = self._traffic.failures[503]
        yield
        wait_until(lambda: self._traffic.failures[503] > before + 3)

    def _wait_for_model(self, version):
        answers = self._traffic.acknowledged
        wait_until(lambda: [*answers.values()][-1]["model_version"] == version)

    def _live_holdout(self):
        return json.loads(self._bank.rows(releases)[-1].definition)["holdout"]


def _limit_file_size(processes, size, owner):
    # Some have ended by now, so a failure is no fault.
    for process in processes:
        command = ["prlimit", f"--pid={process.pid}", f"--fsize={size}:"]
        subprocess.run(command, user=owner, stderr=subprocess.DEVNULL)


ON_SQLITE = "promote", "kill_a_worker", "hang_up", "fill_the_disk", "roll_back", "kill_the_server"
ON_POSTGRESQL = *ON_SQLITE, "crash_postgresql", "lose_the_reply_to_a_commit", "freeze_the_network"


def run_faults(folder, bundle, *, on_postgres, count, rounds=1):
    """At least `count` decisions, with MLflow hung throughout. Returns the audit's figures."""
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        silent = enter(socket.create_server(("127.0.0.1", 0)))
        direct = Settings(folder / "home", None, f"http://127.0.0.1:{silent.getsockname()[1]}")
        served, postgres, relay = direct, None, None
        if on_postgres:
            postgres = enter(Postgres())
            relay, url = enter(Relay(postgres.port)), postgres.new_database()
            direct = dataclasses.replace(direct, database_url=url)
            relayed = url.replace(f":{postgres.port}/", f":{relay.port}/")
            served = dataclasses.replace(direct, database_url=relayed)
        bank, budget = enter(Bank(direct, bundle, system_clock)), BUDGET_PER_DECISION * count
        bank.set_policy(holdout={"monthly_budget": budget})
        server = enter(Server(served))
        plan = (ON_POSTGRESQL if on_postgres else ON_SQLITE) * rounds
        with Traffic(
            [server], bank.keys["origination"], per_second=count / len(plan) / 3
        ) as traffic:
            faults = Faults(bank, server, traffic, postgres, relay)
            for number, name in enumerate(plan, 1):
                traffic.wait_for_more(20)
                getattr(faults, name)()
                traffic.wait_for_more(20)
                traffic.wait_for(count * number // len(plan))
        figures = audit(bank, traffic)
        assert traffic.failures.keys() <= {503, "no answer"}
        assert figures["lent"] <= budget
        released = {row.id: (row.model_version, row.policy_version) for row in bank.rows(releases)}
        rows = bank.rows(decisions)
        assert all(
            released[row.release_id] == (row.model_version, row.policy_version) for row in rows
        )
        replayed = replay(bank.database, NAME)
        assert (replayed.replayed, replayed.mismatches) == (len(rows), {})
        return figures | {
            "budget": budget,
            "faults": Counter(plan),
            "releases_served": len({row.release_id for row in rows}),
            "slowest_refusal_seconds": round(traffic.slowest, 2),
        }
