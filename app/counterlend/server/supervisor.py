"""Run the workers and the background process, and replace any that dies."""

import contextlib
import dataclasses
import functools
import multiprocessing
import os
import shutil
import socket
import tempfile
import time
from multiprocessing.process import BaseProcess
from pathlib import Path

import psutil
import uvicorn
from prometheus_client.multiprocess import mark_process_dead
from uvicorn.supervisors import Multiprocess

from counterlend.api.draining import prepare_to_drain, start_draining
from counterlend.database.migrate import open_database
from counterlend.errors import CounterlendError
from counterlend.logs import configure_logging, log
from counterlend.server.children import run_background, start_worker
from counterlend.server.protocol import HttpProtocol
from counterlend.settings import Settings

# On SIGTERM: go on serving while callers are told to leave, finish what is in hand, tidy up.
_DRAIN_SECONDS, _FINISH_SECONDS, _TIDY_SECONDS = 2, 8, 4
SHUTDOWN_SECONDS = _DRAIN_SECONDS + _FINISH_SECONDS + _TIDY_SECONDS
# The supervisor may be this long in noticing the signal, if a worker has frozen.
FROZEN_AFTER_SECONDS = 30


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
    settings = _prepare_database(settings)
    config = uvicorn.Config(
        functools.partial(start_worker, settings),
        factory=True,
        workers=workers,
        http=HttpProtocol,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than proxies keep an idle connection
        timeout_lame_duck=_DRAIN_SECONDS,
        timeout_graceful_shutdown=_FINISH_SECONDS,
        timeout_worker_healthcheck=FROZEN_AFTER_SECONDS,
    )
    with tempfile.TemporaryDirectory(
        prefix=f"{os.getpid()}-", dir=_metrics_folder(settings), ignore_cleanup_errors=True
    ) as metrics:
        # The children read these as they import. No library of theirs has work for a second thread.
        os.environ.update(PROMETHEUS_MULTIPROC_DIR=metrics, OPENBLAS_NUM_THREADS="1")
        prepare_to_drain(Path(metrics))
        host, port = listener.getsockname()[:2]
        log.info("listening", host=host, port=port, workers=workers)
        supervisor = _Supervisor(config, listener, settings)
        supervisor.run()
    if any(worker.exitcode == uvicorn.config.STARTUP_FAILURE for worker in supervisor.processes):
        raise CounterlendError("A worker could not start. See the log above.")


def _prepare_database(settings: Settings) -> Settings:
    """Migrate, and return the settings that are safe on this database."""
    with contextlib.closing(open_database(settings)) as database:
        if database.is_sqlite:
            return settings
        with database.read() as connection:
            if connection.exec_driver_sql("SHOW fsync").scalar() != "on":
                log.error("PostgreSQL has fsync off: a power cut can lose acknowledged decisions")
            # A pooler greets its clients with a process id of its own making.
            answering = connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()
            is_pooled = answering != connection.connection.dbapi_connection.info.backend_pid  # type: ignore[union-attr]
    if is_pooled and settings.prepared_statements:
        # Workers that shared a session would run each other's statements, which have equal names.
        log.warning("connection pooler found: serving with COUNTERLEND_PREPARED_STATEMENTS=false")
        return dataclasses.replace(settings, prepared_statements=False)
    return settings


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
        self._background: BaseProcess | None = None
        self._known_pids: set[int] = set()

    def keep_subprocess_alive(self) -> None:
        self._known_pids |= self._pids()
        for worker in self.processes:
            # While this end is open here too, a worker that dies when asked is taken for frozen.
            worker.child_conn.close()
        if self._background and not self._background.is_alive():
            self._background = None
        # It imports for seconds, which would slow the workers' start.
        if not (self.should_exit.is_set() or self._background) and any(
            worker.is_ready(FROZEN_AFTER_SECONDS) for worker in self.processes
        ):
            self._background = self._start_background()
        super().keep_subprocess_alive()
        # Otherwise a dead process would go on reporting the release that it last served.
        for pid in self._known_pids - self._pids():
            mark_process_dead(pid)
        self._known_pids = self._pids()

    def terminate_all(self) -> None:
        # A full disk must not keep the server from stopping.
        with contextlib.suppress(OSError):
            start_draining()
        if self._background:
            self._background.terminate()
        super().terminate_all()
        # Left open here, the port would take connections after the last worker has let go of it.
        for listener in self.sockets:
            listener.close()

    def join_all(self) -> None:
        deadline = time.monotonic() + SHUTDOWN_SECONDS
        for child in self._children():
            child.join(max(0, deadline - time.monotonic()))
            child.kill()
            child.join()

    def _children(self) -> list[BaseProcess]:
        workers: list[BaseProcess] = [worker.process for worker in self.processes]
        return [*workers, self._background] if self._background else workers

    def _pids(self) -> set[int]:
        return {child.pid or 0 for child in self._children()}

    def _start_background(self) -> BaseProcess:
        context = multiprocessing.get_context("spawn")
        process = context.Process(target=run_background, args=[self._settings], name="background")
        process.start()
        return process
