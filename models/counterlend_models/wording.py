"""Counts, numbers and lists in sentences."""

from collections.abc import Sequence
from typing import SupportsInt

_MOST_NAMED = 5


def plural(count: SupportsInt, one: str, many: str | None = None) -> str:
    """The form that goes with this count. `many` is `one` with an s, unless given."""
    return one if int(count) == 1 else many or f"{one}s"


def counted(count: SupportsInt, one: str, many: str | None = None) -> str:
    """Such as "1 decision" or "2,000 decisions". A verb can come along: "loan is", "loans are"."""
    return f"{int(count):,} {plural(count, one, many)}"


def figure(value: float) -> str:
    """Four significant digits, written as a lender would."""
    return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.4g}"


def first_few(names: Sequence[str]) -> str:
    """Such as "a, b, c, d, e and 3 more"."""
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
