"""Why the default rate changed: other applicants, or like applicants behaving otherwise."""

from dataclasses import dataclass, replace

import numpy as np

from counterlend_models.arrays import BoolArray, FloatArray, IntArray, rarer_count
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.holdout.estimation import Figure
from counterlend_models.monitors.book import Addition, Book, add_terms
from counterlend_models.monitors.drift_results import Relationship, Split
from counterlend_models.monitors.windows import Vintages, one_each, window_of

MATERIAL_LOG_ODDS = 0.2
_MIN_LOANS, _MIN_PER_OUTCOME = 50, 20
_DEFAULTS_PER_TERM = 15


@dataclass(frozen=True, slots=True)
class Compared:
    """Loans of both windows with a known outcome, one for each applicant."""

    rows: IntArray
    defaulted: BoolArray
    recent: BoolArray
    risk: FloatArray
    terms: dict[str, FloatArray]

    @property
    def controls(self) -> list[FloatArray]:
        """As many features as the defaults can carry. They absorb the model's standing errors."""
        room = rarer_count(self.defaulted) / _DEFAULTS_PER_TERM
        widths = np.cumsum([block.shape[1] for block in self.terms.values()])
        kept = list(self.terms.values())[: int((widths <= room).sum())]
        return [self.risk - self.risk.mean(), *kept]


def compared_loans(book: Book, vintages: Vintages, among: BoolArray) -> Compared:
    log = book.log
    require_two_windows(book, vintages)
    rows = one_each(log, among & log.labels.known & (vintages.current | vintages.reference))
    defaulted, recent = log.labels.defaulted[rows], vintages.current[rows]
    if rarer_count(recent) < _MIN_LOANS:
        raise NotIdentifiedError(
            f"Too few matured loans to compare: {(~recent).sum():,} earlier and {recent.sum():,} "
            f"recent, where each window needs {_MIN_LOANS}."
        )
    if rarer_count(defaulted) < _MIN_PER_OUTCOME:
        raise NotIdentifiedError(
            f"A comparison needs {_MIN_PER_OUTCOME} defaults and {_MIN_PER_OUTCOME} good loans, "
            f"and there are {defaulted.sum():,} and {(~defaulted).sum():,}."
        )
    return Compared(rows, defaulted, recent, book.risk(rows), book.terms(rows))


def require_maturity(book: Book, vintages: Vintages) -> None:
    book.log.require_maturity()
    if not vintages.current.any():
        raise NotIdentifiedError(
            "The matured loans were scored by an earlier model, and lack what the live one needs."
        )


def require_two_windows(book: Book, vintages: Vintages) -> None:
    require_maturity(book, vintages)
    if not vintages.reference.any():
        raise NotIdentifiedError("Only one vintage is mature, and a comparison needs two.")


def drift_split(book: Book, vintages: Vintages) -> tuple[Split, float]:
    """The split, and the p-value of its odds ratio.

    The rates are doubly robust estimates for all applicants whom the holdout could reach. The odds
    ratio and the relationships need no weights: the policy and the draw select on the features
    alone, which leaves default given the features as it is. Manual approvals stay out of both.
    """
    log = book.log
    try:
        loans = compared_loans(book, vintages, log.sampled)
        split = _rates(book, vintages)
    except NotIdentifiedError as error:
        return Split(reading=str(error)), 1.0
    level = add_terms(loans.defaulted, loans.controls, loans.recent.astype(float), loans.risk)
    found = [_relationship(loans, name, level) for name in loans.terms]
    return replace(
        split,
        odds_ratio=level.odds_ratio,
        relationships=sorted(found, key=lambda one: (one.p_value, -one.log_odds_change)),
    ), level.p_value


def _relationship(loans: Compared, name: str, level: Addition) -> Relationship:
    terms, recent = loans.terms[name], loans.recent.astype(float)
    base = [loans.controls[0], recent, terms]
    changed = add_terms(loans.defaulted, base, terms * recent[:, None], level.fit.log_odds)
    size = float((terms[loans.recent] @ changed.coefficients).std())
    return Relationship(name, size, changed.p_value)


def model_fits(book: Book, vintages: Vintages, name: str) -> bool:
    """Whether the live model leaves no material tie between this feature and recent defaults."""
    loans = compared_loans(book, vintages, book.log.sampled)
    terms, risk = loans.terms[name][loans.recent], loans.risk[loans.recent]
    left = add_terms(loans.defaulted[loans.recent], [risk - risk.mean()], terms, risk)
    return bool((terms @ left.coefficients).std() < MATERIAL_LOG_ODDS)


def _rates(book: Book, vintages: Vintages) -> Split:
    log, sides = book.log, (vintages.reference, vintages.current)
    chances = [log.extended_probability(rows) for rows in sides]
    # Both windows must stand for the same people, so a holdout in only one is set aside.
    everyone = all(chance[~log.policy_approved].any() for chance in chances)
    if not everyone:
        chances = [chance * log.policy_approved for chance in chances]
    figures, means, variances = [], [], []
    for chance in chances:
        sample = book.rescored.sample(chance > 0, chance)
        rate, weighted = sample.default_rate().figure, sample.weigh()
        assert sample.applicant is not None
        person = np.unique(sample.applicant, return_inverse=True)[1]
        parts = weighted.imputed, sample.pd, weighted.imputed - sample.pd
        squares = np.array([np.sum(np.bincount(person, x - x.mean()) ** 2) for x in parts])
        by_design = weighted.expected_squares.sum() * np.array([1, 0, 1])
        figures.append(rate)
        means.append(np.array([rate.estimate, sample.pd.mean()]))
        variances.append(np.maximum(squares, by_design) / len(sample.pd) ** 2)
    total, mix = (means[1] - means[0]).tolist()
    change, covariate, conditional = map(
        Figure.normal,
        (total, mix, total - mix),
        (variances[0] + variances[1]).tolist(),
        strict=True,
    )
    assert conditional.interval is not None
    low, high = (100 * end for end in conditional.interval)
    return Split(
        reading=f"The default rate of {'all' if everyone else 'approved'} applicants went from "
        f"{figures[0].estimate:.1%} to {figures[1].estimate:.1%}: {100 * mix:+z.1f} points from "
        f"the mix of applicants, and {100 * (total - mix):+z.1f} ({low:+z.1f} to {high:+z.1f}) "
        "from like applicants behaving otherwise.",
        reference=window_of(log, vintages.reference),
        current=window_of(log, vintages.current),
        population="all applicants" if everyone else "approved by the policy",
        reference_rate=figures[0],
        current_rate=figures[1],
        change=change,
        covariate=covariate,
        conditional=conditional,
    )
