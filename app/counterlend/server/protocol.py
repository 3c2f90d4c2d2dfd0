"""Uvicorn's HTTP protocol, with two changes for speed.

It writes a reply's head and body apart, which costs a second system call and wakes the caller
twice. And a pool that opens its connections all at once often has them all accepted by one worker,
for good. So each of those is asked to reconnect, once, and then goes to a worker that is free.
"""

import asyncio
import math
import random
import time
from typing import ClassVar, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_BURST_SECONDS = 0.001
_RECONNECT_WITHIN_SECONDS = 0.25


class HttpProtocol(HttpToolsProtocol):
    _last_accepted_at: ClassVar[float] = -math.inf

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, JoinedWrites(transport, self.loop))
        now = time.monotonic()
        if self.config.workers > 1 and now - self._last_accepted_at < _BURST_SECONDS:
            # The first reply after the deadline says "Connection: close".
            self.deadline = min(self.deadline, now + random.uniform(0, _RECONNECT_WITHIN_SECONDS))
        HttpProtocol._last_accepted_at = now


class JoinedWrites:
    """Holds a write until the next one, or the loop's next turn if that comes first."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop = transport, loop
        self._held = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self._held:
            self._send(data)
        else:
            self._held = data
            self._loop.call_soon(self._send)

    def close(self) -> None:
        self._send()
        self._transport.close()

    def _send(self, more: bytes = b"") -> None:
        held, self._held = self._held, b""
        if held and not self.is_closing():
            self._transport.write(held + more)
