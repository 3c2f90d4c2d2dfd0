"""What lending to a set of applicants would bring, from the loans that were really made."""

from dataclasses import dataclass

import numpy as np

from counterlend_models.arrays import BoolArray, FloatArray, IntArray
from counterlend_models.assessment import REFER
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.holdout.estimation import Figure, effective_size, require_loans
from counterlend_models.holdout.log import DecisionLog
from counterlend_models.product import Economics

# A stray applicant just past the last PD that was reached should not silence a whole cut-off.
_MAX_UNREACHED_SHARE = 0.002


@dataclass(frozen=True, slots=True)
class Value:
    """Money is per application received, after take-up, so that any two sets compare."""

    applicants: int
    loans: int  # with a known outcome
    unmeasured: int  # had no chance of approval; others at the same PD stand in where they can
    default_rate: Figure
    loss: Figure
    profit: Figure


@dataclass(frozen=True, slots=True)
class _Money:
    imputed: FloatArray  # per applicant, and unbiased for what approving them would bring
    # The variance that the design implies, which a few lucky loans cannot make look small.
    variance: FloatArray


class Valuation:
    """Doubly robust values of approving any of the matured applicants among `rows`.

    A good loan earns the margin on the amount funded, and a bad one loses the loss given default.
    An unknown amount counts as the mean of the known ones, or as 1 where there are none.
    """

    def __init__(self, log: DecisionLog, rows: BoolArray, economics: Economics) -> None:
        rows = rows & log.labels.matured
        probability = log.extended_probability(rows)
        self._log, self._economics, self._matured = log, economics, rows
        self._applications = int(rows.sum())
        self._unreached = rows & (probability == 0)
        self._unmeasured = rows & (log.approval_probability == 0)
        self._rows = np.flatnonzero(probability > 0)
        self._applicant = log.applicant[self._rows]
        self._refusal: str | None = None
        try:
            self._sample = log.sample(probability > 0, probability)
            self._weighted = self._sample.weigh()
        except NotIdentifiedError as error:
            self._refusal = str(error)
            return
        self._loss, self._profit = self._price(log, economics)

    def _amounts(self, rows: IntArray) -> tuple[FloatArray, FloatArray]:
        """What was asked for, and what was lent."""
        log, stated = self._log, self._log.amount[self._rows]
        if np.isnan(stated).all():
            return np.ones(len(rows)), log.labels.funded[rows].astype(float)
        typical = float(np.nanmean(stated))
        asked, lent = (np.nan_to_num(x[rows], nan=typical) for x in (log.amount, log.lent))
        return asked, lent

    def _price(self, log: DecisionLog, economics: Economics) -> tuple[_Money, _Money]:
        sample, weighted, rows = self._sample, self._weighted, self._rows
        (amount, actual), funded = self._amounts(rows), log.labels.funded[rows]
        offer = log.sampled[rows] / sample.probability
        lent, lost, variance = np.empty((3, len(rows)))
        for side in weighted.strata:
            weight = offer[side] * len(side) / offer[side].sum()
            seen, fitted = sample.observed[side], weighted.fitted[side]
            take_up = weight @ actual[side] / (weight @ amount[side] or 1)
            expected = take_up * amount[side]
            lent[side] = expected + weight * (actual[side] - expected)
            # Loans with a known outcome also stand for the funded ones that lack it.
            surprise = (
                seen * (sample.defaulted[side] - fitted) * (weight @ funded[side]) / (weight @ seen)
            )
            lost[side] = lent[side] * fitted + weight * actual[side] * surprise
            # Two defaults and two good loans more (Agresti and Coull, 1998) keep this above 0.
            cautious = (fitted * seen.sum() + 2) / (seen.sum() + 4)
            variance[side] = expected**2 * cautious * (1 - cautious) * weighted.potential[side]
        severity, margin = economics.loss_given_default, economics.margin
        return (
            _Money(severity * lost, severity**2 * variance),
            _Money(margin * lent - (margin + severity) * lost, (margin + severity) ** 2 * variance),
        )

    def of(self, approve: BoolArray) -> Value:
        return self.of_nested((~approve).astype(np.int64), 1)[0]

    def of_nested(self, step: IntArray, steps: int) -> list[Value]:
        """For each k below `steps`, the value of approving the rows whose `step` is at most k."""
        sums = _RunningSums(step[self._rows], steps, self._applicant)
        unreached, unmeasured = (
            np.bincount(step[rows], minlength=steps).cumsum()[:steps].tolist()
            for rows in (self._unreached, self._unmeasured)
        )
        ones = np.ones(len(self._rows))
        reached = sums.total(ones)
        loans = np.zeros(steps) if self._refusal else sums.total(self._sample.observed * ones)
        figures = None if self._refusal else self._figures(sums, reached)
        values = []
        for k in range(steps):
            applicants = int(reached[k]) + unreached[k]
            try:
                if figures is None:
                    raise NotIdentifiedError(self._refusal)
                _require_reach(unreached[k], applicants)
                require_loans(int(loans[k]))
                measured = figures[k]
            except NotIdentifiedError as error:
                measured = (Figure(reason=str(error)),) * 3
            values.append(Value(applicants, int(loans[k]), unmeasured[k], *measured))
        return values

    def manual_profit(self) -> Figure:
        """What people's approvals added to the policy's, per application."""
        try:
            return self._total(self._by_hand(self._matured), np.zeros(len(self._log)))
        except NotIdentifiedError as error:
            return Figure(reason=str(error))

    def gain(self, approve: BoolArray, *, unreviewed: BoolArray) -> Figure:
        """The change in profit per application from what the lender did, draws apart.

        People's approvals among the `unreviewed` are given up, and the rest stay as they were.
        Those whom both policies treat alike add no noise.
        """
        instead_of = self._log.policy_approved
        try:
            change = -self._by_hand(unreviewed)
            either = approve | instead_of
            _require_reach(
                int((self._unreached & (approve != instead_of)).sum()),
                int(either[self._rows].sum() + (either & self._unreached).sum()),
            )
        except NotIdentifiedError as error:
            return Figure(reason=str(error))
        sign = (approve.astype(float) - instead_of)[self._rows]
        variance = np.zeros(len(change))
        change[self._rows] += sign * self._profit.imputed
        variance[self._rows] = sign**2 * self._profit.variance
        return self._total(change, variance)

    def _by_hand(self, among: BoolArray) -> FloatArray:
        """Each applicant's profit on a loan that neither the policy nor a draw approved.

        Such loans say nothing of other applicants, but what they earned is a fact. A drawn
        applicant never met an underwriter, so those who lost the draw stand for them.
        """
        if self._refusal:
            raise NotIdentifiedError(self._refusal)
        log, labels = self._log, self._log.labels
        among = among & self._matured & ~log.policy_approved
        if (among & (log.verdict == REFER) & (log.probability == 1)).any():
            raise NotIdentifiedError(
                "Not identified: some referrals were sure to be drawn, so nothing shows what "
                "underwriters would have done with them."
            )
        rows = np.flatnonzero(among & labels.funded & ~log.drawn & (log.probability < 1))
        bad = np.where(labels.known[rows], labels.defaulted[rows], log.pd[rows])
        per_unit = self._economics.profit_per_unit(bad)
        profit = np.zeros(len(log))
        profit[rows] = self._amounts(rows)[1] * per_unit / (1 - log.probability[rows])
        return profit

    def _total(self, imputed: FloatArray, variance: FloatArray) -> Figure:
        """The mean per application of money that is given for every row of the log."""
        rows = np.flatnonzero((imputed != 0) | (variance > 0))
        sums = _RunningSums(np.zeros(len(rows), dtype=np.int64), 1, self._log.applicant[rows])
        return self._mean(sums, _Money(imputed[rows], variance[rows]))[0]

    def _figures(
        self, sums: _RunningSums, reached: FloatArray
    ) -> list[tuple[Figure, Figure, Figure]]:
        weighted, count = self._weighted, np.maximum(reached, 1)
        imputed, ones = weighted.imputed, np.ones(len(self._rows))
        rate = sums.total(imputed) / count
        squares = (
            sums.product(imputed, imputed)
            - 2 * rate * sums.product(imputed, ones)
            + rate**2 * sums.product(ones, ones)
        )
        squares = np.maximum(squares, sums.total(weighted.expected_squares))
        spread = np.maximum(sums.total(weighted.weight**2), sums.total(weighted.potential))
        rates = [
            Figure.wilson(p, effective_size(rate=p, variance=variance, kish=kish))
            for p, variance, kish in zip(
                rate, squares / count**2, count**2 / np.maximum(spread, count), strict=True
            )
        ]
        losses, profits = self._mean(sums, self._loss, low=0), self._mean(sums, self._profit)
        return list(zip(rates, losses, profits, strict=True))

    def _mean(self, sums: _RunningSums, money: _Money, low: float = -np.inf) -> list[Figure]:
        count, total = self._applications, sums.total(money.imputed)
        squares = sums.product(money.imputed, money.imputed) - total**2 / count
        variances = np.maximum(squares, sums.total(money.variance)) / count**2
        return [Figure.normal(x, v, low) for x, v in zip(total / count, variances, strict=True)]


