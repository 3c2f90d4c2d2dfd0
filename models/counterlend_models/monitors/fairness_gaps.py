"""Split a gap in final approvals into what the features explain and what they do not.

The service's answer follows from the features and a random draw, so it is explained by
construction. What can go unexplained is what people then do. So among those given each answer,
partially linear DML (Chernozhukov and others 2018) compares a group with alike applicants of the
other groups. The residual is the sum of those three differences, each times the share of the group
that got that answer. It is no proof of discrimination: people may see facts that no feature holds.
"""

from dataclasses import dataclass

import numpy as np

from counterlend_models.arrays import BoolArray, FloatArray, IntArray
from counterlend_models.assessment import VERDICTS
from counterlend_models.evaluation.segments import Scores
from counterlend_models.holdout.estimation import Figure
from counterlend_models.monitors.alerts import MIN_NAMED
from counterlend_models.monitors.fairness_bounds import RISK_95, Counts, bounded, difference_reach
from counterlend_models.monitors.fairness_controls import Controls, partial_out
from counterlend_models.monitors.fairness_findings import (
    MIN_GAP,
    MIN_LOCAL_GAP,
    Finding,
    points,
    quoted,
    worst_first,
)
from counterlend_models.monitors.fairness_population import Groups, Population, comparable
from counterlend_models.monitors.fairness_ratios import TOO_FEW
from counterlend_models.monitors.fairness_results import Driver, Gaps, GroupGap, Stage

_MIN_STAGE = 50
# Of the variance of membership. With less, the group has almost no alike applicants outside it.
_MIN_UNEXPLAINED = 0.1
_DRIVERS = 3
_MIN_DRIVER = 0.002
_PAST = "approved", "referred", "declined"
_AUTOMATIC = (
    "People treated everyone with the same answer alike, so the residual is zero by construction."
)
_NO_FEATURES = "The applicants' features are not available."
_SMALL_STAGE = "Too few applicants got this answer."
_NO_OVERLAP = "The features all but tell who is in this group, so it has no alike applicants."


@dataclass(frozen=True, slots=True)
class _Residual:
    """Within one stage. Where it is unknown, it could be anything."""

    estimate: float = 0.0
    reach: tuple[float, float] = (1.0, 1.0)
    clear: bool = False
    reason: str | None = None

    @property
    def figure(self) -> Figure:
        return Figure(reason=self.reason) if self.reason else _gap(self.estimate, self.reach)


class Splitter:
    """Fits once what every attribute shares."""

    def __init__(self, population: Population, controls: Controls | None) -> None:
        self._population, self._controls = population, controls
        self._designs: dict[int, FloatArray] = {}
        if controls is not None:
            self._effects = controls.effects(population.latest.by_policy[controls.sampled.places])

    def split(self, groups: Groups, budget: float) -> tuple[Gaps, list[Finding]]:
        population, latest = self._population, self._population.latest
        final, policy = groups.count(population.approved), groups.count(latest.by_policy)
        if len(kept := comparable(final)) < 2:
            return Gaps(TOO_FEW, []), []
        counts = [groups.count(population.approved, latest.answer == each) for each in range(3)]
        risk = budget / len(kept) / len(counts)
        stages = [self._stage(groups, kept, *each, risk) for each in enumerate(counts)]
        gaps, by_policy = final.rate - final.others.rate, policy.rate - policy.others.rate
        reaches = difference_reach(final, final.others, RISK_95).T
        rows, findings = [], []
        for index, *residuals in zip(kept.tolist(), *stages, strict=True):
            name, sizes = groups.names[index], np.array([each.size[index] for each in counts])
            shares, gap = sizes / sizes.sum(), _gap(gaps[index], reaches[index])
            found = _findings(name, shares, residuals)
            findings += found
            assert gap.interval is not None
            differs = gap.interval[0] > 0 or gap.interval[1] < 0
            rows.append(
                GroupGap(
                    name,
                    gap,
                    *_split(gaps[index], reaches[index], shares, residuals),
                    float(by_policy[index]),
                    self._drivers(groups, index, by_policy[index]) if differs else [],
                    list(
                        map(
                            Stage,
                            VERDICTS,
                            sizes.tolist(),
                            (each.figure for each in residuals),
                            strict=True,
                        )
                    ),
                    bool(found),
                )
            )
        worst = rows[int((gaps + reaches[:, 1])[kept].argmin())]
        reading = worst_first(findings)[0].reading if findings else _reading(worst)
        return Gaps(reading, rows), findings

    def _stage(
        self, groups: Groups, kept: IntArray, answer: int, everyone: Counts, risk: float
    ) -> list[_Residual]:
        if everyone.events.sum() in (0, everyone.size.sum()):
            return [_Residual(reach=(0, 0), reason=_AUTOMATIC)] * len(kept)
        if self._controls is None:
            return [_Residual(reason=_NO_FEATURES)] * len(kept)
        population, places = self._population, self._controls.sampled.places
        inside = population.latest.answer[places] == answer
        codes, approved = groups.codes[places[inside]], population.approved[places[inside]]
        if (given := codes >= 0).sum() < _MIN_STAGE:
            return [_Residual(reason=_SMALL_STAGE)] * len(kept)
        if answer not in self._designs:
            self._designs[answer] = self._controls.design(inside, approved)
        counts = Counts.of(codes[given], approved[given], len(everyone.size))
        design = self._designs[answer][given]
        return _adjusted(design, codes[given], approved[given], counts, kept, risk)

    def _drivers(self, groups: Groups, index: int, by_policy: float) -> list[Driver]:
        if self._controls is None or abs(by_policy) < MIN_GAP:
            return []
        sampled = self._controls.sampled
        codes = groups.codes[sampled.places]
        sides = np.array([codes == index, (codes != index) & (codes >= 0)]) / sampled.chance
        if not sides.any(axis=1).all():
            return []
        own, others = sides @ self._effects / sides.sum(axis=1, keepdims=True)
        parts = (own - others) * np.sign(by_policy)
        return [
            Driver(self._controls.names[each], float((own - others)[each]))
            for each in np.argsort(-parts)[:_DRIVERS]
            if parts[each] >= _MIN_DRIVER
        ]


