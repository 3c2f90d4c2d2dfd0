"""A client for an origination system, on the standard library alone. Copy it, or port it.

    KEY=... python origination_client.py http://localhost:8000 < applications.jsonl

Every call here is safe to repeat, so each is repeated until the service settles it.
"""

import contextlib
import http.client
import itertools
import json
import os
import random
import sys
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]

_BATCH = 500
_CONNECTIONS = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}


class RefusedError(Exception):
    """The request is at fault, and sending it again will not help."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(f"{status}: {detail}")
        self.status = status


class UnsettledError(Exception):
    """The request may or may not be stored. Send it again later, unchanged."""


class _Backoff:
    def __init__(self, patience: float) -> None:
        self._deadline, self._longest = time.monotonic() + patience, 0.2

    def wait(self, cause: str, at_least: float = 0) -> None:
        # Random, so that callers who were refused together do not come back together.
        pause = at_least + random.uniform(0, self._longest)
        if time.monotonic() + pause > self._deadline:
            raise UnsettledError(cause)
        time.sleep(pause)
        self._longest = min(2 * self._longest, 5)


def _may_pass(status: int) -> bool:
    return status >= 500 or status in (408, 429)


class Client:
    """Takes each replica's address, or a load balancer's. Threads may share it."""

    def __init__(self, *urls: str, key: str, patience: float = 60, timeout: float = 10) -> None:
        self._urls = [urlsplit(url.rstrip("/")) for url in urls]
        if not urls or any(url.scheme not in _CONNECTIONS for url in self._urls):
            raise ValueError("Give the service's address, such as http://localhost:8000")
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        self._patience, self._timeout = patience, timeout

    def decide(self, application: Json) -> Json:
        return self._call("POST", "/v1/decisions", application)

    def decide_all(self, applications: Sequence[Json]) -> list[Json]:
        """For each application, in order, its decision or `{"error": problem}`."""
        results: dict[int, Json] = {}
        for start in range(0, len(applications), _BATCH):
            rows = list(range(start, min(start + _BATCH, len(applications))))
            backoff = _Backoff(self._patience)
            while rows:
                batch = {"applications": [applications[row] for row in rows]}
                reply = self._call("POST", "/v1/decisions/batch", batch)
                results.update(zip(rows, reply["results"], strict=True))
                # A batch gets 200 even when some of its rows met a full queue.
                rows = [r for r in rows if _may_pass(results[r].get("error", {}).get("status", 0))]
                if rows:
                    backoff.wait(results[rows[0]]["error"]["detail"], at_least=1)
        return [results[row] for row in range(len(applications))]

    def final(self, decision_id: str) -> Json:
        """Where the application stands after every revision and review."""
        return self._call("GET", f"/v1/decisions/{decision_id}/final")

    def report(self, product: str, events: Sequence[Json]) -> Json:
        """Returns the receipt, whose `errors` name the events that were refused."""
        return self._call("POST", "/v1/outcomes", {"product": product, "outcomes": events})

    def _call(self, method: str, path: str, body: Json | None = None) -> Json:
        content = None if body is None else json.dumps(body, allow_nan=False).encode()
        urls, backoff = itertools.cycle(self._urls), _Backoff(self._patience)
        while True:
            url, at_least = next(urls), 0
            connection = _CONNECTIONS[url.scheme](url.netloc, timeout=self._timeout)
            try:
                with contextlib.closing(connection):
                    connection.request(method, url.path + path, content, self._headers)
                    response = connection.getresponse()
                    text = response.read().decode(errors="replace")
            except (OSError, http.client.HTTPException) as error:
                cause = repr(error)
            else:
                if response.status == 200:
                    reply: Json = json.loads(text)
                    return reply
                # A proxy's errors are not ours, and may be HTML.
                is_ours = response.getheader("Content-Type") == "application/problem+json"
                cause = json.loads(text)["detail"] if is_ours else response.reason
                if not _may_pass(response.status):
                    raise RefusedError(response.status, cause)
                asked = response.getheader("Retry-After", "")
                at_least = int(asked) if asked.isdecimal() else 0
            backoff.wait(cause, at_least)


def main() -> None:
    if not (key := os.environ.get("KEY")):
        sys.exit("Set KEY to an API key.")
    try:
        client = Client(*sys.argv[1:], key=key)
        results = client.decide_all([json.loads(line) for line in sys.stdin if line.strip()])
    except json.JSONDecodeError as error:
        sys.exit(f"A line is not JSON: {error.msg} at column {error.colno}.")
    except (ValueError, RefusedError) as error:
        sys.exit(str(error))
    except UnsettledError as error:
        sys.exit(f"Not settled, so send the same file again: {error}")
    for result in results:
        print(json.dumps(result))
    if refused := sum("error" in result for result in results):
        sys.exit(f"{refused} of {len(results)} applications were refused.")


if __name__ == "__main__":
    main()
