import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from counterlend.clock import ManualClock
from counterlend.database.job_tables import jobs
from counterlend.database.migrate import open_database
from counterlend.errors import (
    CounterlendError,
    InvalidInputError,
    NotFoundError,
    OverloadedError,
    UnavailableError,
)
from counterlend.jobs import claims as claiming
from counterlend.jobs.claims import CLAIM_LASTS, KEPT_FOR, Claims
from counterlend.jobs.queue import MAX_UNFINISHED, result_of, submit
from counterlend.keys.roles import Caller, Role
from counterlend.server.job_kinds import perform
from counterlend.server.job_runner import JobRunner
from counterlend.settings import Settings
from counterlend_models.simulator.lender import PRODUCT_FILE
from tests.jobs import work
from tests.support.bank import NAME

KINDS = {"echo": "tests.jobs.work:echo"}


class Queue:
    def __init__(self, settings):
        self.database = open_database(settings)
        self.clock = ManualClock(datetime(2026, 3, 10, tzinfo=UTC))
        self.claims = Claims(self.database, self.clock)

    def submit(self, kind="echo", **arguments):
        self.clock.now += timedelta(milliseconds=1)
        return submit(self.database, self.clock, kind, NAME, arguments)

    def perform(self, job=None):
        perform(self.database, self.clock, job or self.claims.take(), KINDS)

    def result(self, job_id, products=None):
        text = result_of(self.database, Caller("", "", Role.ANALYST, products), job_id)
        return text and json.loads(text)


@pytest.fixture
def queue(settings):
    queue = Queue(settings)
    yield queue
    queue.database.close()


def test_a_job_gives_its_result_or_its_named_error(queue):
    good, plain, bad = queue.submit(n=1), queue.submit(fail="plainly"), queue.submit(fail="badly")
    unknown = queue.submit("other")
    assert queue.result(good) is None
    while job := queue.claims.take():
        queue.perform(job)
    assert queue.result(good) == {"product": NAME, "n": 1}
    with pytest.raises(InvalidInputError, match="Mend the question"):
        queue.result(plain)
    with pytest.raises(CounterlendError, match=r"^The job failed\. See the service's log\.$"):
        queue.result(bad)
    with pytest.raises(NotFoundError, match="no job called"):
        queue.result(unknown)
    with pytest.raises(NotFoundError):
        queue.result(good, frozenset(["another product"]))


def test_racing_callers_cannot_overfill_the_queue_and_racing_runners_take_each_job_once(queue):
    def ask(number):
        try:
            return queue.submit(n=number)
        except OverloadedError:
            return None

    def drain(_):
        return [job.id for job in iter(queue.claims.take, None)]

    with ThreadPoolExecutor(4) as threads:
        accepted = sorted(filter(None, threads.map(ask, range(MAX_UNFINISHED + 8))))
        taken = sorted(job for some in threads.map(drain, range(4)) for job in some)
    assert len(accepted) == MAX_UNFINISHED
    assert taken == accepted


def test_a_job_is_shared_only_until_it_starts(queue):
    first = queue.submit(a=1, b=2)
    assert queue.submit(b=2, a=1) == first
    queue.claims.take()
    assert queue.submit(a=1, b=2) != first


def test_a_dead_runners_job_goes_to_another_and_its_late_result_is_ignored(queue):
    job_id, lost = queue.submit(n=1), queue.claims.take()
    queue.clock.now += CLAIM_LASTS / 2
    assert queue.claims.renew(lost)
    queue.clock.now += CLAIM_LASTS / 2
    assert queue.claims.take() is None
    queue.clock.now += CLAIM_LASTS
    again = queue.claims.take()
    assert not queue.claims.renew(lost)
    queue.claims.finish(lost, "stale")
    assert queue.result(job_id) is None
    queue.perform(again)
    assert queue.result(job_id)["n"] == 1


def test_finished_jobs_are_bounded_in_number_and_age(queue, monkeypatch):
    monkeypatch.setattr(claiming, "MAX_FINISHED", 3)

    def kept_after(number):
        queue.submit(n=number)
        queue.perform()
        with queue.database.read() as connection:
            return sorted(json.loads(row.result)["n"] for row in connection.execute(jobs.select()))

    assert [kept_after(number) for number in range(5)][-1] == [2, 3, 4]
    queue.clock.now += KEPT_FOR
    assert kept_after(5) == [5]


@pytest.mark.parametrize(
    ("child", "seconds", "cause"),
    [(work.crash, 600, "cut short 2 times"), (work.hang, 0.1, "at its limit")],
)
def test_a_child_that_dies_or_hangs_fails_its_job(tmp_path, monkeypatch, child, seconds, cause):
    monkeypatch.setattr(claiming, "MAX_ATTEMPTS", 2)
    queue = Queue(Settings(tmp_path))
    job_id = queue.submit()
    JobRunner(queue.claims, child, threading.Event(), seconds).run_waiting()
    with pytest.raises(UnavailableError, match=cause):
        queue.result(job_id)
    queue.database.close()


def test_a_slow_report_answers_202_and_can_be_waited_for_again(bank, monkeypatch):
    monkeypatch.setattr("counterlend.api.jobs.WAIT_SECONDS", 0)
    path, analyst = f"/v1/products/{NAME}/reports", bank.as_role("analyst")
    bank.decide()

    def finished(first):
        assert first.status_code == 202
        assert bank.client.get(first.headers["location"], headers=analyst).status_code == 202
        perform(bank.database, bank.clock, Claims(bank.database, bank.clock).take())
        return bank.client.get(first.headers["location"], headers=analyst)

    assert finished(bank.client.get(f"{path}/holdout")).json()["applications"] == 1
    asked = {"draft": PRODUCT_FILE, "min_parity": 0.8, "as_of": "2026-03-10"}
    report = finished(bank.post(asked, "analyst", f"{path}/cutoff")).json()
    assert (report["min_parity"], report["draft"]["approval_rate"]) == (0.8, 0)
    assert finished(bank.post({"draft": "="}, path=f"{path}/cutoff")).status_code == 422
    assert finished(bank.client.get(f"{path}/cutoff?as_of=2030-01-01")).status_code == 422
    for wrong in "other", "holdout?min_parity=0.8", "cutoff?max_default_rate=nan":
        assert bank.client.get(f"{path}/{wrong}").status_code == 422
    for role in "underwriter", "origination":
        for secret in f"{path}/holdout", f"/v1/jobs/{'0' * 32}":
            assert bank.client.get(secret, headers=bank.as_role(role)).status_code == 403
