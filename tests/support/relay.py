"""A TCP relay between two of our own loopback ports, which can lose a reply or hang."""

import asyncio
import contextlib
import threading

from tests.support.processes import free_port


class Relay:
    def __init__(self, to_port):
        self.port, self._to_port = free_port(), to_port
        self.hung = False
        self.lost = 0
        self._lose_reply_with = None
        self._started = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()))

    def __enter__(self):
        self._thread.start()
        self._started.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def lose_next_reply_with(self, marker):
        """Cut the connection in place of passing on the next reply that holds these bytes."""
        self._lose_reply_with = marker

    async def _serve(self):
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        with contextlib.closing(await asyncio.start_server(self._connect, "127.0.0.1", self.port)):
            self._started.set()
            await self._stopping.wait()

    async def _connect(self, from_client, to_client):
        with contextlib.closing(to_client), contextlib.suppress(OSError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._to_port)
            with contextlib.closing(to_server):
                await asyncio.gather(
                    self._pass(from_client, to_server, is_reply=False),
                    self._pass(from_server, to_client, is_reply=True),
                )

    async def _pass(self, reader, writer, is_reply):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(65_536):
                while self.hung:
                    await asyncio.sleep(0.05)
                if is_reply and self._lose_reply_with and self._lose_reply_with in data:
                    self._lose_reply_with, self.lost = None, self.lost + 1
                    return
                writer.write(data)
                await writer.drain()
