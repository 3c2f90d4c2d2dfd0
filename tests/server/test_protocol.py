import asyncio
from types import SimpleNamespace

import uvicorn
from starlette.applications import Starlette
from uvicorn.server import ServerState

from counterlend.server import protocol
from counterlend.server.protocol import JoinedWrites


class Wire:
    def __init__(self):
        self.packets, self.closed = [], False
        self.write = self.packets.append

    def is_closing(self):
        return self.closed

    def get_extra_info(self, _):
        return None

    def close(self):
        self.closed = True


def test_a_head_waits_for_its_body_but_never_for_long():
    async def talk():
        wire = Wire()
        joined = JoinedWrites(wire, asyncio.get_running_loop())
        joined.write(b"head ")
        joined.write(b"body")
        joined.write(b"a head alone")
        await asyncio.sleep(0)
        joined.write(b"last words")
        joined.close()
        joined.write(b"too late")
        await asyncio.sleep(0)
        return wire.packets

    assert asyncio.run(talk()) == [b"head body", b"a head alone", b"last words"]


def test_connections_opened_in_a_burst_are_asked_to_reconnect_and_a_lone_one_is_kept(monkeypatch):
    now = [1e9]
    monkeypatch.setattr(protocol, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(protocol.HttpProtocol, "_last_accepted_at", 0)

    async def lifetimes(workers):
        config, found = uvicorn.Config(Starlette(), workers=workers, log_config=None), []
        for gap in 10, 0.0001, 0.0001, 0.01:
            now[0] += gap
            connection = protocol.HttpProtocol(config, ServerState(), {})
            connection.connection_made(Wire())
            found.append(connection.deadline - now[0] < 1)
        return found

    assert asyncio.run(lifetimes(2)) == [False, True, True, False]
    assert not any(asyncio.run(lifetimes(1)))
