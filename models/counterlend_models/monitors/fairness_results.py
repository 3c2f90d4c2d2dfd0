"""What the fairness report holds. Rates and gaps are fractions, and intervals are 95%."""

import datetime as dt
from dataclasses import dataclass
from typing import Literal

from counterlend_models.holdout.estimation import Figure
from counterlend_models.monitors.alerts import Alert

type Code = Literal[
    "approval_ratio", "denial_ratio", "band_ratio", "residual_gap", "calibration_gap"
]
CODES: tuple[Code, ...] = (
    "approval_ratio",
    "denial_ratio",
    "band_ratio",
    "residual_gap",
    "calibration_gap",
)
# `outside`: the estimate is beyond its limit, but the gap is slight or may be chance.
type Status = Literal["within", "outside", "alert", "too_few"]


@dataclass(frozen=True, slots=True)
class GroupRatios:
    group: str
    applicants: int
    approval_rate: Figure
    denial_rate: Figure  # an open referral is neither approved nor denied
    approval_ratio: Figure  # over the highest group's rate
    denial_ratio: Figure  # over the median group's rate
    approval_status: Status
    denial_status: Status


@dataclass(frozen=True, slots=True)
class Ratios:
    reading: str
    highest_group: str | None
    median_group: str | None
    groups: list[GroupRatios]


@dataclass(frozen=True, slots=True)
class Band:
    label: str
    from_pd: float
    to_pd: float
    applicants: int
    ratios: Ratios  # of the groups that have enough applicants in the band


@dataclass(frozen=True, slots=True)
class Stage:
    """Those to whom the service gave one answer."""

    answer: str  # approve, refer or decline
    applicants: int  # of the group
    residual: Figure  # in their final approval rate, against alike applicants of other groups


@dataclass(frozen=True, slots=True)
class Driver:
    feature: str
    gap: float  # its part of `by_policy`, in an additive approximation to the policy


@dataclass(frozen=True, slots=True)
class GroupGap:
    """The group's approval rate less that of all the other groups together."""

    group: str
    gap: Figure
    explained: Figure
    residual: Figure
    by_policy: float  # the gap in the policy's own approvals, which is part of `explained`
    drivers: list[Driver]
    stages: list[Stage]
    alert: bool


@dataclass(frozen=True, slots=True)
class Gaps:
    reading: str
    groups: list[GroupGap]


@dataclass(frozen=True, slots=True)
class GroupCalibration:
    group: str
    applicants: int  # matured, and with a chance of approval
    loans: int
    defaults: int
    predicted: float
    observed: Figure  # for all those applicants, weighted by the logged chances
    relative: Figure  # its loans' defaults over those of other groups' loans at the same PD
    alert: bool


@dataclass(frozen=True, slots=True)
class Calibration:
    reading: str
    groups: list[GroupCalibration]


@dataclass(frozen=True, slots=True)
class AttributeReport:
    """Every list of groups is in order of size, the largest first."""

    attribute: str
    reading: str
    applicants: int  # in some group
    not_given: int  # erased ones too
    not_given_approval_rate: Figure
    distinct_groups: int
    ratios: Ratios
    bands_reading: str
    bands: list[Band]
    gaps: Gaps
    calibration: Calibration
    flagged: dict[str, list[str]]  # for each code that was raised, its groups, the worst first


@dataclass(frozen=True, slots=True, kw_only=True)
class FairnessReport:
    product: str
    as_of: dt.date
    since: dt.date
    shadow: bool
    reading: str
    applications: int
    applicants: int  # each counts once, by their first application since `since`
    open_referrals: int
    # The decisions that calibration rests on, which are older.
    matured_from: dt.date | None
    matured_to: dt.date | None
    attributes: list[AttributeReport]
    alerts: list[Alert]  # at most one for each attribute and code; `subject` is the attribute
    warnings: list[str]
