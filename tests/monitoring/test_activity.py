from collections import Counter
from datetime import timedelta

from counterlend.monitoring import activity
from counterlend.monitoring.activity import count_settled, read_activity
from tests.support.bank import NAME, simulated_applications


def test_the_kept_count_misses_no_decision_and_repeats_none(bank, monkeypatch):
    monkeypatch.setattr(activity, "_ROWS_AT_ONCE", 25)
    expected = Counter()

    def decide(count, later):
        bank.clock.now += later
        bank.decide_all(simulated_applications(count))
        expected[bank.clock().date()] += count

    def counted():
        with bank.database.read() as connection:
            days, is_complete = read_activity(connection, NAME)
        return {day: counts.total for day, counts in days.items()}, is_complete

    decide(40, timedelta(hours=11, minutes=59))
    decide(30, timedelta(minutes=2))
    decide(5, timedelta(days=1))
    assert not counted()[1]
    for _ in range(2):
        count_settled(bank.database, bank.clock, NAME)
    # From a replica whose clock is behind, so its ids sort before some that are stored.
    decide(3, -timedelta(minutes=1))
    assert counted() == (expected, True)
