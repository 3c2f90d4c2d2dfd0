"""Prometheus metrics. Under `serve`, every process writes to files that one scrape adds up."""

import asyncio
import contextlib
import os
from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import sqlalchemy as sa
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector

from counterlend.api.monitor_metrics import MonitorMetrics
from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.database.control_tables import actions
from counterlend.decisions.budget import Budget
from counterlend.decisions.records import Decision
from counterlend.errors import UnavailableError
from counterlend.evaluation.entries import list_entries
from counterlend.releases.catalogue import Catalogue
from counterlend_models.assessment import VERDICTS

_SECONDS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)
# Anything not listed is a business figure, and needs a key.
_OPEN = ("counterlend_http_", "counterlend_live_", "counterlend_registry_", "counterlend_database_")
_COUNTED_ACTIONS = {
    "release refused": ("releases_refused", "Versions that the gate refused."),
    "release awaits confirmation": ("releases_held", "Alias moves held for an admin to confirm."),
}


class Metrics:
    def __init__(self, database: Database, catalogue: Catalogue, clock: Clock) -> None:
        self._database, self._catalogue, self._clock = database, catalogue, clock
        self._registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"counterlend_{name}", meaning, labels, registry=registry)

        # Looking a series up by its labels costs more than counting in it.
        self._requests = cache(
            counter("http_requests", "Requests answered.", "route", "method", "status").labels
        )
        # Prometheus misses the rise of a series that it first sees above 0. So those that alerts
        # depend on start at 0: these now, and a product's when it goes live.
        errors = counter("http_server_errors", "Requests answered with 500 or 503.", "status")
        self._errors = {status: errors.labels(status) for status in (500, 503)}
        self._latency = cache(
            Histogram(
                "counterlend_http_request_seconds",
                "Time to answer a request.",
                ["route"],
                buckets=_SECONDS,
                registry=registry,
            ).labels
        )
        self._decisions = cache(
            counter("decisions", "Decisions stored.", "product", "mode", "decision").labels
        )
        self._sums = [
            cache(counter(name, meaning, "product").labels)
            for name, meaning in {
                "pd": "Sum of the PDs of stored decisions.",
                "holdout_tickets": "Applicants who had a chance of a draw.",
                "holdout_expected_draws": "Sum of the draw probabilities of new tickets.",
                "holdout_draws": "Applicants drawn.",
                "holdout_overrides": "Applicants drawn whom the policy would not have approved.",
            }.items()
        ]
        self._live = Gauge(
            "counterlend_live_release",
            "1 while any worker serves this release.",
            ["product", "model_version", "policy_version"],
            multiprocess_mode="livemax",
            registry=registry,
        )
        self._shown: set[tuple[str, int, int]] = set()
        self._answered: dict[tuple[str, str, int], list[float]] = defaultdict(list)
        self._monitors = MonitorMetrics()

    def count_request(self, route: str, method: str, status: int, seconds: float) -> None:
        """Counted on the loop's next turn, together with those that shared its commit."""
        if not self._answered:
            asyncio.get_running_loop().call_soon(self._count_answered)
        self._answered[route, method, status].append(seconds)

    def _count_answered(self) -> None:
        while self._answered:
            (route, method, status), times = self._answered.popitem()
            self._requests(route, method, status).inc(len(times))
            for seconds in times:
                self._latency(route).observe(seconds)
            # A 503 from /ready is its answer to a question, and fails no caller.
            if status in self._errors and route != "/ready":
                self._errors[status].inc(len(times))

    def count_decisions(self, stored: Sequence[Decision]) -> None:
        for labels, count in Tally((d.product, d.mode, d.decision) for d in stored).items():
            self._decisions(*labels).inc(count)
        for product in {decision.product for decision in stored}:
            own = [decision for decision in stored if decision.product == product]
            drawn = [d.policy_decision for d in own if d.drawn and d.ticket]
            totals = (
                sum(d.pd for d in own),
                sum(1 for d in own if d.ticket),
                sum(d.probability for d in own if d.ticket),
                len(drawn),
                len(drawn) - drawn.count("approve"),
            )
            for series, total in zip(self._sums, totals, strict=True):
                if total:
                    series(product).inc(total)

    def show_live_versions(self) -> None:
        live = {
            (name, state.release.model_version, state.release.policy_version)
            for name, state in self._catalogue.live.items()
        }
        # A series cannot be removed once other processes can read it.
        for labels in live ^ self._shown:
            self._live.labels(*labels).set(labels in live)
        for name, _, _ in live - self._shown:
            for verdict in VERDICTS:
                self._decisions(
                    name, self._catalogue.live[name].release.product.policy.mode, verdict
                )
            for series in self._sums:
                series(name)
        self._shown = live

    def render(self, *, business_of: Iterable[str] | None, is_ready: bool) -> bytes:
        """The open metrics, with the business figures of these products."""
        shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
        families = list((MultiProcessCollector(None) if shared else self._registry).collect())
        reached = "1 while the worker that answered this scrape can read the database."
        families.append(GaugeMetricFamily("counterlend_database_up", reached, value=is_ready))
        # Traffic and errors matter most when the database is down, so they do not wait for it.
        if business_of and is_ready:
            with contextlib.suppress(UnavailableError):
                families += list(self._from_database())
        allowed = set(business_of or ())
        for family in families:
            if not family.name.startswith(_OPEN):
                family.samples = [s for s in family.samples if s.labels.get("product") in allowed]
        return generate_latest(_Families([family for family in families if family.samples]))

    def _from_database(self) -> Iterator[Metric]:
        def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"counterlend_{name}", meaning, labels=["product", *labels])

        limit = gauge("holdout_budget", "This month's holdout budget.", "unit")
        spent = gauge("holdout_budget_spent", "What this month's overrides have used.", "unit")
        paused = gauge("holdout_paused", "1 while draws are paused.")
        failing = gauge(
            "identification_failing", "1 while a live check fails.", "estimate", "check"
        )
        checked = gauge("identification_checked_timestamp_seconds", "When it last ran.", "estimate")
        epsilon = gauge("holdout_epsilon", "The live policy's chance of a draw.")
        events = {
            action: CounterMetricFamily(f"counterlend_{name}", meaning, labels=["product"])
            for action, (name, meaning) in _COUNTED_ACTIONS.items()
        }
        counts = (
            sa.select(actions.c.action, actions.c.product, sa.func.count())
            .where(actions.c.action.in_(events))
            .group_by(actions.c.action, actions.c.product)
        )
        with self._database.read() as connection:
            logged = {(action, name): count for action, name, count in connection.execute(counts)}
            for name, state in self._catalogue.live.items():
                paused.add_metric([name], state.paused)
                epsilon.add_metric([name], state.release.product.holdout.epsilon)
                for action, family in events.items():
                    family.add_metric([name], logged.get((action, name), 0))
                for entry in list_entries(connection, state.release):
                    failing.add_metric([name, entry.name, entry.check], entry.status == "failed")
                    if entry.checked_at:
                        checked.add_metric([name, entry.name], entry.checked_at.timestamp())
                if budget := Budget.of(state.release.product, self._clock()):
                    unit = "money" if budget.unit == "cents" else "loans"
                    limit.add_metric([name, unit], budget.allowed)
                    spent.add_metric([name, unit], budget.spent_so_far(connection))
            monitors = self._monitors.collect(connection, self._catalogue.live)
        yield from (limit, spent, paused, epsilon, failing, checked, *events.values(), *monitors)


class _Families:
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families
