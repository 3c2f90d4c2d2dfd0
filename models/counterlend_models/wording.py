"""Counts in sentences."""

from typing import SupportsInt


def plural(count: SupportsInt, one: str, many: str | None = None) -> str:
    """The form that goes with this count. `many` is `one` with an s, unless given."""
    return one if int(count) == 1 else many or f"{one}s"


def counted(count: SupportsInt, one: str, many: str | None = None) -> str:
    """Such as "1 decision" or "2,000 decisions". A verb can come along: "loan is", "loans are"."""
    return f"{int(count):,} {plural(count, one, many)}"
