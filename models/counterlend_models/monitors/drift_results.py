"""What the drift report holds.

Every section has a `reading`. Where the data cannot support a section, the reading says why, its
figures are None and its lists are empty. Rates are shares of 1, and intervals are 95%.
"""

import datetime as dt
from dataclasses import dataclass, field
from typing import Literal

from counterlend_models.holdout.estimation import Figure
from counterlend_models.holdout.report import CalibrationBand, Performance, Segment
from counterlend_models.monitors.alerts import Alert

OverrideKind = Literal["declines_approved", "approvals_declined", "referrals_approved"]


@dataclass(frozen=True, slots=True)
class Window:
    first_day: dt.date
    last_day: dt.date
    rows: int  # that were read, which in a large log are a random sample


@dataclass(frozen=True, slots=True)
class Bin:
    label: str
    reference: float
    current: float


@dataclass(frozen=True, slots=True)
class Rates:
    reference: float | None
    current: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Distribution:
    """Of one feature, or of the score."""

    name: str
    reading: str
    against: Literal["applications", "tape"] | None = None
    psi: float | None = None
    p_value: float | None = None  # before correction
    bins: list[Bin] = field(default_factory=list)
    missing: Rates | None = None
    unseen: Rates | None = None  # categories: levels that the model pools as rare
    out_of_range: Rates | None = None  # numbers: far outside those of training
    alert: str | None = None  # the code of its alert
    follows: str | None = None  # the alerted input that explains a formula's or the score's move


@dataclass(frozen=True, slots=True, kw_only=True)
class Inputs:
    reading: str
    current: Window
    reference: Window | None = None  # None while the training tape is the reference
    score: Distribution | None = None  # the live model's, on both windows
    features: list[Distribution] = field(default_factory=list)  # the highest PSI first


@dataclass(frozen=True, slots=True)
class Relationship:
    """How far a feature's tie to default differs between the two windows of loans."""

    feature: str
    log_odds_change: float  # root mean square over the recent loans
    p_value: float  # before correction


@dataclass(frozen=True, slots=True, kw_only=True)
class Split:
    """`change = covariate + conditional`, between two windows of mature vintages."""

    reading: str
    reference: Window | None = None
    current: Window | None = None
    population: Literal["all applicants", "approved by the policy"] | None = None
    reference_rate: Figure | None = None
    current_rate: Figure | None = None
    change: Figure | None = None
    covariate: Figure | None = None
    conditional: Figure | None = None
    odds_ratio: Figure | None = None  # of default, recent against earlier, for like loans
    relationships: list[Relationship] = field(default_factory=list)


@dataclass(frozen=True, slots=True, kw_only=True)
class PolicyShift:
    """On the split's windows, over every funded loan, whoever approved it."""

    reading: str
    effect: Figure | None = None  # on the default rate of like loans
    unadjusted: float | None = None
    p_value: float | None = None
    loans: int = 0
    outside_overlap: int = 0  # left out, as the other window has none like them
    approval_rate: Rates | None = None
    # How the odds of default of manual approvals changed, over the change in like other loans'.
    manual_odds_ratio: Figure | None = None
    manual_p_value: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Calibration:
    """The live model on the latest mature vintages, with the holdout's weights."""

    reading: str
    window: Window | None = None
    approved: Segment | None = None
    holdout: Segment | None = None  # those whom the policy referred or declined
    bands: list[CalibrationBand] = field(default_factory=list)
    performance: Performance | None = None  # AUC, KS and the Brier split


@dataclass(frozen=True, slots=True)
class Probe:
    feature: str
    source: Literal["training", "outcomes"]  # the loans behind the DML estimate
    change: str
    model_response: float | None  # in PD
    estimate: Figure  # in PD
    verdict: Literal["agrees", "disagrees", "unclear"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Signs:
    reading: str
    probes: list[Probe] = field(default_factory=list)
    flipped_inputs: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class VintageArrears:
    """Loans that were 30 days late, or in default, within their first months."""

    vintage: str
    months_on_book: int
    loans: int
    late: int
    rate: Figure
    expected: float | None  # at these loans' PDs, going by the earlier vintages


@dataclass(frozen=True, slots=True, kw_only=True)
class Arrears:
    reading: str
    vintages: list[VintageArrears] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class OverrideRate:
    kind: OverrideKind
    cases: int  # in the current window
    overridden: int
    rate: Figure
    reference: float | None  # over the year before


@dataclass(frozen=True, slots=True, kw_only=True)
class Overrides:
    reading: str
    rates: list[OverrideRate] = field(default_factory=list)


@dataclass(frozen=True, slots=True, kw_only=True)
class Feed:
    reading: str
    last_report_on: dt.date | None = None  # when a report on a loan's performance last arrived
    silent_days: int | None = None
    allowed_days: int | None = None
    overdue_vintages: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Month:
    month: str
    applications: int  # scaled up, where the log was sampled
    mean_pd: float  # as scored then
    approval_rate: float  # by the policy
    override_rate: float  # of the policy's approvals and declines, reversed by a person


@dataclass(frozen=True, slots=True, kw_only=True)
class DriftReport:
    product: str
    as_of: dt.date
    model_version: int
    reading: str
    alerts: list[Alert]
    psi: dict[str, float]
    score_psi: float | None
    inputs: Inputs
    split: Split
    policy_shift: PolicyShift
    calibration: Calibration
    signs: Signs
    arrears: Arrears
    overrides: Overrides
    feed: Feed
    months: list[Month]
    notes: list[str]
