"""Ask for a job, and wait for its result. This is all that a worker does."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

import orjson
import sqlalchemy as sa

from counterlend import errors
from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.database.ids import new_ids
from counterlend.database.job_tables import jobs
from counterlend.database.locks import take_turn
from counterlend.database.threads import in_thread
from counterlend.keys.roles import Caller
from counterlend_models.errors import ModelError

MAX_UNFINISHED = 32
# A rollback may be urgent, so this kind has a runner and room of its own.
RELEASE = "release"
REFRESH = "refresh"  # computes a stored report
_POLL_SECONDS = 0.2

# The errors that keep their meaning on the way from a job to its caller. The first match wins.
NAMED_ERRORS: dict[str, type[Exception]] = {
    "invalid input": errors.InvalidInputError,
    "not found": errors.NotFoundError,
    "conflict": errors.ConflictError,
    "release refused": errors.ReleaseRefusedError,
    "unavailable": errors.UnavailableError,
    "model": ModelError,
    "failed": errors.CounterlendError,
}


def submit(
    database: Database, clock: Clock, kind: str, product: str, arguments: Mapping[str, Any]
) -> str:
    with database.write() as connection:
        return enqueue(connection, clock, kind, product, arguments)


def enqueue(
    connection: sa.Connection, clock: Clock, kind: str, product: str, arguments: Mapping[str, Any]
) -> str:
    """Return the job's id.

    The same job is shared while it waits. Once started it is not, as it may have read the database
    before something that this caller has just written.
    """
    text = orjson.dumps(arguments, option=orjson.OPT_SORT_KEYS).decode()
    asked = {"kind": kind, "product": product, "arguments": text}
    take_turn(connection, "jobs")
    unfinished = jobs.c.finished_at.is_(None)
    twin = sa.select(jobs.c.id).filter_by(**asked, claimed_until=None).where(unfinished)
    if waiting := connection.scalar(twin):
        return str(waiting)
    count = connection.execute(sa.select(sa.func.count()).where(unfinished)).scalar_one()
    if count >= MAX_UNFINISHED * (2 if kind == RELEASE else 1):
        raise errors.OverloadedError
    now = clock()
    [job_id] = new_ids(now, 1)
    connection.execute(sa.insert(jobs).values(id=job_id, recorded_at=now, attempt=0, **asked))
    return job_id


def result_of(database: Database, caller: Caller, job_id: str) -> str | None:
    """The result as JSON, or None while there is none. A failed job's error is raised."""
    query = sa.select(jobs.c.product, jobs.c.result, jobs.c.error, jobs.c.message)
    with database.read() as connection:
        job = connection.execute(query.where(jobs.c.id == job_id)).first()
    if job is None or not caller.may_use(job.product):
        raise errors.NotFoundError("There is no such job, or its result has expired. Ask again.")
    if job.error is not None:
        raise NAMED_ERRORS[job.error](job.message)
    result: str | None = job.result
    return result


async def wait_for(database: Database, caller: Caller, job_id: str, seconds: float) -> str | None:
    deadline = time.monotonic() + seconds
    while (result := await in_thread(result_of, database, caller, job_id)) is None:
        if time.monotonic() >= deadline:
            break
        await asyncio.sleep(_POLL_SECONDS)
    return result
