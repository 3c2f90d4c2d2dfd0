"""Use cases are handed a clock, so that tests and the demo can move time."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

type Clock = Callable[[], datetime]


def system_clock() -> datetime:
    return datetime.now(UTC)


@dataclass(slots=True)
class ManualClock:
    now: datetime

    def __call__(self) -> datetime:
        return self.now
