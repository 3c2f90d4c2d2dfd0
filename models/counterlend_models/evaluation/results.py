"""What every design returns: the variation it used, the estimate, its checks and its plots."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np

from counterlend_models.arrays import FloatArray
from counterlend_models.wording import figure

type Design = Literal["dml", "iv", "did", "rdd", "holdout"]
type Status = Literal["passed", "failed", "untested"]
type Interval = tuple[float, float]

LEVEL = 0.05


@dataclass(frozen=True, slots=True)
class Names:
    """What to call the columns in sentences and plots."""

    outcome: str = "the outcome"
    treatment: str = "the treatment"
    source: str = ""  # the instrument, the officer or the running variable


UNNAMED = Names()


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    status: Status
    reading: str
    statistic: float | None = None
    p_value: float | None = None
    # False where a failure, however significant, is too small to raise an alert for.
    material: bool = True

    @classmethod
    def of_test(
        cls,
        name: str,
        statistic: float,
        p_value: float,
        *,
        passed: str,
        failed: str,
        material: bool = True,
    ) -> Self:
        p_value = min(float(p_value), 1.0)
        fails = p_value < LEVEL
        shown = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
        reading = f"{failed if fails else passed} ({shown})."
        status: Status = "failed" if fails else "passed"
        return cls(name, status, reading, float(statistic), p_value, bool(material))


@dataclass(frozen=True, slots=True)
class Series:
    name: str
    x: list[float] | list[str]
    y: list[float]
    intervals: list[Interval] | None = None
    joined: bool = False


@dataclass(frozen=True, slots=True)
class Plot:
    title: str
    x_title: str
    y_title: str
    series: list[Series]
    marked_x: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Evaluation:
    design: Design
    method: str
    variation: str  # what is compared with what
    assumption: str
    estimand: str  # which effect, and for whom
    estimate: float
    std_error: float
    interval: Interval  # 95%
    in_points: bool  # whether the outcome is 0 or 1, so that effects read as percentage points
    is_rate: bool = False  # whether the estimate reads as a level rather than a change
    rows: int
    checks: list[Check]
    diagnostics: dict[str, Any]
    plots: list[Plot]
    notes: list[str] = field(default_factory=list)

    def check(self, name: str) -> Check:
        return {check.name: check for check in self.checks}[name]

    @property
    def reading(self) -> str:
        low, high = self.interval
        doubt = " The data are consistent with zero." if low <= 0 <= high else ""
        return f"{self.estimand}: {self.shown(self.estimate)} (95% interval {self.span}).{doubt}"

    @property
    def span(self) -> str:
        return " to ".join(map(self.shown, self.interval))

    def shown(self, value: float) -> str:
        return f"{value:.1%}" if self.is_rate else amount(value, self.in_points)


def amount(effect: float, in_points: bool) -> str:
    if in_points:
        return f"{'+' * (effect > 0)}{figure(100 * effect)} points"
    return f"{'+' * (effect > 0)}{figure(effect)}"


def is_binary(values: FloatArray) -> bool:
    return bool(np.all((values == 0) | (values == 1)))
