"""Prometheus metrics. Under `serve`, every process writes to files that one scrape adds up."""

import contextlib
import os
from collections import Counter as Tally
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import sqlalchemy as sa
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector

from counterlend.clock import Clock
from counterlend.database.connection import Database
from counterlend.database.control_tables import actions
from counterlend.decisions.budget import Budget
from counterlend.decisions.records import Decision
from counterlend.errors import UnavailableError
from counterlend.releases.catalogue import Catalogue

_SECONDS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)
# Anything not listed is a business figure, and needs a key.
_OPEN = ("counterlend_http_", "counterlend_live_", "counterlend_registry_")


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

    def count_request(self, route: str, method: str, status: int, seconds: float) -> None:
        self._requests(route, method, status).inc()
        self._latency(route).observe(seconds)

    def count_decisions(self, stored: Sequence[Decision]) -> None:
        for labels, count in Tally((d.product, d.mode, d.decision) for d in stored).items():
            self._decisions(*labels).inc(count)
        for product in {decision.product for decision in stored}:
            own = [decision for decision in stored if decision.product == product]
            drawn = [d.policy_decision for d in own if d.drawn and d.ticket]
            totals = (
                sum(d.pd for d in own),
                sum(d.probability for d in own if d.ticket),
                len(drawn),
                len(drawn) - drawn.count("approve"),
            )
            for series, total in zip(self._sums, totals, strict=True):
                series(product).inc(total)

    def show_live_versions(self) -> None:
        live = {
            (name, state.release.model_version, state.release.policy_version)
            for name, state in self._catalogue.live.items()
        }
        # A series cannot be removed once other processes can read it.
        for labels in live ^ self._shown:
            self._live.labels(*labels).set(labels in live)
        self._shown = live

    def render(self, *, business_of: Iterable[str] | None) -> bytes:
        """The open metrics, with the business figures of these products."""
        shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
        families = list((MultiProcessCollector(None) if shared else self._registry).collect())
        # Traffic and errors matter most when the database is down.
        with contextlib.suppress(UnavailableError):
            families += list(self._from_database()) if business_of is not None else []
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
        refused = CounterMetricFamily(
            "counterlend_releases_refused", "Versions that the gate refused.", labels=["product"]
        )
        refusals = sa.select(sa.func.count()).where(actions.c.action == "release refused")
        with self._database.read() as connection:
            for name, state in self._catalogue.live.items():
                paused.add_metric([name], state.paused)
                count = connection.scalar(refusals.where(actions.c.product == name))
                refused.add_metric([name], count or 0)
                if budget := Budget.of(state.release.product, self._clock()):
                    unit, scale = ("money", 100) if budget.unit == "cents" else ("loans", 1)
                    used = int(connection.scalar(sa.select(budget.spent())) or 0)
                    limit.add_metric([name, unit], budget.limit / scale)
                    spent.add_metric([name, unit], used / scale)
        yield from (limit, spent, paused, refused)


class _Families:
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families
