"""Where the supervisor's child processes start. Each imports only what it needs."""

import gc
import time

from starlette.types import ASGIApp

from counterlend.clock import system_clock
from counterlend.errors import UnavailableError
from counterlend.logs import log
from counterlend.server.orphans import start_child
from counterlend.settings import Settings


def start_worker(settings: Settings) -> ASGIApp:
    start_child()
    gc.disable()  # imports make many objects and little garbage
    from counterlend.console.app import create_site

    while True:
        try:
            app = create_site(settings, system_clock)
        except UnavailableError as error:
            gc.collect()
            # A worker that failed to start would take the whole server down with it.
            log.error("worker waits for the database", cause=str(error))
            time.sleep(1)
        else:
            # What exists now lives for good; scanning it again would only pause requests.
            gc.freeze()
            gc.set_threshold(20_000)
            gc.enable()
            return app


def run_background(settings: Settings) -> None:
    start_child()
    from counterlend.server.background import Background

    Background(settings, system_clock).run()
