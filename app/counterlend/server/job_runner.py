"""Run this replica's jobs one at a time, each in a process that gives its memory back."""

import contextlib
import multiprocessing
import threading
import time
from collections.abc import Callable
from multiprocessing.process import BaseProcess

from counterlend.errors import UnavailableError
from counterlend.jobs.claims import CLAIM_LASTS, Claims, Job
from counterlend.logs import log

MAX_JOB_SECONDS = 900
_WATCH_SECONDS = 0.25
_RENEW_SECONDS = CLAIM_LASTS.total_seconds() / 5


class JobRunner:
    def __init__(
        self,
        claims: Claims,
        work: Callable[[Job], None],
        stopping: threading.Event,
        max_seconds: float = MAX_JOB_SECONDS,
    ) -> None:
        """`work` runs in the child, and must store the job's result."""
        self._claims, self._work, self._stopping = claims, work, stopping
        self._max_seconds = max_seconds

    def run_waiting(self) -> None:
        while not self._stopping.is_set() and (job := self._claims.take()):
            started = time.monotonic()
            child = multiprocessing.get_context("spawn").Process(target=self._work, args=[job])
            child.start()
            try:
                how = self._watch(job, child, deadline=started + self._max_seconds)
            finally:
                child.kill()
                child.join()
            # Takes effect only if the child was killed, or stopped, before it stored a result.
            self._claims.hand_back(job)
            seconds = round(time.monotonic() - started, 2)
            code = {"exit": child.exitcode} if how == "died" else {}
            log.info("job ended", kind=job.kind, job_id=job.id, seconds=seconds, how=how, **code)

    def _watch(self, job: Job, child: BaseProcess, deadline: float) -> str:
        """Wait for the job to end, and say how it did."""
        renewed_at = time.monotonic()
        while child.is_alive():
            if self._stopping.is_set():
                return "handed back"
            now = time.monotonic()
            if now > deadline:
                cause = f"The job was stopped at its limit of {self._max_seconds:g} seconds."
                self._claims.fail(job, UnavailableError(cause))
                return "timed out"
            if now - renewed_at > _RENEW_SECONDS:
                renewed_at = now
                # A short outage need not cost the work done so far.
                with contextlib.suppress(UnavailableError):
                    if not self._claims.renew(job):
                        # Its process has most likely stored a result, and is on its way out.
                        child.join(_RENEW_SECONDS)
                        return "finished" if child.exitcode == 0 else "claim ended"
            child.join(_WATCH_SECONDS)
        return "died" if child.exitcode else "finished"
