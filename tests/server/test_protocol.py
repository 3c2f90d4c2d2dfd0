import asyncio

from counterlend.server.protocol import JoinedWrites


class Wire:
    def __init__(self):
        self.packets, self.closed = [], False
        self.write = self.packets.append

    def is_closing(self):
        return self.closed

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
