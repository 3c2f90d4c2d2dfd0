"""Time decisions during imports and reports, on the logs that `outcomes_data` prepared.

    python -m benchmarks.outcomes_speed FOLDER 100000 1000000

The import changes the logs, so prepare them afresh for each run. Decisions are timed during the
import at the smaller size, and during the reports at the larger.
"""

import http.client
import json
import statistics
import sys
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psycopg

from benchmarks.outcomes_data import both_databases, cluster
from counterlend.settings import Settings
from tests.support.bank import NAME, RISKY
from tests.support.processes import Server, run

_MAX_DECISIONS = 200_000


def plain_copy(url: str, file: Path) -> str:
    """The same file, into a table with no index and no check."""
    with psycopg.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute("CREATE TABLE plain (a text, b text, c date, d integer, e float8)")
        started = time.perf_counter()
        with cursor.copy("COPY plain FROM STDIN (FORMAT CSV, HEADER)") as copy:
            copy.write(file.read_bytes())
        connection.commit()
        seconds = time.perf_counter() - started
        cursor.execute("DROP TABLE plain")
    return f"{seconds:.2f} s"


def latency_during(server: Server, key: str, work: Callable[[], object]) -> str:
    """New applications, back to back on one connection, for as long as `work` takes."""
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=10)
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    waits: list[float] = []
    with ThreadPoolExecutor(1) as thread:
        working, began = thread.submit(work), time.perf_counter()
        while not working.done() and len(waits) < _MAX_DECISIONS:
            ids = dict.fromkeys(["application_id", "applicant_id"], uuid.uuid4().hex)
            body = json.dumps({"product": NAME, "features": RISKY, **ids}).encode()
            started = time.perf_counter()
            connection.request("POST", "/v1/decisions", body, headers)
            response = connection.getresponse()
            assert response.read()
            assert response.status == 200
            waits.append(1000 * (time.perf_counter() - started))
        working.result()
    connection.close()
    percentiles = statistics.quantiles(waits, n=100)
    return (
        f"median {percentiles[49]:.2f} ms, 99% {percentiles[98]:.1f} ms, "
        f"worst {max(waits):.0f} ms, over {time.perf_counter() - began:.1f} s"
    )


def fetch_report(server: Server, key: str, kind: str) -> None:
    with server.client(key) as client:
        response = client.get(f"/v1/products/{NAME}/reports/{kind}")
        while response.status_code == 202:
            response = client.get(response.headers["location"])
        assert response.json()["applications"]


def measure(settings: Settings, file: Path, *, smallest: bool) -> None:
    def show(what: str, figures: str) -> None:
        print(f"  {what:32}{figures}", flush=True)

    key = run(settings, "keys", "create", "--role", "admin").stdout.strip()
    load = partial(run, settings, "outcomes", "import", NAME, file)
    if settings.database_url:
        show("plain COPY", plain_copy(settings.database_url, file))
    if not smallest:
        load()
    with Server(settings, workers=1) as server:
        during = partial(latency_during, server, key)
        time.sleep(2)  # the background process is still importing MLflow
        if smallest:
            show("decisions during the import", during(load))
            return
        show("decisions alone", during(partial(time.sleep, 2)))
        for kind in ("holdout", "cutoff"):
            show(f"decisions during GET {kind}", during(partial(fetch_report, server, key, kind)))


def main(folder: Path, sizes: list[int]) -> None:
    with cluster(folder) as postgres:
        for size in sizes:
            for name, settings in both_databases(folder, postgres, size).items():
                print(f"{name}, {size:,} decisions", flush=True)
                measure(settings, folder / f"outcomes-{size}.csv", smallest=size < max(sizes))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), [int(size) for size in sys.argv[2:]])
