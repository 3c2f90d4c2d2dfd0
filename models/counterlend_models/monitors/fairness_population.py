"""Who counts in the fairness report, in which group, and by which decision."""

import datetime as dt
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from counterlend_models.arrays import BoolArray, FloatArray, IntArray, normalise_level
from counterlend_models.assessment import APPROVE, REFER
from counterlend_models.holdout.log import DecisionLog, Grouping
from counterlend_models.monitors.alerts import MIN_NAMED
from counterlend_models.monitors.fairness_bounds import Counts
from counterlend_models.monitors.windows import one_each

MIN_COMPARED = 30
MAX_GROUPS = 100
_JOINER = re.compile(r"(?<=[^\W\d_])[-_ ]+(?=[^\W\d_])")


@dataclass(frozen=True, slots=True)
class Latest:
    """Each application at its latest revision. The log holds the one that entered the draw."""

    pd: FloatArray
    by_policy: BoolArray  # approved by the model and the rules
    answer: IntArray  # the service's, after any draw
    waiting: BoolArray  # a referral that nobody has reviewed

    @classmethod
    def of(cls, log: DecisionLog) -> Self:
        """For a log with no revisions."""
        answer = np.where(log.overridden, APPROVE, log.verdict)
        return cls(log.pd, log.policy_approved, answer, (answer == REFER) & ~log.manual)


@dataclass(frozen=True, slots=True)
class Groups:
    """One attribute among some applicants."""

    names: list[str]  # the largest first
    codes: IntArray  # −1 where not given; one code after the last name pools the unnamed
    distinct: int

    @classmethod
    def of(cls, grouping: Grouping, rows: IntArray) -> Self:
        codes = grouping.codes[rows]
        sizes = np.bincount(codes[codes >= 0], minlength=len(grouping.levels))
        named = np.argsort(-sizes, kind="stable")[: min(MAX_GROUPS, (sizes >= MIN_NAMED).sum())]
        place = np.append(np.full(len(sizes), len(named)), -1)
        place[named] = np.arange(len(named))
        names = [grouping.levels[index] for index in named]
        return cls(names, place[codes], int(np.count_nonzero(sizes)))

    def count(self, happened: BoolArray, among: BoolArray | bool = True) -> Counts:
        """With a last entry for the unnamed, who are among every group's others."""
        rows = (self.codes >= 0) & among
        return Counts.of(self.codes[rows], happened[rows], len(self.names) + 1)


def comparable(counts: Counts) -> IntArray:
    return np.flatnonzero(counts.size[:-1] >= MIN_COMPARED)


@dataclass(frozen=True, slots=True)
class Population:
    """One entry for each applicant in the window, which makes the entries independent.

    Whether somebody applies again depends on the first answer, so counting any application but
    the first would hide denials.
    """

    since: dt.date
    applications: int
    rows: IntArray  # of the log
    latest: Latest
    approved: BoolArray  # in the end
    attributes: dict[str, Groups]

    @classmethod
    def of(
        cls,
        log: DecisionLog,
        days: int,
        latest: Latest | None = None,
        times: IntArray | None = None,
    ) -> Self:
        since = log.labels.as_of - dt.timedelta(days=days - 1)
        recent = log.decided_on >= np.datetime64(since)
        rows, latest = one_each(log, recent, times), latest or Latest.of(log)
        found = {name: Groups.of(grouping, rows) for name, grouping in log.groups.items()}
        # An attribute's name is the caller's text too, and is no safer to quote than a value.
        common = {name: one for name, one in found.items() if (one.codes >= 0).sum() >= MIN_NAMED}
        return cls(
            since,
            int(recent.sum()),
            rows,
            Latest(*(getattr(latest, name)[rows] for name in Latest.__slots__)),
            log.approved[rows],
            common,
        )

    @property
    def denied(self) -> BoolArray:
        return ~self.approved & ~self.latest.waiting


def merge_spellings(
    attributes: Mapping[str, Grouping], synonyms: Callable[[list[str]], Mapping[str, str]]
) -> dict[str, Grouping]:
    """Join `Age band` with `age_band`, and `non-hispanic` with `non hispanic`.

    The commonest spelling names the result. `synonyms` renames some of an attribute's levels.
    """
    merged: dict[str, Grouping] = {}
    names: dict[str, str] = {}
    for name in sorted(attributes, key=lambda name: -np.count_nonzero(attributes[name].codes >= 0)):
        codes, levels = attributes[name].codes, list(attributes[name].levels)
        name = names.setdefault(_key(normalise_level(name) or name), name)
        if earlier := merged.get(name):
            later = np.where(codes >= 0, codes + len(earlier.levels), -1)
            codes = np.where(earlier.codes >= 0, earlier.codes, later)
            levels = [*earlier.levels, *levels]
        renamed, spellings = synonyms(levels), dict[str, str]()
        levels = [renamed.get(level, level) for level in levels]
        for index in np.argsort(-np.bincount(codes + 1, minlength=len(levels) + 1)[1:]):
            levels[index] = spellings.setdefault(_key(levels[index]), levels[index])
        distinct = Grouping.of(np.array([*levels, None], dtype=object))
        merged[name] = Grouping(distinct.codes[codes], distinct.levels)
    return dict(sorted(merged.items()))


def _key(text: str) -> str:
    return _JOINER.sub(" ", text)
