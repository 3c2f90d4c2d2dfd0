"""What a monitor raises, and how often it may do so for nothing."""

from dataclasses import dataclass

# The chance of any false alert in one run of every monitor. Drift and fairness take half each.
ERROR_BUDGET = 0.02
# A value that fewer share might identify a person, and a stored report outlives erasure.
MIN_NAMED = 10


@dataclass(frozen=True, slots=True)
class Alert:
    """A finding that is both material and significant after correction."""

    code: str  # the kind of problem, from a short fixed list
    subject: str | None  # the feature, attribute or vintage at fault
    reading: str  # what was found, with its figures
    action: str  # what to do about it
