"""Answer a question from a product's stored decisions and outcomes."""

from dataclasses import replace
from typing import cast

import numpy as np

from counterlend.errors import InvalidInputError
from counterlend.evaluation.around_change import PERIOD_DAYS, Change
from counterlend.evaluation.book import Book
from counterlend.evaluation.on_files import ask_dml
from counterlend.evaluation.questions import Question
from counterlend_models.arrays import BoolArray, FloatArray, level_codes, normalise_level
from counterlend_models.causal.graph import build_graph
from counterlend_models.causal.identification import find_adjustment
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.evaluation.did import Method, estimate_did
from counterlend_models.evaluation.iv import estimate_iv
from counterlend_models.evaluation.rdd import MIN_ROWS, estimate_rdd
from counterlend_models.evaluation.results import Evaluation, Names

LENDING = Names("default", "lending")
_MIN_HOLDOUT_LOANS = 30
# Those who were not lent to are weighted by one over the rest of the chance.
_SUREST = 0.99


def estimate_on_log(book: Book, question: Question) -> Evaluation:
    if question.design == "rdd":
        return at_the_cutoff(book, question.bandwidth)
    if question.design == "iv":
        return by_reviewer(book, book.scored, question)
    if question.design == "dml":
        return (_of_a_feature if question.treatment else _of_lending_in_reach)(book, question)
    if question.unit:
        return _of_a_rollout(book, question)
    change = Change.of(book, book.change(question.since))
    return change.effect_on(change.defaults, question.method)


def at_the_cutoff(book: Book, bandwidth: float | None = None) -> Evaluation:
    """Whether the holdout's loans just beyond the live cut-off default more than those inside."""
    log = book.log
    log.require_maturity()
    # A release in shadow may name a cut-off that no decision has met.
    cutoff = book.eras[-1].policy.approve_below
    rows = (book.era == len(book.eras) - 1) & ~log.ruled
    # The holdout's caps and its one ticket each must narrow both sides alike.
    drawable = log.probability > 0
    alike = (
        drawable
        if (rows & drawable & log.policy_approved).any()
        else drawable | log.policy_approved
    )
    # So must the months in which it ran, or a change in the economy would pass for a jump.
    month = log.decided_on.astype("M8[M]")
    ran = np.isin(month, month[rows & drawable & ~log.policy_approved])
    observed = log.sampled & log.labels.known & alike & ran
    if (beyond := np.count_nonzero(rows & observed & log.overridden)) < MIN_ROWS:
        raise NotIdentifiedError(
            f"No outcomes on one side: the holdout has {beyond} matured loans beyond the live "
            f"cut-off, where {MIN_ROWS} are needed. A jump would only be the default rate inside "
            "it. For an earlier cut-off, give --as-of a day when it was live."
        )
    result = estimate_rdd(
        outcome=np.where(observed, book.bad, np.nan)[rows],
        running=log.pd[rows],
        cutoff=cutoff,
        bandwidth=bandwidth,
        weights=1 / np.where(observed, log.approval_probability, 1)[rows],
        names=Names("default", source="PD"),
    )
    meaning = (
        "Loans below the cut-off are the policy's and those above it the holdout's. With no "
        "jump, the level at the cut-off is what a slightly looser policy would get."
    )
    return replace(result, notes=[result.notes[-1], meaning])


def by_reviewer(book: Book, rows: BoolArray, question: Question) -> Evaluation:
    """The default rate of referrals that a lenient reviewer approves and a strict one does not."""
    rows = rows & (book.reviewer >= 0)
    if not rows.any():
        raise NotIdentifiedError("No reviewed referral has matured.")
    return estimate_iv(
        outcome=book.bad[rows],
        treatment=book.loan[rows],
        officer=book.reviewer[rows],
        # Staff and applicants both change over time, so chance is only assumed within a month.
        controls=book.columns(["vintage", *question.controls], rows),
        balance=book.columns(question.balance or ["pd", *book.product.feature_set.modelled], rows),
        clusters=book.log.applicant[rows],
        names=replace(LENDING, source="the reviewer"),
    )


