"""Where a job's process starts."""

import os
import signal

import psutil

from counterlend.clock import system_clock
from counterlend.database.connection import Database
from counterlend.jobs.claims import Job
from counterlend.server.job_kinds import perform
from counterlend.server.orphans import start_child
from counterlend.settings import Settings

# About a tenth of a core against a busy worker: decisions come first, yet the job still ends.
_NICENESS = 10


def run_job(settings: Settings, job: Job) -> None:
    process = psutil.Process()
    process.nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", None) or process.nice() + _NICENESS)
    # The job's libraries read these as they import.
    os.environ.update(POLARS_MAX_THREADS="1", OMP_NUM_THREADS="1")
    # Ctrl-C reaches every process of the server. The runner ends this one, and hands the job back.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    start_child()
    perform(Database(settings), system_clock, job)
