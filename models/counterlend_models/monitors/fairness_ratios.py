"""Approval rates against the highest group's, and denial rates against the median group's."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from counterlend_models.arrays import BoolArray, FloatArray
from counterlend_models.holdout.estimation import Figure
from counterlend_models.monitors.fairness_bounds import (
    RISK_95,
    Counts,
    bounded,
    ratio_upper,
    ratios_to_rank,
)
from counterlend_models.monitors.fairness_findings import (
    FIVE_FOURTHS,
    FOUR_FIFTHS,
    MIN_GAP,
    MIN_LOCAL_GAP,
    Finding,
    quoted,
    worst_first,
)
from counterlend_models.monitors.fairness_population import (
    MIN_COMPARED,
    Groups,
    Population,
    comparable,
)
from counterlend_models.monitors.fairness_results import Band, GroupRatios, Ratios, Status
from counterlend_models.product import Policy

TOO_FEW = f"Too few to compare: it takes two groups of {MIN_COMPARED} applicants."
_EDGES = 0.03, 0.06, 0.12, 0.25, 0.5
_NEAR = 1.4


@dataclass(frozen=True, slots=True)
class _Compared:
    reference: int
    ratio: FloatArray  # infinite where only the reference's rate is 0
    figures: list[Figure]
    outside: BoolArray
    alert: BoolArray

    def status(self, index: int) -> Status:
        return "alert" if self.alert[index] else "outside" if self.outside[index] else "within"


def overall_ratios(
    population: Population, groups: Groups, budget: float
) -> tuple[Ratios, list[Finding]]:
    """`budget` is the chance of a false alert, for each of the two ratios."""
    approvals, denials = groups.count(population.approved), groups.count(population.denied)
    ratios, findings = compare(groups.names, approvals, denials, budget, MIN_GAP)
    few = Figure(reason=TOO_FEW)
    # Names are in order of size, so the groups that were compared come first.
    small = [
        GroupRatios(name, int(size), few, few, few, few, "too_few", "too_few")
        for name, size in zip(groups.names, approvals.size, strict=False)
    ][len(ratios.groups) :]
    return replace(ratios, groups=ratios.groups + small), findings


def band_ratios(
    population: Population, groups: Groups, policy: Policy, budget: float
) -> tuple[str, list[Band], list[Finding]]:
    edges, pd = _edges(policy), population.latest.pd
    place = np.searchsorted(edges[1:-1], pd, side="right")
    bands, findings = [], []
    for index, (start, end) in enumerate(itertools.pairwise(edges)):
        label, inside = f"PD {100 * start:.3g}–{100 * end:.3g}%", place == index
        if not inside.any():
            continue
        counts = groups.count(population.approved, inside), groups.count(population.denied, inside)
        ratios, found = compare(groups.names, *counts, budget / 2 / (len(edges) - 1), MIN_LOCAL_GAP)
        bands.append(Band(label, start, end, int(counts[0].size.sum()), ratios))
        findings += [
            replace(one, code="band_ratio", reading=f"At {label}, {one.reading}") for one in found
        ]
    if findings:
        return worst_first(findings)[0].reading, bands, findings
    if tested := sum(bool(band.ratios.groups) for band in bands):
        return (
            f"No clear disparity within a band; {tested} of {len(bands)} have enough applicants.",
            bands,
            [],
        )
    return TOO_FEW, bands, []


def _edges(policy: Policy) -> list[float]:
    """Bands meet at the cut-offs, so that within one the score alone decides nothing."""
    own = {policy.approve_below / 2, policy.approve_below, policy.decline_from}
    usual = (edge for edge in _EDGES if not any(each / _NEAR < edge < each * _NEAR for each in own))
    return sorted({0.0, *own, *usual, 1.0})


def compare(
    names: list[str], approvals: Counts, denials: Counts, budget: float, min_gap: float
) -> tuple[Ratios, list[Finding]]:
    kept = comparable(approvals)
    if len(kept) < 2:
        return Ratios(TOO_FEW, None, None, []), []
    names, approvals, denials = [names[index] for index in kept], approvals[kept], denials[kept]
    approval = _against_highest(approvals, budget / len(kept), min_gap)
    denial = _against_median(denials, budget / len(kept) / 2, min_gap)
    rows = [
        GroupRatios(
            name,
            int(approvals.size[index]),
            approvals.figure(index),
            denials.figure(index),
            approval.figures[index],
            denial.figures[index],
            approval.status(index),
            denial.status(index),
        )
        for index, name in enumerate(names)
    ]

    def said(index: int, verb: str, counts: Counts, compared: _Compared, role: str) -> str:
        ratio, rates, other = compared.ratio[index], counts.rate, compared.reference
        return (
            f"{quoted(names[index])} is {verb} at {rates[index]:.1%}, "
            + (f"{ratio:.2f} times" if np.isfinite(ratio) else "against")
            + f" the {rates[other]:.1%} of the {role} group, {quoted(names[other])}"
        )

    approved, denied = (
        ("approved", approvals, approval, "highest"),
        ("denied", denials, denial, "median" if len(names) > 2 else "other"),
    )
    shortfall = approvals.rate[approval.reference] - approvals.rate
    excess = denials.rate - denials.rate[denial.reference]
    findings = [
        Finding("approval_ratio", names[index], shortfall[index], f"{said(index, *approved)}.")
        for index in np.flatnonzero(approval.alert).tolist()
    ] + [
        Finding("denial_ratio", names[index], excess[index], f"{said(index, *denied)}.")
        for index in np.flatnonzero(denial.alert).tolist()
    ]
    if findings:
        reading = worst_first(findings)[0].reading
    elif not shortfall.any():
        reading = f"Every group is approved at {approvals.rate[0]:.1%}."
    else:
        doubtful = int((approval.outside | denial.outside).sum())
        reading = f"At the lowest, {said(int(shortfall.argmax()), *approved)}; " + (
            f"{doubtful} of {len(names)} groups miss a limit slightly or perhaps by chance."
            if doubtful
            else "every group is within the limits."
        )
    return Ratios(reading, names[approval.reference], names[denial.reference], rows), findings


def _against_highest(counts: Counts, risk: float, min_gap: float) -> _Compared:
    """The same pair of groups must be both far apart and clearly apart.

    Otherwise a small group's luck would lend its size to a large group's significance.
    """
    groups, rate = len(counts.size), counts.rate
    ratio, figures = _ratios(counts, groups, best := int(rate.argmax()), "No group was approved.")
    own = rate[:, None]
    material = (own < FOUR_FIFTHS * rate) & (rate - own >= min_gap)
    clear = ratio_upper(counts[:, None], counts, risk / (groups - 1)) < 1
    return _Compared(best, ratio, figures, ratio < FOUR_FIFTHS, (material & clear).any(axis=1))


def _against_median(counts: Counts, risk: float, min_gap: float) -> _Compared:
    """Of two middle groups the less denied is the median, so two groups meet each other."""
    rank, rate = (len(counts.size) + 1) // 2, counts.rate
    middle = int(np.flatnonzero(rate == np.sort(rate)[rank - 1])[0])
    ratio, figures = _ratios(counts, rank, middle, "The median group had no denial.")
    lower, upper = ratios_to_rank(counts, rank, risk)
    high, low = ratio > FIVE_FOURTHS, ratio < FOUR_FIFTHS
    clear = (high & (lower > 1)) | (low & (upper < 1))
    return _Compared(
        middle, ratio, figures, high | low, clear & (abs(rate - rate[middle]) >= min_gap)
    )


def _ratios(
    counts: Counts, rank: int, reference: int, if_zero: str
) -> tuple[FloatArray, list[Figure]]:
    if not counts.events[reference]:
        return np.where(counts.events, np.inf, 1.0), [Figure(reason=if_zero)] * len(counts.size)
    ratio = counts.rate / counts.rate[reference]
    return ratio, list(map(bounded, ratio, *ratios_to_rank(counts, rank, RISK_95), strict=True))
