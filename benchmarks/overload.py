"""Twice the load that the service can take: is every request settled in time, in flat memory?

Run `python -m benchmarks.overload` with nothing else running. It needs wrk and PostgreSQL.
Requests are sent on a schedule, however many are outstanding, and timed from when they were due.
They are batches, so that the sender can outpace the service on the same machine.
"""

import asyncio
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks import serving_setup as setup
from benchmarks.serving_load import Target
from benchmarks.serving_shapes import CACHE, USUAL
from counterlend.settings import Settings
from tests.support.postgres import Postgres
from tests.support.processes import Server

SECONDS = 30


async def send(target: Target, body: bytes, due: float) -> tuple[int, int, float]:
    """The status, the number of rows decided, and the seconds since it was due."""
    reader, writer = await asyncio.open_connection(*target.server.url[7:].split(":"))
    writer.write(target.request(body, connection="close"))
    reply = await reader.read()
    writer.close()
    return int(reply[9:12]), reply.count(b'"decision_id"'), time.monotonic() - due


async def overload(target: Target, server: Server, rate: float) -> None:
    template, workers = target.bodies.read_bytes().splitlines()[0], server.workers()
    started, calls, memory = time.monotonic(), [], []
    for number in range(int(rate * SECONDS)):
        due = started + number / rate
        await asyncio.sleep(due - time.monotonic())
        calls.append(asyncio.create_task(send(target, template.replace(b"@", b"%d" % number), due)))
        if number % int(rate * 5) == int(rate * 5) - 1:
            memory.append(round(max(worker.memory_info().rss for worker in workers) / 1e6))
    statuses, decided, seconds = zip(*await asyncio.gather(*calls), strict=True)
    print(f"Offered {rate * setup.BATCH:,.0f} a second, decided {sum(decided) / SECONDS:,.0f}")
    print("Statuses:", dict(Counter(statuses)))
    print("Seconds to an answer, median and slowest:", np.quantile(seconds, [0.5, 1]).round(2))
    print("Largest worker's MB, every 5 s:", memory)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres() as postgres,
        setup.counterlend(
            Settings(Path(folder, "home"), postgres.new_database()), USUAL.bundle(CACHE)
        ) as ours,
    ):
        setup.wait_for_idle(ours.server)
        target = ours.targets()["batches"]
        target.load(seconds=2)
        result = target.load(seconds=5)
        capacity = result["requests"] / result["seconds"]
        print(f"It can decide {capacity * setup.BATCH:,.0f} a second")
        asyncio.run(overload(target, ours.server, 2 * capacity))


if __name__ == "__main__":
    main()
