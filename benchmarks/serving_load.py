"""Two ways to load a server: as fast as it answers, or on a schedule that does not wait for it."""

import contextlib
import json
import select
import socket
import subprocess
import time
import uuid
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import httptools
import numpy as np

from tests.support.processes import Daemon

_CONNECTIONS = 32
_PATIENCE_SECONDS = 10


@dataclass(frozen=True)
class Target:
    server: Daemon
    path: str
    bodies: Path  # one a line, in which each @ becomes an id that no earlier request had
    key: str = "none"

    @classmethod
    def of(cls, server: Daemon, path: str, bodies: list[dict[str, Any]], key: str = "none") -> Self:
        file = server.log.with_name(f"bodies-{uuid.uuid4().hex}")
        file.write_text("".join(json.dumps(body) + "\n" for body in bodies))
        return cls(server, path, file, key)

    def request(self, body: bytes, *, connection: str = "keep-alive") -> bytes:
        head = (
            f"POST {self.path} HTTP/1.1\r\nHost: localhost\r\nConnection: {connection}\r\n"
            f"Authorization: Bearer {self.key}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\n\r\n"
        )
        return head.encode() + body

    def load(self, *, connections: int = _CONNECTIONS, seconds: int) -> dict[str, float]:
        """Each connection sends its next request when the last is answered."""
        script = Path(__file__).with_suffix(".lua")
        options = "-t1", f"-c{connections}", f"-d{seconds}s", f"--timeout={_PATIENCE_SECONDS}s"
        arguments = str(self.bodies), self.key, f"{uuid.uuid4().hex[:8]}-"
        command = ["wrk", *options, f"-s{script}", self.server.url + self.path, "--", *arguments]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        result: dict[str, float] = json.loads(output.splitlines()[-1])
        if result["failed"]:
            log = self.server.log.read_text()[-1_000:]
            raise RuntimeError(f"Requests to {self.path} failed.\n{output}\n{log}")
        return result

    def on_schedule(self, *, rate: int, seconds: int, seed: int) -> list[float]:
        """Milliseconds from when each request was due, with Poisson arrivals, to its answer."""
        bodies, run = self.bodies.read_bytes().splitlines(), uuid.uuid4().hex[:8].encode()
        requests = [
            self.request(bodies[number % len(bodies)].replace(b"@", b"%s-%d" % (run, number)))
            for number in range(rate * seconds)
        ]
        gaps = np.random.default_rng(seed).exponential(1 / rate, len(requests))
        with contextlib.ExitStack() as stack:
            idle = deque(stack.enter_context(_Caller(self.server.url)) for _ in range(_CONNECTIONS))
            busy: dict[_Caller, float] = {}
            due, taken = deque((time.perf_counter() + 0.1 + gaps.cumsum()).tolist()), []
            while due or busy:
                while due and idle and due[0] <= time.perf_counter():
                    caller = idle.popleft()
                    busy[caller] = due.popleft()
                    caller.sendall(requests.pop())
                # Unlike an event loop, `select` wakes to the microsecond.
                wait = due[0] - time.perf_counter() if due and idle else _PATIENCE_SECONDS
                ready = select.select(busy, [], [], max(wait, 0))[0]
                if not ready and wait == _PATIENCE_SECONDS:
                    raise RuntimeError(f"{self.path} stopped answering.")
                for caller in ready:
                    if caller.read_reply():
                        taken.append((time.perf_counter() - busy.pop(caller)) * 1_000)
                        if not caller.is_kept:
                            caller.close()
                            caller = stack.enter_context(_Caller(self.server.url))
                        idle.append(caller)
        return taken


class _Caller(socket.socket):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connect((urlsplit(url).hostname, urlsplit(url).port))
        self._parser, self._is_complete = httptools.HttpResponseParser(self), False

    def on_message_complete(self) -> None:
        self._is_complete, self.is_kept = True, self._parser.should_keep_alive()

    def read_reply(self) -> bool:
        """Take what has arrived, and say whether the reply is whole."""
        self._is_complete, data = False, self.recv(65_536)
        self._parser.feed_data(data)
        if not data or self._parser.get_status_code() != 200:
            raise RuntimeError(f"A request failed: {data!r}")
        return self._is_complete
