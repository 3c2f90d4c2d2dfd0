"""Time one process from its start to its exit, or until it answers that it is ready.

Linux counts a parent's memory in its child's peak. So the process is started by a small one, which
runs this file and imports nothing heavy.
"""

import contextlib
import http.client
import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

COUNTERLEND = Path(sys.executable).with_name("counterlend")
_READY_SECONDS = 900


class Timing(NamedTuple):
    wall_seconds: float
    cpu_seconds: float  # with its children's, and without a database server's
    peak_mb: float  # of its largest process

    def __str__(self) -> str:
        return f"{self.wall_seconds:.1f} s, {self.cpu_seconds:.1f} CPU s, {self.peak_mb:,.0f} MB"


def timed(
    command: Sequence[object],
    env: Mapping[str, str],
    *,
    cwd: Path | None = None,
    ready_port: int = 0,
) -> Timing:
    """A command that fails ends the benchmark."""
    words = [str(word) for word in command]
    # An installation keeps its bytecode.
    env = {name: value for name, value in env.items() if name != "PYTHONDONTWRITEBYTECODE"}
    starter = [sys.executable, "-I", "-S", __file__, str(ready_port), *words]
    result = subprocess.run(starter, env=env, cwd=cwd, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{result.stderr[-3000:]}")
    return Timing(*json.loads(result.stdout))


def _is_ready(port: int) -> bool:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=_READY_SECONDS)
    with contextlib.closing(connection), contextlib.suppress(OSError):
        connection.request("GET", "/ready")
        return connection.getresponse().status == 200
    return False


def _start(port: int, command: list[str]) -> None:
    began, ready_after = time.perf_counter(), None
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    if port:
        while not _is_ready(port):
            if process.poll() is not None or time.perf_counter() - began > _READY_SECONDS:
                process.terminate()
                sys.exit("It never became ready.")
            time.sleep(0.02)
        ready_after = time.perf_counter() - began
        process.terminate()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    wall = ready_after or time.perf_counter() - began
    print(json.dumps([wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6]))
    sys.exit(0 if port else process.returncode)


if __name__ == "__main__":
    _start(int(sys.argv[1]), sys.argv[2:])
