"""The example client, against a real server."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import uvicorn

from counterlend.api.app import create_app
from counterlend.clock import system_clock
from counterlend.database import batching
from counterlend.database.decision_tables import decisions
from counterlend.settings import Settings
from examples.origination_client import Client, RefusedError, UnsettledError
from tests.support.bank import GOOD, Bank, application
from tests.support.processes import Server, scraped, wait_until
from tests.support.relay import Relay


@pytest.fixture
def bank(tmp_path, bundle):
    with Bank(Settings(tmp_path / "home"), bundle, system_clock) as bank:
        yield bank


def assert_stored_once(bank, requests, answers):
    assert [one["application_id"] for one in answers] == [one["application_id"] for one in requests]
    assert sorted(row.id for row in bank.rows(decisions)) == sorted(
        one["decision_id"] for one in answers
    )


def test_each_application_is_decided_once_whatever_goes_wrong(bank):
    key, requests = bank.keys["origination"], [application() for _ in range(8)]
    with (
        Server(bank.settings, workers=1) as server,
        server.client() as scraper,
        Relay(server.port) as relay,
        socket.socket() as dead,
        ThreadPoolExecutor() as threads,
    ):
        relay.lose_next_reply_with(b"decision_id")
        answers = [Client(f"http://127.0.0.1:{relay.port}", key=key).decide(requests[0])]
        assert relay.lost == 1

        dead.bind(("127.0.0.1", 0))
        dead_url = f"http://127.0.0.1:{dead.getsockname()[1]}"
        with pytest.raises(UnsettledError, match="Refused"):
            Client(dead_url, key=key, patience=0.1).decide(requests[1])
        client = Client(dead_url, server.url, key=key, patience=120)
        answers.append(client.decide(requests[1]))

        # With its writes held up, the server's queue stalls and it sheds load.
        with bank.database.exclusive():
            later = [threads.submit(client.decide, request) for request in requests[2:5]]
            impatient = Client(server.url, key=key, patience=0, timeout=1)
            wait_until(lambda: "Too many requests" in cause_of_failure(impatient, requests[5]))
            later.append(threads.submit(client.decide, requests[5]))
            shed = r'http_server_errors_total\{status="503"\}'
            wait_until(lambda: float(*scraped(scraper, shed)) >= 2)
        answers += [one.result() for one in later]

        # The caller loses a reply, and the server is killed before it can ask again.
        relay.lose_next_reply_with(b"decision_id")
        with pytest.raises(UnsettledError):
            Client(f"http://127.0.0.1:{relay.port}", key=key, patience=0).decide(requests[6])
        assert len(bank.rows(decisions)) == 7
        server.kill()
        later = [threads.submit(client.decide, request) for request in requests[6:]]
        server.start()
        answers += [one.result() for one in later]

        with pytest.raises(RefusedError, match=r"422: .*income"):
            client.decide(application({}))
        with pytest.raises(RefusedError, match="409"):
            client.decide(requests[0] | {"features": GOOD})
    assert_stored_once(bank, requests, answers)


def cause_of_failure(client, request):
    with pytest.raises(UnsettledError) as failure:
        client.decide(request)
    return str(failure.value)


def test_only_the_rows_that_met_a_full_queue_are_sent_again(bank, monkeypatch):
    monkeypatch.setattr(batching, "MAX_WAITING", 4)
    requests, sizes = [application({}), *(application() for _ in range(6))], []
    server = uvicorn.Server(
        uvicorn.Config(create_app(bank.settings, system_clock), ws="none", log_config=None)
    )

    class Watched(Client):
        def _call(self, method, path, body):
            sizes.append(len(body["applications"]))
            return super()._call(method, path, body)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            faulty, *answers = Watched(url, key=bank.keys["origination"]).decide_all(requests)
        finally:
            server.should_exit = True
            thread.join()
    assert (sizes, faulty["error"]["status"]) == ([7, 3], 422)
    assert_stored_once(bank, requests[1:], answers)
