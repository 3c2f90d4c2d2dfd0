"""Time the console's pages: `python -m benchmarks.console FOLDER [--size N]`.

FOLDER holds a long log from `benchmarks.serving_log --sqlite`. Each page is read from a server that
has just started, while its reports are still being computed, and again once they are stored.
"""

import argparse
import re
import statistics
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx2
import sqlalchemy as sa

from benchmarks import outcomes_data as data
from counterlend.database.actions import Actor
from counterlend.database.console_tables import stored_reports
from counterlend.database.decision_tables import decisions
from counterlend.database.migrate import open_database
from counterlend.keys.roles import Role
from counterlend.keys.store import create_key
from counterlend.monitoring.stored import REPORTS
from counterlend.settings import Settings
from tests.support.processes import Server, wait_until

_HOME = "/products/auto-loan"
_REPEATS = 5
_Page = tuple[str, Role, str]  # a row of the table, who asks, and a path


def _prepare(settings: Settings) -> tuple[dict[Role, str], list[_Page]]:
    database, now = open_database(settings), datetime.now(UTC)
    roles = Role.ADMIN, Role.UNDERWRITER
    keys = {role: create_key(database, Actor("benchmark", lambda: now), role) for role in roles}
    oldest = sa.select(decisions).filter_by(decision="refer").order_by(decisions.c.id).limit(1)
    with database.write() as connection:
        connection.execute(sa.delete(stored_reports))
        one = connection.execute(oldest).one()
    database.close()
    day = (now - timedelta(days=365)).date()
    searches = [
        *("", "?decision=approve", "?decision=refer", "?decision=decline", "?id=nobody"),
        *(f"?id={one.application_id}", f"?id={one.applicant_id}"),
        f"?first_day={day}&last_day={day}&decision=decline",
        f"?cursor={one.id}",
    ]
    paths = {
        "Overview": ["", "?days=364", "?csv=volume"],
        "The declines": ["/declines"],
        "Queue": ["/queue"],
        "Search": [f"/decisions{search}" for search in searches],
        "One decision": [f"/decisions/{one.id}"],
        "What-if": ["/what-if", f"/what-if?decision_id={one.id}"],
        "Drift": ["/drift"],
        "Fairness": ["/fairness", "/fairness?attribute=state"],
        "Identification": ["/identification"],
        "Releases": ["/releases"],
    }
    theirs = "Queue", "Search", "One decision"
    return keys, [
        (name, role, path)
        for name, own in paths.items()
        for role in roles
        for path in own
        if role is Role.ADMIN or name in theirs
    ]


def _seconds(client: httpx2.Client, path: str) -> float:
    started = time.perf_counter()
    page = client.get(_HOME + path).raise_for_status()
    seconds = time.perf_counter() - started
    if failure := re.search("The .* report failed.*", page.text):
        raise RuntimeError(failure[0])
    return seconds


def measure(settings: Settings) -> dict[str, tuple[float, float]]:
    """For each page, the slowest first visit, and the median of its slowest address after that."""
    keys, pages = _prepare(settings)
    first, later = defaultdict(list), defaultdict(list)
    with Server(settings) as server, server.client() as admin, server.client() as underwriter:
        clients = {Role.ADMIN: admin, Role.UNDERWRITER: underwriter}
        for role, client in clients.items():
            client.post("/sign-in", data={"key": keys[role]})
        for name, role, path in pages:
            if "csv=" not in path:
                first[name].append(_seconds(clients[role], path))

        def is_settled() -> bool:
            time.sleep(1)
            running = admin.get(f"{_HOME}/reports", params={"kinds": ",".join(REPORTS)})
            return running.status_code == 200 and "still counting" not in admin.get(_HOME).text

        wait_until(is_settled, seconds=1_800)
        for name, role, path in pages:
            times = [_seconds(clients[role], path) for _ in range(_REPEATS)]
            later[name].append(statistics.median(times))
    return {name: (max(first[name]), max(later[name])) for name in first}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("--size", type=int, default=1_000_000)
    options = parser.parse_args()
    with data.cluster(options.folder) as postgres:
        homes = data.both_databases(options.folder, postgres, options.size)
        found = {name: measure(settings) for name, settings in homes.items()}
    columns = [f"{name}, {when}" for name in found for when in ("first", "later")]
    print(f"| Page, in ms | {' | '.join(columns)} |\n|{' --- |' * (1 + len(columns))}")
    for page in found["SQLite"]:
        cells = (f"{1e3 * seconds:,.0f}" for times in found.values() for seconds in times[page])
        print(f"| {page} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
