"""How pages write numbers and times."""

from collections.abc import Callable, Mapping
from datetime import date, datetime
from typing import Any

_NONE = "–"


def percent(share: float | None, places: int = 1) -> str:
    return _written(share, f"z.{places}%")


def stated(share: float) -> str:
    """A share that someone chose, such as a cut-off, which rounding would turn into another."""
    whole, _, fraction = percent(share, 6).rstrip("0%").partition(".")
    return f"{whole}.{fraction or 0}%"


def points(change: float | None, places: int = 1) -> str:
    """A change in a share, in percentage points."""
    return _written(None if change is None else 100 * change, f"+z.{places}f")


def number(amount: float | None) -> str:
    """A count, or money. Without amounts, money is a fraction of one loan."""
    is_small = amount is not None and abs(amount) < 100 and amount % 1
    return _written(amount, ".3g" if is_small and abs(amount or 0) >= 0.001 else "z,.0f")


def decimal(amount: float | None, places: int = 2) -> str:
    return _written(amount, f"z,.{places}f")


def value(feature: object) -> str:
    if feature is None or feature != feature:
        return "not given"
    if isinstance(feature, bool):
        return "yes" if feature else "no"
    if isinstance(feature, int | float):
        return _written(feature, ",.15g")
    return str(feature)


def interval(figure: Mapping[str, Any] | None, form: str = "percent", *places: int) -> str:
    """The 95% interval of a report's figure, with both ends in one of the FILTERS."""
    ends = figure["interval"] or () if figure else ()
    return " to ".join(FILTERS[form](end, *places) for end in ends)


def day(when: date | str | None) -> str:
    if when is None:
        return _NONE
    when = date.fromisoformat(when[:10]) if isinstance(when, str) else when
    return f"{when.day} {when:%b %Y}"


def moment(when: datetime | None) -> str:
    return _NONE if when is None else f"{day(when)}, {when:%H:%M} UTC"


def _written(amount: float | None, form: str) -> str:
    return _NONE if amount is None else format(amount, form).replace("-", "−")


FILTERS: dict[str, Callable[..., str]] = {
    write.__name__: write
    for write in (percent, stated, points, number, decimal, value, interval, day, moment)
}