def _adjusted(
    design: FloatArray,
    codes: IntArray,
    approved: BoolArray,
    counts: Counts,
    kept: IntArray,
    risk: float,
) -> list[_Residual]:
    """A normal interval fails for a small group and a rare reversal.

    So the unadjusted difference's exact bounds are used, widened by what adjusting costs.
    """
    targets = np.column_stack([approved, codes[:, None] == kept]).astype(np.float64)
    left, others = partial_out(design, targets), counts.others
    y, found = left[:, 0], []
    shown, strict = (difference_reach(counts, others, each) for each in (RISK_95, risk))
    # Near a rate of 1 the reach upwards is so short that the least adjustment would pass it. So a
    # gap that is clear only once adjusted must pass the longer reach.
    is_plain = counts.rate - others.rate + strict[1] < 0
    needed = np.where(is_plain, strict[1], strict.max(axis=0))
    for index, t, member in zip(kept, left.T[1:], targets.T[1:], strict=True):
        sizes = np.array([counts.size[index], others.size[index]])
        if sizes.min() < MIN_NAMED:
            found.append(_Residual(reason=_SMALL_STAGE))
        elif (unexplained := (t @ t) / len(t) / member.var()) < _MIN_UNEXPLAINED:
            found.append(_Residual(reason=_NO_OVERLAP))
        else:
            estimate, error = Scores(t * y, t * t, None).effect()
            rates = (np.array([counts.events[index], others.events[index]]) + 1) / (sizes + 2)
            plain = (rates * (1 - rates) / sizes).sum()
            cost = (
                max(1, error**2 / plain, y.var() / max(approved.var(), 1e-9) / unexplained) ** 0.5
            )
            below, above = cost * shown[:, index]
            found.append(_Residual(estimate, (below, above), estimate + cost * needed[index] < 0))
    return found


def _split(
    gap: float, gap_reach: FloatArray, shares: FloatArray, residuals: list[_Residual]
) -> tuple[Figure, Figure]:
    """The explained part and the residual."""
    met = [each for each, share in zip(residuals, shares, strict=True) if share]
    if reasons := [each.reason for each in met if each.reason != _AUTOMATIC]:
        if all(reasons):
            return (Figure(reason=reasons[0]),) * 2
    else:
        return _gap(gap, gap_reach), Figure(reason=_AUTOMATIC)
    residual = float(shares @ [each.estimate for each in residuals])
    parts = shares[:, None] * [each.reach for each in residuals]
    unknown = np.array([each.reason is not None for each in residuals])
    reach = np.linalg.norm(parts[~unknown], axis=0) + parts[unknown].sum(axis=0)
    # The gap and the residual rise together, so treating them as independent errs on the wide side.
    return _gap(gap - residual, np.hypot(gap_reach, reach[::-1])), _gap(residual, reach)


def _gap(estimate: float, reach: FloatArray | tuple[float, float]) -> Figure:
    return bounded(estimate, max(estimate - reach[0], -1), min(estimate + reach[1], 1))


def _findings(name: str, shares: FloatArray, residuals: list[_Residual]) -> list[Finding]:
    return [
        Finding(
            "residual_gap",
            name,
            -share * each.estimate,
            f"Among those whom the service {past}, {quoted(name)} ends up approved "
            f"{points(each.estimate)} less often than alike applicants of other groups, which "
            f"takes {points(share * each.estimate)} off its approval rate.",
        )
        for past, share, each in zip(_PAST, shares.tolist(), residuals, strict=True)
        if each.clear and (-each.estimate >= MIN_LOCAL_GAP or -share * each.estimate >= MIN_GAP)
    ]


def _reading(row: GroupGap) -> str:
    gap, explained, residual = row.gap.estimate or 0, row.explained.estimate, row.residual.estimate
    if row.gap.interval and row.gap.interval[1] >= 0:
        return "No group is clearly approved less than the others, and no residual raises an alert."
    start = f"{quoted(row.group)} is approved {points(gap)} less than the other groups"
    if explained is None:
        return f"{start}, which cannot be split. {row.explained.reason}"
    chiefly = f" (chiefly {row.drivers[0].feature})" if row.drivers else ""
    if residual is None:
        return f"{start}, all through the features{chiefly} and the draw: people added nothing."
    if explained >= 0:
        return f"{start}; the features do not explain it, but it is too slight or unsure to alert."
    return (
        f"{start}; the features{chiefly} account for {points(explained)}, and the residual "
        "raises no alert."
    )
