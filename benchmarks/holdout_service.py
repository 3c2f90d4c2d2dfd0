"""The live holdout under load: 20,000 applicants, a budget that runs out, and a server killed.

Run `python -m benchmarks.holdout_service`. It needs PostgreSQL.
"""

import contextlib
import json
import tempfile
import time
from pathlib import Path

from counterlend.clock import system_clock
from counterlend.settings import Settings
from counterlend_models.bundle import Bundle
from tests.support.bank import Bank, train_simulated
from tests.support.postgres import Postgres
from tests.support.processes import Server, wait_until
from tests.support.traffic import Traffic, audit

APPLICANTS = 20_000
BUDGET = 4_000_000.0


def run(name: str, settings: Settings, bundle: Bundle, replicas: int) -> None:
    with Bank(settings, bundle, system_clock) as bank, contextlib.ExitStack() as stack:
        bank.set_policy(holdout={"epsilon": 0.05, "monthly_budget": BUDGET})
        servers = [stack.enter_context(Server(settings)) for _ in range(replicas)]
        with Traffic(servers, bank.keys["origination"], callers=32, limit=APPLICANTS) as traffic:
            if replicas > 1:
                traffic.wait_for(APPLICANTS // 3)
                servers[0].kill()
            traffic.wait_for(APPLICANTS, seconds=300)
        figures = audit(bank, traffic)
        assert figures["lent"] <= BUDGET
        print(name, json.dumps(figures | {"seconds_to_promote": promote(bank, servers[-1])}))


def promote(bank: Bank, server: Server) -> float:
    """How long the last worker takes to follow a release."""
    bank.release(bank.bundle, 2)
    started = time.monotonic()
    with server.client() as client:
        old = 'model_version="1",policy_version="2",product="auto-loan"} 0.0'
        wait_until(lambda: old in client.get("/metrics").text)
    return round(time.monotonic() - started, 1)


def main() -> None:
    bundle = train_simulated()
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        home = Path(folder, "home")
        run("SQLite, 2 workers", Settings(home), bundle, 1)
        run("PostgreSQL, 2 workers", Settings(home, postgres.new_database()), bundle, 1)
        run("PostgreSQL, 2 servers, one killed", Settings(home, postgres.new_database()), bundle, 2)


if __name__ == "__main__":
    main()
