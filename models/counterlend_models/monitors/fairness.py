"""The fairness report: how each protected group fares, and which differences call for action."""

from collections.abc import Iterator

import numpy as np

from counterlend_models.arrays import Columns, take_rows
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.holdout.estimation import Figure
from counterlend_models.holdout.log import DecisionLog
from counterlend_models.monitors.alerts import ERROR_BUDGET, MIN_NAMED
from counterlend_models.monitors.fairness_calibration import Matured
from counterlend_models.monitors.fairness_controls import MAX_FEATURES, Controls, Sampled
from counterlend_models.monitors.fairness_findings import alerts_of, listed, quoted, worst_first
from counterlend_models.monitors.fairness_gaps import Splitter
from counterlend_models.monitors.fairness_population import (
    MAX_GROUPS,
    MIN_COMPARED,
    Groups,
    Population,
)
from counterlend_models.monitors.fairness_ratios import band_ratios, overall_ratios
from counterlend_models.monitors.fairness_results import (
    CODES,
    AttributeReport,
    Calibration,
    FairnessReport,
)
from counterlend_models.product import Product
from counterlend_models.wording import counted

BUDGET = ERROR_BUDGET / 2
_MANY_MISSING = 0.2
_MANY_WAITING = 0.05


def fairness_report(
    log: DecisionLog, *, product: Product, features: Columns | None = None, days: int = 365
) -> FairnessReport:
    """On a log in memory, with one row of supplied `features` for each of its rows."""
    population = Population.of(log, days)
    sampled = Sampled.of(population)
    supplied = features and take_rows(features, population.rows[sampled.places])
    return report_on(log, population, sampled, supplied, product=product)


def report_on(
    log: DecisionLog,
    population: Population,
    sampled: Sampled,
    supplied: Columns | None,
    *,
    product: Product,
    shadow: bool = False,
) -> FairnessReport:
    """`supplied` holds the features of the sampled applicants only.

    The error budget is shared equally among attributes, then codes, then bands and groups.
    """
    controls = None
    if supplied and len(sampled.places) >= MIN_COMPARED:
        controls = Controls.of(log, population, sampled, product, supplied)
    splitter, as_of = Splitter(population, controls), log.labels.as_of
    matured = _matured(log, product, (as_of - population.since).days + 1, shadow)
    tested = sum(len(groups.names) > 1 for groups in population.attributes.values())
    budget = BUDGET / max(tested, 1) / len(CODES)
    attributes, alerts = [], []
    for name, groups in population.attributes.items():
        ratios, of_ratios = overall_ratios(population, groups, budget)
        bands_reading, bands, of_bands = band_ratios(population, groups, product.policy, budget)
        gaps, of_gaps = splitter.split(groups, budget)
        calibration, of_loans = (
            (Calibration(matured, []), [])
            if isinstance(matured, str)
            else matured.calibrate(log.groups[name], budget)
        )
        raised, flagged = alerts_of(name, of_ratios + of_bands + of_gaps + of_loans)
        gravest = worst_first(of_gaps or of_ratios or of_loans or of_bands)
        missing = population.approved[groups.codes < 0]
        alerts += raised
        attributes.append(
            AttributeReport(
                attribute=name,
                reading=gravest[0].reading if gravest else ratios.reading,
                applicants=len(groups.codes) - len(missing),
                not_given=len(missing),
                not_given_approval_rate=Figure.wilson(missing.mean(), len(missing))
                if len(missing) >= MIN_COMPARED
                else Figure(reason="Too few applicants lack it."),
                distinct_groups=groups.distinct,
                ratios=ratios,
                bands_reading=bands_reading,
                bands=bands,
                gaps=gaps,
                calibration=calibration,
                flagged=flagged,
            )
        )
    return FairnessReport(
        product=product.name,
        as_of=as_of,
        since=population.since,
        shadow=shadow,
        reading=_reading(population, attributes),
        applications=population.applications,
        applicants=len(population.rows),
        open_referrals=int(population.latest.waiting.sum()),
        matured_from=None if isinstance(matured, str) else matured.first_day,
        matured_to=None if isinstance(matured, str) else matured.last_day,
        attributes=attributes,
        alerts=alerts,
        warnings=[*_warnings(population, product, shadow)] if attributes else [],
    )


def _matured(log: DecisionLog, product: Product, days: int, shadow: bool) -> Matured | str:
    """Or why calibration cannot be measured."""
    if shadow:
        return "Shadow decisions made no loans, so their calibration is not measured."
    if product.outcome.purpose == "underwriter":
        return "This model predicts underwriters' rejections, which loans' outcomes cannot check."
    try:
        return Matured.of(log, days)
    except NotIdentifiedError as error:
        return str(error)


def _reading(population: Population, attributes: list[AttributeReport]) -> str:
    if not len(population.rows):
        return "There are no decisions in the window."
    if not attributes:
        return (
            f"No attribute is given for {MIN_NAMED} applicants yet. Send protected attributes in "
            "`groups` with each request."
        )
    among = counted(len(population.rows), "applicant")
    if flagged := [each.attribute for each in attributes if each.flagged]:
        return f"Among {among}, there is a material and clear disparity by {listed(flagged)}."
    if compared := [each.attribute for each in attributes if each.gaps.groups]:
        return f"Among {among}, no disparity by {listed(compared)} is both material and clear."
    return f"Too few to compare: no attribute has two groups of {MIN_COMPARED} applicants."


def _warnings(population: Population, product: Product, shadow: bool) -> Iterator[str]:
    if not shadow and (waiting := population.latest.waiting.mean()) > _MANY_WAITING:
        yield (
            f"{waiting:.0%} of applicants are referred with no review, so they are neither "
            "approved nor denied. Record the underwriters' decisions."
        )
    if len(product.features) > MAX_FEATURES:
        yield f"The gap is adjusted for the PD and only the first {MAX_FEATURES} features."
    for name, groups in population.attributes.items():
        yield from (f"{name}: {warning}" for warning in _about_groups(groups))


def _about_groups(groups: Groups) -> Iterator[str]:
    if (missing := np.mean(groups.codes < 0)) > _MANY_MISSING:
        yield f"{missing:.0%} of applicants are in no group, and those who are may be untypical."
    if unnamed := groups.distinct - len(groups.names):
        held = counted(int((groups.codes == len(groups.names)).sum()), "applicant")
        yield (
            f"{counted(unnamed, 'value is', 'values are')} not listed, with {held} in all. The "
            f"report names at most {MAX_GROUPS} groups, each of {MIN_NAMED} or more."
        ) + " Send a few broad groups, such as age bands." * (groups.distinct > MAX_GROUPS)
    for initial in (name for name in groups.names if len(name) == 1 and name.isalpha()):
        alike = (name for name in groups.names if name[0].casefold() == initial.casefold())
        words = [name for name in alike if name[1:].isalpha()]
        if len(words) == 1:
            pair = f"{quoted(initial)} and {quoted(words[0])}"
            yield f"{pair} count apart. If they are one group, send one spelling."
