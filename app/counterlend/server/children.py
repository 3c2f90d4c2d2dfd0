"""Where the supervisor's child processes start. Each imports only what it needs."""

import gc
import multiprocessing
import os
import signal
import threading
import time

from starlette.types import ASGIApp

from counterlend.clock import system_clock
from counterlend.errors import UnavailableError
from counterlend.logs import configure_logging, log
from counterlend.settings import Settings


def start_worker(settings: Settings) -> ASGIApp:
    _start_child()
    from counterlend.api.app import create_app

    while True:
        try:
            app = create_app(settings, system_clock)
        except UnavailableError as error:
            # A worker that failed to start would take the whole server down with it.
            log.error("worker waits for the database", cause=str(error))
            time.sleep(1)
        else:
            # What exists now lives for good; scanning it again would only pause requests.
            gc.freeze()
            return app


def run_background(settings: Settings) -> None:
    _start_child()
    from counterlend.server.background import Background

    Background(settings, system_clock).run()


def _start_child() -> None:
    configure_logging()
    threading.Thread(target=_stop_with_parent, daemon=True).start()


def _stop_with_parent() -> None:
    """An orphan would hold the port, and keep a new server from starting."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
