"""Run the workers and the background process, and replace any that dies."""

import functools
import multiprocessing
import os
import shutil
import socket
import tempfile
from multiprocessing.process import BaseProcess
from pathlib import Path

import psutil
import uvicorn
from prometheus_client.multiprocess import mark_process_dead
from uvicorn.supervisors import Multiprocess

from counterlend.database.migrate import open_database
from counterlend.errors import CounterlendError
from counterlend.logs import configure_logging, log
from counterlend.server.children import run_background, start_worker
from counterlend.settings import Settings

SHUTDOWN_SECONDS = 8


def listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise CounterlendError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Choose another --host or --port."
        ) from None
    # Accepted connections inherit this. Without it, each reply may wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(settings: Settings, listener: socket.socket, workers: int) -> None:
    configure_logging()
    database = open_database(settings)
    if not database.is_sqlite:
        with database.read() as connection:
            if connection.exec_driver_sql("SHOW fsync").scalar() != "on":
                log.error("PostgreSQL has fsync off: a power cut can lose acknowledged decisions")
    database.close()
    config = uvicorn.Config(
        functools.partial(start_worker, settings),
        factory=True,
        workers=workers,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than proxies keep an idle connection
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        timeout_worker_healthcheck=30,
    )
    with tempfile.TemporaryDirectory(
        prefix=f"{os.getpid()}-", dir=_metrics_folder(settings), ignore_cleanup_errors=True
    ) as metrics:
        # The children read these as they import. No library of theirs has work for a second thread.
        os.environ.update(PROMETHEUS_MULTIPROC_DIR=metrics, OPENBLAS_NUM_THREADS="1")
        host, port = listener.getsockname()[:2]
        log.info("listening", host=host, port=port, workers=workers)
        supervisor = _Supervisor(config, listener, settings)
        supervisor.run()
    if any(worker.exitcode == uvicorn.config.STARTUP_FAILURE for worker in supervisor.processes):
        raise CounterlendError("A worker could not start. See the log above.")


def _metrics_folder(settings: Settings) -> Path:
    """Cleared of what killed servers left behind."""
    folder = settings.in_home("metrics") / socket.gethostname()
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("[0-9]*-*"):
        pid = int(old.name.partition("-")[0])
        if pid == os.getpid() or not psutil.pid_exists(pid):
            shutil.rmtree(old, ignore_errors=True)
    return folder


class _Supervisor(Multiprocess):
    def __init__(self, config: uvicorn.Config, listener: socket.socket, settings: Settings) -> None:
        super().__init__(config, [listener])
        self._settings = settings
        self._background = self._start_background()
        self._known_pids: set[int] = set()

    def keep_subprocess_alive(self) -> None:
        self._known_pids |= self._pids()
        super().keep_subprocess_alive()
        if not (self.should_exit.is_set() or self._background.is_alive()):
            self._background = self._start_background()
        # Otherwise a dead process would go on reporting the release that it last served.
        for pid in self._known_pids - self._pids():
            mark_process_dead(pid)
        self._known_pids = self._pids()

    def terminate_all(self) -> None:
        self._background.terminate()
        super().terminate_all()

    def join_all(self) -> None:
        for child in (*(worker.process for worker in self.processes), self._background):
            child.join(SHUTDOWN_SECONDS + 1)
            child.kill()
            child.join()

    def _pids(self) -> set[int]:
        return {self._background.pid or 0, *(worker.pid or 0 for worker in self.processes)}

    def _start_background(self) -> BaseProcess:
        context = multiprocessing.get_context("spawn")
        process = context.Process(target=run_background, args=[self._settings], name="background")
        process.start()
        return process
