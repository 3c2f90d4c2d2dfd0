"""Blocking database work, called from the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from counterlend.database.batching import DEADLINE_SECONDS
from counterlend.database.connection import POOL_SIZE, DatabaseUnavailableError

# Fewer threads than connections, so that slow reads cannot keep a decision from getting one.
# No thread starts until there is work.
_THREADS = ThreadPoolExecutor(POOL_SIZE, "request")


async def in_thread[*Arguments, Result](
    work: Callable[[*Arguments], Result], *arguments: *Arguments
) -> Result:
    try:
        async with asyncio.timeout(DEADLINE_SECONDS):
            return await asyncio.wrap_future(_THREADS.submit(work, *arguments))
    except TimeoutError:
        raise DatabaseUnavailableError("no answer in time") from None
