"""The outermost layer, in plain ASGI: it authenticates, times, and takes the shortcuts."""

import asyncio
import time
from collections.abc import Iterable
from http import HTTPMethod

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from counterlend.api.problems import problem_response
from counterlend.api.routing import Shortcut
from counterlend.api.service import Service
from counterlend.keys.roles import Caller

BODY_SECONDS = 60
_HUNG_UP = 499


class Gateway:
    def __init__(self, app: ASGIApp, service: Service, shortcuts: Iterable[Shortcut]) -> None:
        self.app, self.service = app, service
        self._shortcuts = {("POST", shortcut.path): shortcut for shortcut in shortcuts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        started, method = time.perf_counter(), scope["method"]
        if shortcut := self._shortcuts.get((method, scope["path"])):
            route, status = shortcut.path, await self._take(shortcut, scope, receive, send)
        else:
            status = await self._route(scope, receive, send)
            # Labels come from our own routes and the standard methods, so callers cannot add any.
            route = getattr(scope.get("route"), "path", "other")
            method = method if method in HTTPMethod.__members__ else "other"
        self.service.metrics.count_request(route, method, status, time.perf_counter() - started)

    async def _take(self, shortcut: Shortcut, scope: Scope, receive: Receive, send: Send) -> int:
        try:
            headers = dict(scope["headers"])
            caller = await self._admit(headers)
            caller.require(shortcut.roles)
            content = await _read(_in_time(receive), headers, shortcut.max_bytes)
            self.service.desk.require_room()
            self.service.adviser.require_room()
            body = shortcut.body.model_validate_json(content)
            response = await shortcut.endpoint(body, caller, self.service)
        except ClientDisconnect:
            return _HUNG_UP
        except Exception as error:
            response = problem_response(error)
        await response(scope, receive, send)
        return response.status_code

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> int:
        status = _HUNG_UP

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            if scope["path"].startswith("/v1/"):
                scope["caller"] = await self._admit(dict(scope["headers"]))
            await self.app(scope, _in_time(receive), noting_status)
        except Exception as error:
            # Starlette answers an unexpected error through our handler, then raises it again.
            if status == _HUNG_UP:
                await problem_response(error)(scope, receive, noting_status)
        return status

    async def _admit(self, headers: dict[bytes, bytes]) -> Caller:
        caller = await self.service.authenticate(headers.get(b"authorization", b""))
        has_body = headers.get(b"content-length", b"0") != b"0" or b"transfer-encoding" in headers
        if has_body and not headers.get(b"content-type", b"").lower().startswith(
            b"application/json"
        ):
            raise HTTPException(415, "Send JSON, with the header 'Content-Type: application/json'.")
        return caller


def _in_time(receive: Receive) -> Receive:
    loop = asyncio.get_running_loop()
    deadline = loop.time() + BODY_SECONDS

    async def receive_in_time() -> Message:
        # The body has nearly always come with the head, and a timer would cost more than reading.
        reading: asyncio.Task[Message]
        reading = asyncio.Task(receive(), loop=loop, eager_start=True)  # type: ignore[arg-type]
        if reading.done():
            return reading.result()
        try:
            async with asyncio.timeout_at(deadline):
                return await reading
        except TimeoutError:
            raise HTTPException(408, f"The body must arrive within {BODY_SECONDS} s.") from None

    return receive_in_time


async def _read(receive: Receive, headers: dict[bytes, bytes], limit: int) -> bytes:
    chunks, size, more = [], 0, int(headers.get(b"content-length", 0)) <= limit
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        more = size <= limit
        if more and not message.get("more_body"):
            return b"".join(chunks)
    raise HTTPException(413, f"The body may be at most {limit:,} bytes.")
