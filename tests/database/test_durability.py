import asyncio
import socket

import pytest

from counterlend.database import batching
from counterlend.database.appends import make_appender
from counterlend.database.connection import Database, DatabaseUnavailableError
from counterlend.database.decision_tables import decisions, holdout_draws
from counterlend.decisions.records import Decision
from counterlend.errors import OverloadedError
from counterlend.settings import Settings
from tests.support.bank import Bank, application
from tests.support.processes import wait_until

ON_INSERT = """
CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF {condition} THEN RAISE EXCEPTION 'refused'; END IF; RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER guard AFTER INSERT ON decisions DEFERRABLE INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION guard()"""


@pytest.fixture
def postgres_bank(tmp_path, postgres, bundle):
    with Bank(Settings(tmp_path / "home", postgres.new_database()), bundle) as bank:
        yield bank


def execute(bank, sql):
    with bank.database.write() as connection:
        connection.exec_driver_sql(sql)


def test_a_commit_that_fails_gives_503_and_no_decision(postgres_bank):
    bank, request = postgres_bank, application()
    bank.set_policy(holdout={"epsilon": 1.0, "monthly_budget": 20000.0})
    execute(bank, ON_INSERT.format(condition="true"))
    failed = bank.post(request)
    assert (failed.status_code, failed.headers["retry-after"]) == (503, "1")
    assert "decision" not in failed.json()
    assert not bank.rows(decisions) + bank.rows(holdout_draws)

    execute(bank, "DROP TRIGGER guard ON decisions")
    assert bank.post(request).json()["holdout"]["overrode"]


def test_a_server_set_to_acknowledge_early_is_overruled(postgres_bank):
    bank = postgres_bank
    execute(bank, f"ALTER DATABASE {bank.database.url.database} SET synchronous_commit = off")
    execute(bank, ON_INSERT.format(condition="current_setting('synchronous_commit') = 'off'"))
    assert bank.post(application()).status_code == 200


def test_an_insert_that_is_given_up_does_not_stay_waiting_on_the_server(postgres_bank, monkeypatch):
    monkeypatch.setattr(batching, "DEADLINE_SECONDS", 1.5)
    bank, waiting = postgres_bank, "SELECT count(*) FROM pg_locks WHERE NOT granted"
    bank.decide()
    with bank.database.write(60) as connection:
        connection.exec_driver_sql("LOCK TABLE decisions")
        assert bank.post(application()).status_code == 503
        wait_until(lambda: not connection.exec_driver_sql(waiting).scalar(), 20)
    assert bank.post(application()).status_code == 200
    assert len(bank.rows(decisions)) == 2


def test_a_database_that_never_answers_is_reported_as_unavailable(tmp_path, monkeypatch):
    monkeypatch.setattr(batching, "DEADLINE_SECONDS", 1.5)
    row = Decision(*[None] * len(Decision._fields))

    async def store(port):
        appender = make_appender(Database(Settings(tmp_path, f"postgresql://a@127.0.0.1:{port}/b")))
        batcher = batching.Batcher(lambda _: appender.append(decisions, [row]))
        return await asyncio.gather(*map(batcher.submit, range(3)), return_exceptions=True)

    with socket.create_server(("127.0.0.1", 0)) as silent:
        results = asyncio.run(store(silent.getsockname()[1]))
    assert [type(result) for result in results] == [DatabaseUnavailableError] * 3


def test_the_queue_is_bounded_and_outlives_a_caller_who_hangs_up():
    async def double(group):
        await asyncio.sleep(0)
        for one in group:
            one.settle(2 * one.item)

    async def overload():
        batcher = batching.Batcher(double)
        futures = [batcher.submit(number) for number in range(batching.MAX_WAITING)]
        with pytest.raises(OverloadedError):
            batcher.submit(0)
        futures[0].cancel()
        return await asyncio.gather(*futures[1:])

    assert asyncio.run(overload()) == [2 * n for n in range(1, batching.MAX_WAITING)]
