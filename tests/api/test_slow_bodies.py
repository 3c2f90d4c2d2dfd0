import asyncio
import json

import httpx2
import pytest

from counterlend.api import gateway
from counterlend.api.app import create_app
from tests.support.bank import application


@pytest.mark.parametrize(("pause", "limit", "status"), [(0.01, 60, 200), (60, 0.01, 408)])
def test_a_body_may_come_in_pieces_but_not_for_ever(sqlite_bank, monkeypatch, pause, limit, status):
    monkeypatch.setattr(gateway, "BODY_SECONDS", limit)
    body = json.dumps(application()).encode()
    headers = sqlite_bank.as_role("admin") | {"Content-Type": "application/json"}

    async def pieces():
        yield body[:9]
        await asyncio.sleep(pause)
        yield body[9:]

    async def post():
        app = create_app(sqlite_bank.settings, sqlite_bank.clock)
        client = httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://lender")
        async with app.service.running(), client:
            return await client.post("/v1/decisions", content=pieces(), headers=headers)

    assert asyncio.run(post()).status_code == status
