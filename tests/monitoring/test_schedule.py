from datetime import timedelta

import pytest

from counterlend.database.actions import list_actions
from counterlend.database.control_tables import products
from counterlend.database.job_tables import jobs
from counterlend.jobs.claims import Claims
from counterlend.monitoring import refresh, schedule
from counterlend.monitoring.schedule import EVERY, RETRY_AFTER, ask_for, ask_for_due
from counterlend.monitoring.stored import read_reports
from counterlend.releases.bundles import Sealed, store_bundle
from tests.support.bank import NAME, recalibrated
from tests.support.site import run_jobs

MOMENT = timedelta(seconds=1)


@pytest.fixture
def drift(monkeypatch):
    """Each report gives back its options, and these are the drift report's."""
    echoes = {kind: ("tests.jobs.work:echo", {}) for kind in refresh._COMPUTED_BY}
    monkeypatch.setattr(refresh, "_COMPUTED_BY", echoes)
    return echoes["drift"][1]


def tick(bank, later=timedelta(0)):
    """How many reports two replicas ask for between them."""
    bank.clock.now += later
    for _ in range(2):
        ask_for_due(bank.database, bank.clock)
    asked = sum(job.finished_at is None for job in bank.rows(jobs))
    run_jobs(bank)
    return asked


def stored(bank, product=NAME):
    with bank.database.read() as connection:
        return read_reports(connection, product, ["drift"])["drift"]


def test_reports_run_once_each_period_and_after_a_release(bank, bundle, drift):
    assert [tick(bank), tick(bank, EVERY - MOMENT), tick(bank, MOMENT)] == [4, 0, 4]
    bank.release(recalibrated(bundle, 0.01), 2)
    assert [tick(bank), tick(bank)] == [4, 0]
    assert stored(bank).computed_at == bank.clock()


def test_a_replica_that_looked_before_another_ran_them_repeats_no_report(bank, drift, monkeypatch):
    def overtaken(*args, **options):
        monkeypatch.setattr(schedule, "ask_for", ask_for)
        assert tick(bank) == 4
        ask_for(*args, **options)

    monkeypatch.setattr(schedule, "ask_for", overtaken)
    ask_for_due(bank.database, bank.clock)
    assert len(bank.rows(jobs)) == 4


def test_asking_twice_does_not_run_a_report_beside_itself(sqlite_bank):
    bank = sqlite_bank
    for _ in range(2):
        ask_for(bank.database, bank.clock, NAME, "drift")
        Claims(bank.database, bank.clock).take()
    assert len(bank.rows(jobs)) == 1


def test_with_no_time_for_all_reports_each_has_its_turn(bank, second_product, drift, monkeypatch):
    monkeypatch.setattr(schedule, "_MOST_WAITING", 4)
    assert [tick(bank, EVERY), tick(bank, EVERY)] == [4, 4]
    assert stored(bank).result
    assert stored(bank, second_product).result


def test_a_new_challenger_is_reported_on_at_once(sqlite_bank, bundle, drift):
    bank, asked = sqlite_bank, []
    for version in 2, 3:
        refresh._COMPUTED_BY["challenger"][1]["challenger_version"] = version
        with bank.database.write() as connection:
            store_bundle(connection, bank.clock, NAME, version, Sealed.of(bundle))
            connection.execute(products.update().values(challenger=version))
        asked += [tick(bank), tick(bank)]
    assert asked == [5, 0, 1, 0]


def test_a_result_is_outdated_from_a_release_until_a_run_succeeds(bank, bundle, drift):
    tick(bank)
    bank.clock.now += MOMENT
    seen = [stored(bank).outdated]
    bank.release(recalibrated(bundle, 0.01), 2)
    seen.append(stored(bank).outdated)
    drift["fail"] = "badly"
    tick(bank)
    seen.append(stored(bank).outdated)
    del drift["fail"]
    tick(bank, RETRY_AFTER)
    assert [*seen, stored(bank).outdated] == [False, True, True, False]


def test_a_failed_run_keeps_the_last_result_and_is_tried_sooner(bank, drift):
    tick(bank)
    drift["fail"] = "badly"
    tick(bank, EVERY)
    assert stored(bank).result == {"product": NAME}
    assert stored(bank).failure == "The job failed. See the service's log."
    del drift["fail"]
    assert [tick(bank, RETRY_AFTER - MOMENT), tick(bank, MOMENT)] == [0, 1]
    assert stored(bank).failure is None


def test_a_run_that_was_killed_is_not_taken_for_a_quiet_one(sqlite_bank, drift):
    bank = sqlite_bank
    ask_for_due(bank.database, bank.clock)
    claims = Claims(bank.database, bank.clock)
    while job := claims.take():
        claims.hand_back(job)
    assert "did not finish" in stored(bank).failure


def test_the_action_log_says_when_each_alert_began_and_ended(sqlite_bank, drift):
    for subjects in ["income"], ["income", "age"], ["age"]:
        drift["alerts"] = [{"code": "shift", "subject": one} for one in subjects]
        tick(sqlite_bank, EVERY)
    with sqlite_bank.database.read() as connection:
        logged = list_actions(connection, NAME, 10, only=("alert raised", "alert cleared"))
    assert [(one["action"], one["detail"]["subject"]) for one in logged] == [
        ("alert cleared", "income"),
        ("alert raised", "age"),
        ("alert raised", "income"),
    ]