def _require_reach(unreached: int, applicants: int) -> None:
    if unreached > _MAX_UNREACHED_SHARE * applicants:
        raise NotIdentifiedError(
            f"Not identified: {unreached:,} of these {applicants:,} applicants met a hard rule or "
            "have a PD at which the holdout has no evidence."
        )


class _RunningSums:
    """Sums over the rows up to each step, in one pass however many steps there are."""

    def __init__(self, step: IntArray, steps: int, applicant: IntArray) -> None:
        self._step, self._steps = step, steps
        inside = np.flatnonzero(step < steps)
        _, person, sizes = np.unique(applicant[inside], return_inverse=True, return_counts=True)
        repeats = inside[sizes[person] > 1]
        self._repeats = repeats[np.lexsort((step[repeats], applicant[repeats]))]
        owners = applicant[self._repeats]
        self._first = owners.searchsorted(owners)

    def total(self, values: FloatArray) -> FloatArray:
        return np.bincount(self._step, values, self._steps)[: self._steps].cumsum(dtype=float)

    def product(self, x: FloatArray, y: FloatArray) -> FloatArray:
        """The sum over applicants of (their total of x) × (their total of y)."""
        terms, rows = x * y, self._repeats
        terms[rows] += x[rows] * self._earlier(y[rows]) + y[rows] * self._earlier(x[rows])
        return self.total(terms)

    def _earlier(self, values: FloatArray) -> FloatArray:
        before = values.cumsum() - values
        own: FloatArray = before - before[self._first]
        return own
