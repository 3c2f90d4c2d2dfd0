"""Every design that applies to a change of cut-off, each giving marginal loans' default rate.

An applicant with no loan cannot default. So the effect of lending on default, which each design
estimates for its own applicants, is the default rate of the loans to them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date

from counterlend.evaluation.around_change import Change
from counterlend.evaluation.book import Book
from counterlend.evaluation.on_log import LENDING, by_reviewer, of_lending
from counterlend.evaluation.questions import Question
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.evaluation.inference import interval_around
from counterlend_models.evaluation.iv import MIN_F
from counterlend_models.evaluation.rdd import estimate_rdd
from counterlend_models.evaluation.results import Check, Design, Evaluation, Plot, Series
from counterlend_models.holdout.draw_check import check_draws
from counterlend_models.holdout.log import DecisionLog
from counterlend_models.product import Policy


@dataclass(frozen=True, slots=True)
class Attempt:
    design: Design
    population: str
    result: Evaluation | None
    refusal: str | None


@dataclass(frozen=True, slots=True)
class SideBySide:
    changed_on: date
    before: float
    after: float
    applications: int  # matured, with a PD between the two
    mean_pd: float | None
    break_even: float
    attempts: list[Attempt]

    @property
    def heading(self) -> str:
        scored = f", with a mean PD of {self.mean_pd:.1%}" if self.mean_pd is not None else ""
        return (
            f"On {self.changed_on} the approval cut-off moved from {self.before:.2%} to "
            f"{self.after:.2%}. {self.applications:,} matured applications lie between the "
            f"two{scored}. Each design estimates the default rate of marginal loans, which break "
            f"even at {self.break_even:.1%}."
        )

    @property
    def plot(self) -> Plot:
        found = [each.result for each in self.attempts if each.result]
        designs: list[str] = [result.design for result in found]
        rates = Series(
            "Estimate", designs, [r.estimate for r in found], intervals=[r.interval for r in found]
        )
        even = Series("Break-even", designs, [self.break_even] * len(found), joined=True)
        return Plot("Default rate of marginal loans", "Design", "Default rate", [rates, even])


def compare_designs(book: Book, since: date | None = None) -> SideBySide:
    change = Change.of(book, book.change(since))
    old, new = book.eras[change.era - 1 : change.era + 1]
    usual = Question(design="dml", product=book.product.name)
    between = "between the two cut-offs"
    designs: dict[Design, tuple[str, Callable[[], Evaluation]]] = {
        "holdout": (f"{between}, drawn at random", lambda: _holdout(change)),
        "did": (f"{between}, whom the change added or removed", lambda: _per_loan(change)),
        "rdd": ("at the new cut-off", lambda: _fuzzy(change, new.policy)),
        "iv": ("referred, on whom reviewers differ", lambda: by_reviewer(book, change.rows, usual)),
        "dml": (f"{between}, adjusted for features", lambda: of_lending(book, change.moved, usual)),
    }
    attempts = []
    for design, (population, run) in designs.items():
        try:
            estimand = f"Default rate of loans to applicants {population}"
            attempts.append(
                Attempt(design, population, replace(run(), estimand=estimand, is_rate=True), None)
            )
        except NotIdentifiedError as refusal:
            attempts.append(Attempt(design, population, None, str(refusal)))
    pd, economics = book.log.pd[change.moved], book.product.economics
    return SideBySide(
        new.began_on,
        old.policy.approve_below,
        new.policy.approve_below,
        len(pd),
        float(pd.mean()) if len(pd) else None,
        economics.margin / (economics.margin + economics.loss_given_default or 1.0),
        attempts,
    )


def draw_check(log: DecisionLog) -> Check:
    found = check_draws(log)
    if not found.expected and not found.impossible:
        return Check("draws", "untested", "Nobody has had a chance of a draw yet.")
    counts = f"{found.drawn:,} were drawn, where {found.expected:,.1f} were expected"
    if found.passed:
        return Check("draws", "passed", f"{counts}.", found.drawn - found.expected)
    reading = f"{counts}, and the draws do not match their probabilities. See the holdout report."
    return Check("draws", "failed", reading, found.drawn - found.expected)


def _holdout(change: Change) -> Evaluation:
    log = change.book.log
    rows = change.moved & ~log.policy_approved & (log.probability > 0)
    if not rows.any():
        raise NotIdentifiedError("The holdout could reach nobody between the two cut-offs.")
    sample = log.sample(rows)
    rate = sample.default_rate()
    estimate, interval = rate.figure.estimate, rate.figure.interval
    assert estimate is not None
    assert interval is not None
    return Evaluation(
        design="holdout",
        method="doubly robust",
        variation=f"Uses the {sample.observed.sum():,} loans that the holdout made at random "
        "between the two cut-offs.",
        assumption="Draws follow their logged probabilities, and at a given PD take-up is "
        "unrelated to default.",
        estimand="",
        estimate=estimate,
        std_error=math.sqrt(estimate * (1 - estimate) / rate.effective_loans),
        interval=interval,
        in_points=True,
        rows=int(rows.sum()),
        checks=[draw_check(log)],
        diagnostics={"effective_loans": rate.effective_loans},
        plots=[],
    )


def _per_loan(change: Change) -> Evaluation:
    """The change in defaults over the change in loans, with the delta method's error."""
    book, bad = change.book, change.defaults
    defaults, loans = change.effect_on(bad), change.effect_on(book.loan)
    if loans.estimate**2 < MIN_F * loans.std_error**2:
        raise NotIdentifiedError("The change barely moved the number of loans.")
    rate = defaults.estimate / loans.estimate
    rest = change.effect_on(bad - rate * book.loan)
    error = rest.std_error / abs(loans.estimate)
    moved = (
        f"Per 100 applicants, loans changed by {100 * loans.estimate:+.1f} and defaults by "
        f"{100 * defaults.estimate:+.1f}."
    )
    return replace(
        defaults,
        estimate=rate,
        std_error=error,
        interval=interval_around(rate, error, rest.diagnostics["degrees_of_freedom"]),
        notes=[moved, *defaults.notes],
    )


def _fuzzy(change: Change, policy: Policy) -> Evaluation:
    book, rows, cutoff = change.book, change.rows & change.after, policy.approve_below
    if policy.decline_from > cutoff:
        # Lending jumps again where referrals end, which a line must not be fitted across.
        rows &= book.log.pd < policy.decline_from
    return estimate_rdd(
        outcome=book.bad[rows],
        treatment=book.loan[rows],
        running=book.log.pd[rows],
        cutoff=cutoff,
        names=replace(LENDING, source="PD"),
    )
