"""The stored results of the monitors, as Prometheus metrics. Every replica reads the same rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from prometheus_client.core import GaugeMetricFamily, Metric

from counterlend.database.console_tables import stored_reports
from counterlend.monitoring.stored import MONITORS, StoredReport, read_reports

# Each has a series at 0 while it is not raised, so that no alert is told apart from no data.
CODES = {
    "drift": (
        *("feature_missing", "unseen_category", "out_of_range", "sign_flip", "feature_shift"),
        *("score_shift", "conditional_drift", "policy_shift", "miscalibrated", "early_arrears"),
        *("override_rate", "stale_outcomes"),
    ),
    "fairness": ("approval_ratio", "denial_ratio", "band_ratio", "residual_gap", "calibration_gap"),
}
# Of the subjects of one code, and of features by their PSI. A product may have thousands.
MOST_SERIES = 20
_FAMILIES = {
    "monitor_alert": ("1 while this alert is open.", "monitor", "code", "subject"),
    "monitor_failing": ("1 if the monitor's last run failed.", "monitor"),
    "monitor_computed_timestamp_seconds": ("When it last gave a result; 0 if never.", "monitor"),
    "feature_psi": ("The population stability index of the features that moved most.", "feature"),
    "score_psi": ("The population stability index of the score.",),
    "lowest_approval_ratio": ("The lowest group's approval rate over the highest.", "attribute"),
}
type _Sample = tuple[str, tuple[str, ...], float]


@dataclass(frozen=True, slots=True)
class _Seen:
    stamp: tuple[Any, ...] | None
    running: bool
    samples: list[_Sample]


class MonitorMetrics:
    """A result can be large, so it is fetched and parsed only when its row has changed."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, str], _Seen] = {}

    def collect(self, connection: sa.Connection, products: Iterable[str]) -> list[Metric]:
        row = stored_reports.c
        query = sa.select(row.product, row.kind, row.asked_at, row.computed_at, row.failure)
        rows = connection.execute(query.where(row.kind.in_(MONITORS)))
        stamps = {(product, kind): tuple(stamp) for product, kind, *stamp in rows}
        families = {
            name: GaugeMetricFamily(f"counterlend_{name}", meaning, labels=["product", *labels])
            for name, (meaning, *labels) in _FAMILIES.items()
        }
        for product in products:
            for kind in MONITORS:
                seen, stamp = self._seen.get((product, kind)), stamps.get((product, kind))
                # A run that is killed changes no row.
                if seen is None or seen.stamp != stamp or seen.running:
                    report = read_reports(connection, product, [kind])[kind]
                    seen = _Seen(stamp, report.running, list(_samples(report)))
                    self._seen[product, kind] = seen
                for name, labels, value in seen.samples:
                    families[name].add_metric([product, *labels], value)
        return list(families.values())


def _samples(report: StoredReport) -> Iterator[_Sample]:
    kind, result, at = report.kind, report.result or {}, report.computed_at
    yield "monitor_failing", (kind,), report.failure is not None
    yield "monitor_computed_timestamp_seconds", (kind,), at.timestamp() if at else 0
    subjects: dict[str, dict[str, None]] = {code: {} for code in CODES[kind]}
    for alert in report.alerts:
        subjects.setdefault(alert["code"], {})[alert["subject"] or ""] = None
    for code, raised in subjects.items():
        for subject in list(raised)[:MOST_SERIES] or [""]:
            yield "monitor_alert", (kind, code, subject), bool(raised)
    psi = result.get("psi", {})
    for feature in sorted(psi, key=lambda name: -psi[name])[:MOST_SERIES]:
        yield "feature_psi", (feature,), psi[feature]
    if result.get("score_psi") is not None:
        yield "score_psi", (), result["score_psi"]
    for attribute in result.get("attributes", []):
        ratios = (group["approval_ratio"]["estimate"] for group in attribute["ratios"]["groups"])
        if known := [ratio for ratio in ratios if ratio is not None]:
            yield "lowest_approval_ratio", (attribute["attribute"],), min(known)