def of_lending(
    book: Book, rows: BoolArray, question: Question, chance: FloatArray | None = None
) -> Evaluation:
    """The default rate were all of these applicants lent to, if the features explain who was.

    A reviewer knows more than the features do, so a loan that one approved stands for nobody.
    """
    controls = question.controls or ["pd", *book.product.feature_set.modelled]
    averaged = question.model_copy(update={"method": question.method or "aipw"})
    return _adjusted(book, rows, averaged, controls, book.loan * book.log.sampled, LENDING, chance)


def _of_lending_in_reach(book: Book, question: Question) -> Evaluation:
    """With a holdout, of those whom it or the policy could approve. With none, overlap decides."""
    log, rows = book.log, book.scored
    if not (rows & log.overridden).any():
        return of_lending(book, rows, question)
    rows = rows & (log.approval_probability > 0) & ~book.erased
    loans = np.count_nonzero(rows & log.overridden & log.sampled & log.labels.known)
    if loans < _MIN_HOLDOUT_LOANS:
        raise NotIdentifiedError(
            f"The holdout has {loans} matured loans, and it takes {_MIN_HOLDOUT_LOANS} to stand "
            "for the applicants whom the policy turned down."
        )
    chance = np.zeros(len(log))
    chance[rows] = np.minimum(1 / log.sample(rows).weigh().potential, _SUREST)
    result = of_lending(book, rows | (book.scored & book.erased), question, chance)
    assumption = (
        "Draws follow their logged probabilities, and among alike applicants take-up is unrelated "
        "to default."
    )
    return replace(result, assumption=assumption)


def _of_a_feature(book: Book, question: Question) -> Evaluation:
    name, log = question.treatment or "", book.log
    log.require_maturity()
    if name in question.controls:
        raise InvalidInputError(f"{name!r} cannot be both --treatment and --controls.")
    [treatment] = book.columns([name], np.ones(len(log), dtype=bool)).values()
    if treatment.dtype == object or name not in book.features:
        raise InvalidInputError(
            f"--treatment must be a feature that is a number or a boolean, not {name!r}."
        )
    controls = (
        question.controls
        or find_adjustment(build_graph(book.product), name, book.features).controls
    )
    result = _adjusted(
        book, log.sampled & log.labels.known, question, controls, treatment, Names("default", name)
    )
    population = "Covers the matured loans that the policy or the holdout approved, and no others."
    return replace(result, notes=[population, *result.notes])


def _adjusted(
    book: Book,
    rows: BoolArray,
    question: Question,
    controls: list[str],
    treatment: FloatArray,
    names: Names,
    chance: FloatArray | None = None,
) -> Evaluation:
    erased, rows = np.count_nonzero(rows & book.erased), rows & ~book.erased
    result = ask_dml(
        question,
        outcome=(book.bad * book.log.sampled)[rows],
        treatment=treatment[rows],
        controls=book.columns(controls, rows),
        by=book.columns(question.by, rows),
        clusters=book.log.applicant[rows],
        propensity=None if chance is None else chance[rows],
        names=names,
    )
    left_out = [f"Left out {erased:,} applications whose features were erased."] if erased else []
    return replace(result, notes=[*left_out, *result.notes])


def _of_a_rollout(book: Book, question: Question) -> Evaluation:
    """Something changed for some groups, such as states, from one day on."""
    log, unit, rows = book.log, question.unit or "", book.log.labels.known
    log.require_maturity()
    codes, levels = level_codes(book.columns([unit], rows)[unit])
    chosen = [normalise_level(level) for level in question.treated]
    if absent := [
        given for given, level in zip(question.treated, chosen, strict=True) if level not in levels
    ]:
        raise InvalidInputError(f"No matured loan has {unit} {absent[0]!r}.")
    days = (log.decided_on[rows] - np.datetime64(question.since)).astype("m8[D]").astype(np.int64)
    is_chosen = np.array([level in chosen for level in levels])[codes]
    return estimate_did(
        outcome=book.bad[rows],
        treatment=(is_chosen & (days >= 0)) * 1.0,
        unit=np.where(codes < 0, np.nan, codes),
        time=days // PERIOD_DAYS,
        method=cast(Method | None, question.method),
        names=Names("default", "the rollout"),
    )
