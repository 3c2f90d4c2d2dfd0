"""Group commit: requests that arrive during one transaction share the next."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from counterlend.database.connection import DatabaseUnavailableError
from counterlend.errors import OverloadedError

DEADLINE_SECONDS = 4.0
MAX_WAITING = 10_000
_MAX_GROUP = 500
_BREATH_SECONDS = 0.006
# A commit costs as much as several rows do. After a crowd of such a size, the next group waits this
# long for most of it to come back. A few callers never wait, and a large group has nothing to gain.
_CROWDS, _GATHER_SECONDS = range(6, 64), 0.002
# Refusing early is what keeps the queue short enough for those in it to be served in time.
_REFUSE_WHEN_LEFT = DEADLINE_SECONDS - 0.5
_ABANDON_WHEN_LEFT = 0.5


@dataclass(slots=True)
class Waiting[Item, Result]:
    item: Item
    deadline: float
    future: asyncio.Future[Result]

    def settle(self, result: Result | Exception) -> None:
        if self.future.done():
            return
        if isinstance(result, Exception):
            self.future.set_exception(result)
        else:
            self.future.set_result(result)


class Batcher[Item, Result]:
    """Hands waiting items to `handle`, one group at a time.

    `handle` settles each item, or leaves it to go round again with the next group. It runs in a
    task of its own, so a caller who hangs up cannot cancel a transaction that others share.
    """

    def __init__(self, handle: Callable[[list[Waiting[Item, Result]]], Awaitable[None]]) -> None:
        self._handle = handle
        self._waiting: deque[Waiting[Item, Result]] = deque()
        self._task: asyncio.Task[None] | None = None
        self._expected, self._gathered = 0, asyncio.Event()

    def require_room(self) -> None:
        """Call before the work of parsing a request: refuses while the queue is slow to move."""
        if self._waiting and self._seconds_left(self._waiting[0]) < _REFUSE_WHEN_LEFT:
            raise OverloadedError

    def submit(self, item: Item) -> asyncio.Future[Result]:
        if len(self._waiting) >= MAX_WAITING:
            raise OverloadedError
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting.append(Waiting(item, loop.time() + DEADLINE_SECONDS, future))
        if len(self._waiting) == self._expected:
            self._gathered.set()
        if self._task is None:
            self._task = loop.create_task(self._work())
        return future

    async def drain(self) -> None:
        if self._task is not None:
            await self._task

    def _seconds_left(self, one: Waiting[Item, Result]) -> float:
        return one.deadline - one.future.get_loop().time()

    async def _work(self) -> None:
        waiting = self._waiting
        while waiting:
            if self._seconds_left(waiting[0]) < _ABANDON_WHEN_LEFT:
                # Started now, it would be cut off, and take a whole group down with it.
                waiting.popleft().settle(OverloadedError())
                continue
            group = [waiting.popleft() for _ in range(min(len(waiting), _MAX_GROUP))]
            try:
                # The oldest is first, so nobody behind it outwaits their own deadline.
                async with asyncio.timeout_at(group[0].deadline):
                    await self._handle(group)
            except Exception as error:
                late = isinstance(error, TimeoutError)
                for one in group:
                    one.settle(DatabaseUnavailableError("no answer in time") if late else error)
            crowd = len(group) + len(waiting)
            waiting.extendleft(one for one in reversed(group) if not one.future.done())
            # Lets the replies go out before the next group is scored. With a backlog it also leaves
            # time to accept connections, which would otherwise wait unseen by any deadline.
            await asyncio.sleep(_BREATH_SECONDS if len(waiting) > _MAX_GROUP else 0)
            if crowd in _CROWDS:
                await self._gather(crowd * 3 // 4)
        self._task = None

    async def _gather(self, expected: int) -> None:
        if len(self._waiting) < expected:
            self._expected = expected
            self._gathered.clear()
            timer = asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._gathered.set)
            await self._gathered.wait()
            timer.cancel()
