"""The one background process of each replica.

Every replica runs jobs. A lease picks the one that watches the registry and schedules work.
"""

import functools
import signal
import threading
import time
from collections.abc import Callable

from prometheus_client import Gauge

from counterlend.audit.subjects import product_names
from counterlend.clock import Clock
from counterlend.database.actions import Actor
from counterlend.database.connection import Database
from counterlend.database.leases import Lease
from counterlend.errors import UnavailableError
from counterlend.evaluation.schedule import AFTER_START, CheckSchedule
from counterlend.jobs.claims import Claims
from counterlend.jobs.queue import submit
from counterlend.logs import log
from counterlend.monitoring.activity import count_settled
from counterlend.monitoring.schedule import ask_for_due
from counterlend.monitoring.shadow import behind
from counterlend.server.job_process import run_job
from counterlend.server.job_runner import JobRunner
from counterlend.settings import Settings

_TICK_SECONDS = 1.0
_JOB_TICK_SECONDS = 0.25
_SCHEDULE_SECONDS = 60.0
_LEASE_SECONDS = 3.5


class Background:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings, self._clock = settings, clock
        self._database = Database(settings)
        self._lease = Lease(self._database, clock, "background", seconds=_LEASE_SECONDS)
        self._started = clock()
        self._checks = CheckSchedule(self._database, clock)
        self._stopping, self._leading = threading.Event(), threading.Event()
        self._registry_seen_at = time.monotonic()
        self._staleness = Gauge(
            "counterlend_registry_staleness_seconds",
            "Time since the registry last answered; 0 on replicas that do not watch it.",
            multiprocess_mode="livemax",
            registry=None,
        )

    def run(self) -> None:
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: self._stopping.set())
        # In a thread of its own, so that a hung registry cannot cost us the lease.
        threading.Thread(target=self._watch_registry, daemon=True).start()
        schedule = "scheduling", self._schedule_jobs, _SCHEDULE_SECONDS
        threading.Thread(target=self._repeat, args=schedule, daemon=True).start()
        runners = [threading.Thread(target=self._run_jobs, args=[one]) for one in (False, True)]
        for runner in runners:
            runner.start()
        self._repeat("lease", self._renew_lease)
        self._lease.release()
        for runner in runners:
            runner.join()

    def _run_jobs(self, releases: bool) -> None:
        work = functools.partial(run_job, self._settings)
        claims = Claims(self._database, self._clock, releases=releases)
        runner = JobRunner(claims, work, self._stopping)
        self._repeat("jobs", runner.run_waiting, _JOB_TICK_SECONDS)

    def _schedule_jobs(self) -> None:
        if not self._leading.wait(_LEASE_SECONDS):
            return
        database, clock = self._database, self._clock
        for product in behind(database):
            submit(database, clock, "shadow", product, {})
        self._checks.submit_due()
        if clock() >= self._started + AFTER_START:
            ask_for_due(database, clock)
        with database.read() as connection:
            names = product_names(connection, None)
        for product in names:
            count_settled(database, clock, product)

    def _renew_lease(self) -> None:
        leading = False
        try:
            leading = self._lease.acquire()
        finally:
            if leading:
                self._leading.set()
            else:
                self._leading.clear()
                self._registry_seen_at = time.monotonic()
            self._staleness.set(time.monotonic() - self._registry_seen_at)

    def _watch_registry(self) -> None:
        # MLflow takes seconds to import, which the lease and the staleness gauge do not wait for.
        from counterlend.registry.aliases import Aliases
        from counterlend.registry.client import Registry

        aliases = Aliases(self._database, Registry(self._settings), Actor("mlflow", self._clock))

        def watch() -> None:
            if self._leading.is_set():
                aliases.watch_all()
                self._registry_seen_at = time.monotonic()

        self._repeat("registry watch", watch)

    def _repeat(self, name: str, task: Callable[[], None], seconds: float = _TICK_SECONDS) -> None:
        """Run a task again and again until the end, logging when it starts and stops failing."""
        failing = False
        while not self._stopping.is_set():
            try:
                task()
                if failing:
                    log.info(f"{name} recovered")
                failing = False
            except UnavailableError as error:
                if not failing:
                    log.error(f"{name} failed", cause=str(error))
                failing = True
            except Exception:
                log.exception(f"{name} failed")
                failing = True
            self._stopping.wait(seconds)
