"""Take a job, keep it and finish it.

A claim lapses unless it is renewed, so a killed runner's job goes to another. A job may therefore
run more than once, and must be safe to repeat; only one result is ever stored.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import orjson
import sqlalchemy as sa

from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.database.job_tables import jobs
from counterlend.database.locks import take_turn
from counterlend.errors import UnavailableError
from counterlend.jobs.queue import NAMED_ERRORS, REFRESH, RELEASE

CLAIM_LASTS = timedelta(seconds=15)
MAX_ATTEMPTS = 3
MAX_FINISHED = 200
KEPT_FOR = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class Job:
    id: str
    attempt: int
    kind: str
    product: str
    arguments: dict[str, Any]


def as_json(result: Any) -> str:
    """Takes dictionaries, dataclasses, dates and NumPy values."""
    return orjson.dumps(result, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def describe_failure(error: Exception) -> tuple[str | None, str]:
    """Its name and message. One that nobody expected has neither, as it may quote an applicant."""
    name = next((name for name, kind in NAMED_ERRORS.items() if isinstance(error, kind)), None)
    return name, str(error) if name else "The job failed. See the service's log."


class Claims:
    def __init__(self, database: Database, clock: Clock, *, releases: bool = False) -> None:
        self._database, self._clock = database, clock
        self._ours = jobs.c.kind == RELEASE if releases else jobs.c.kind != RELEASE

    def take(self) -> Job | None:
        """Claim the oldest job that nobody holds."""
        while job := self._take_oldest():
            if job.attempt <= MAX_ATTEMPTS:
                return job
            cause = f"The job was cut short {MAX_ATTEMPTS} times. It may need more memory."
            self.fail(job, UnavailableError(cause))
        return None

    def renew(self, job: Job) -> bool:
        """False once the job is finished, or another runner has it."""
        return self._change(job, claimed_until=self._clock() + CLAIM_LASTS)

    def hand_back(self, job: Job) -> None:
        """Let any runner take it at once. Does nothing to a job that is finished."""
        self._change(job, claimed_until=None)

    def finish(self, job: Job, result: Any) -> None:
        self._change(job, finished_at=self._clock(), result=as_json(result))

    def fail(self, job: Job, error: Exception) -> bool:
        """False for an error that nobody expected."""
        name, message = describe_failure(error)
        self._change(job, finished_at=self._clock(), error=name or "failed", message=message)
        return name is not None

    def _take_oldest(self) -> Job | None:
        now, row = self._clock(), jobs.c
        free = row.claimed_until.is_(None) | (row.claimed_until <= now)
        waiting = sa.select(row.id).where(row.finished_at.is_(None), free, self._ours)
        # Nobody waits at the other end of a refresh.
        oldest = waiting.order_by(row.kind == REFRESH, row.id).limit(1)
        # An idle runner only reads, which on SQLite holds up no decision.
        with self._database.read() as connection:
            if connection.scalar(oldest) is None:
                return None
        finished = sa.select(row.id).where(row.finished_at.is_not(None))
        surplus = finished.order_by(row.finished_at.desc(), row.id.desc()).offset(MAX_FINISHED - 1)
        with self._database.write() as connection:
            take_turn(connection, "jobs")
            connection.execute(
                sa.delete(jobs).where((row.finished_at < now - KEPT_FOR) | row.id.in_(surplus))
            )
            claimed = connection.execute(
                sa.update(jobs)
                # Checked again, since the last holder may renew or finish at this very moment.
                .where(row.id == connection.scalar(oldest), row.finished_at.is_(None), free)
                .values(attempt=row.attempt + 1, claimed_until=now + CLAIM_LASTS)
                .returning(row.id, row.attempt, row.kind, row.product, row.arguments)
            ).first()
        if claimed is None:
            return None
        return Job(**claimed._asdict() | {"arguments": orjson.loads(claimed.arguments)})

    def _change(self, job: Job, **values: Any) -> bool:
        ours = sa.update(jobs).filter_by(id=job.id, attempt=job.attempt, finished_at=None)
        with self._database.write() as connection:
            return bool(connection.execute(ours.values(values)).rowcount)
