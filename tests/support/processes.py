"""The real command and the real server, in processes of their own."""

import contextlib
import json
import os
import re
import signal
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import psutil

PROGRAMS = Path(sys.executable).parent
# No proxy, and no certificates: loading them costs 25 ms for each client, and these speak no TLS.
_LOCAL = {"trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=120):
    """Return the condition's first true value. The limit only ends a test that has hung."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def environment(settings):
    return os.environ | {
        "COUNTERLEND_HOME": str(settings.home),
        "COUNTERLEND_DATABASE_URL": settings.database_url or "",
        "COUNTERLEND_PREPARED_STATEMENTS": str(settings.prepared_statements),
        "MLFLOW_TRACKING_URI": settings.tracking_uri or "",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }


def run(settings, *arguments, check=True):
    """Run `counterlend` in the folder that holds the home folder."""
    result = subprocess.run(
        [PROGRAMS / "counterlend", *map(str, arguments)],
        env=environment(settings),
        cwd=settings.home.parent,
        capture_output=True,
        text=True,
    )
    assert not (check and result.returncode), result.stderr
    return result


def run_json(settings, *arguments):
    return json.loads(run(settings, *arguments, "--json").stdout)


def scraped(client, pattern):
    return re.findall(rf"^counterlend_{pattern} (\S+)$", client.get("/metrics").text, re.MULTILINE)


class Daemon:
    """A server in a process group of its own, which is ready once `ready_path` answers."""

    def __init__(self, command, *, port, ready_path, log, env=None, cwd=None):
        self.port, self.url, self.log = port, f"http://127.0.0.1:{port}", log
        self._command, self._ready_path, self._env, self._cwd = command, ready_path, env, cwd

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [str(part) for part in self._command],
                env=self._env,
                cwd=self._cwd,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            wait_until(self.is_ready)
        except BaseException:
            self.kill()
            raise

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return httpx2.get(self.url + self._ready_path, **_LOCAL).is_success
        except httpx2.TransportError:
            return False

    def kill(self):
        """kill -9, for every one of its processes."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def client(self, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx2.Client(base_url=self.url, headers=headers, timeout=60, **_LOCAL)


class Server(Daemon):
    """`counterlend serve`, which is ready once every worker is."""

    def __init__(self, settings, workers=2):
        self._workers, port = workers, free_port()
        super().__init__(
            [PROGRAMS / "counterlend", "serve", "--port", port, "--workers", workers],
            port=port,
            ready_path="/ready",
            log=settings.home.parent / f"server-{port}.log",
            env=environment(settings),
            cwd=settings.home.parent,
        )

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        return len(self.workers()) == self._workers and super().is_ready()

    def workers(self):
        log = self.log.read_text()
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if f"server process [{child.pid}]" in log]


def mlflow_server(folder, port=None):
    port = port or free_port()
    stores = (
        "--backend-store-uri",
        f"sqlite:///{folder}/store.db",
        "--artifacts-destination",
        folder,
    )
    return Daemon(
        [PROGRAMS / "mlflow", "server", "--port", port, "--workers", 1, *stores],
        port=port,
        ready_path="/api/2.0/mlflow/registered-models/search",
        log=folder / "mlflow.log",
        env=os.environ
        | {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        cwd=folder,
    )
