"""The holdout and cut-off reports, for a terminal."""

from collections.abc import Sequence

from counterlend.cli.terminal import percent, percent_with_interval, print_table, say
from counterlend_models.holdout.cutoffs import Comparison, CutOff, CutOffReport
from counterlend_models.holdout.estimation import Figure
from counterlend_models.holdout.report import Cost, HoldoutReport, Performance, Segment
from counterlend_models.holdout.valuation import Value
from counterlend_models.wording import counted

_CUTOFFS_SHOWN = 15


def print_holdout(report: HoldoutReport) -> None:
    declined, draws, unmeasured = report.declined, report.draws, report.unmeasured
    due = report.next_vintage_due_on
    say(
        f"As of {report.as_of}: {counted(report.applications, 'application')}, "
        f"{report.matured:,} of them in mature vintages."
        + (f" The next vintage is due on {due}." if due else ""),
        f"The declined applicants' default rate is unknown. {declined.default_rate.reason}"
        if declined.default_rate.reason
        else f"Declined applicants default at {percent_with_interval(declined.default_rate)}, "
        f"where the model predicted {percent(declined.predicted)}. This rests on "
        f"{declined.loans:,} holdout loans, worth {declined.effective_loans:,.0f} with their "
        "weights. Intervals are 95%.",
    )
    if report.matured:
        _print_measurements(report)
        say(
            f"Unmeasured: {counted(unmeasured.applicants, 'matured applicant')} "
            f"({unmeasured.share:.1%}) had no chance of a draw. "
            f"{unmeasured.hard_rule:,} met a hard rule, and "
            f"{unmeasured.not_drawable:,} a cap, a pause, a spent budget or a used ticket. "
            f"{counted(unmeasured.manual_approvals, 'approval')} came from a person or a later "
            "revision; those are not random, so they are left out."
        )
    say(
        _cost(report.cost),
        f"Draws: {draws.drawn:,}, where the logged probabilities sum to {draws.expected:,.1f}. "
        f"The check {'passes' if draws.passed else 'FAILS'}.",
    )
    _close(report.assumptions if report.matured else (), report.warnings)


def _print_measurements(report: HoldoutReport) -> None:
    header = ["Applicants", "Loans", "Defaults", "Predicted", "Default rate"]
    segments = {
        "Approved": report.approved,
        "Referred": report.referred,
        "Declined": report.declined,
    }
    print_table(
        ["Policy", *header],
        ([name, *_segment(segment)] for name, segment in segments.items()),
        "By the policy's decision",
    )
    print_table(
        ["PD", *header],
        ([f"{b.from_pd:.0%}–{b.to_pd:.0%}", *_segment(b.measured)] for b in report.calibration),
        "Calibration",
    )
    sides = report.all_applicants, report.approved_only
    names = "AUC", "KS", "Brier score", "  reliability", "  − resolution", "  + uncertainty"
    print_table(
        ["", "All applicants", "Approved only"],
        zip((*names, "  + within bands"), *map(_performance, sides), strict=True),
        "The model's performance",
    )
    figures = [segment.default_rate for segment in segments.values()]
    figures += [band.measured.default_rate for band in report.calibration]
    _explain_gaps([*figures, *(side.auc for side in sides)])


def _segment(segment: Segment) -> list[str]:
    counts = (f"{count:,}" for count in (segment.applicants, segment.loans, segment.defaults))
    return [*counts, percent(segment.predicted), percent_with_interval(segment.default_rate)]


def _performance(side: Performance) -> list[str]:
    parts = "brier", "reliability", "resolution", "uncertainty", "within_bands"
    split = (f"{getattr(side.brier, part):.4f}" if side.brier else "-" for part in parts)
    return [_with_interval(side.auc, ".3f"), _with_interval(side.ks, ".3f"), *split]


def _cost(cost: Cost) -> str:
    counts = (
        f"Cost: the holdout approved {cost.overrides:,} whom the policy would not. "
        f"{counted(cost.funded, 'was', 'were')} funded and {counted(cost.settled, 'has', 'have')} "
        f"settled, {cost.defaults:,} of them in default."
    )
    if cost.later_defaults:
        counts += f" That includes {cost.later_defaults:,} that defaulted after the horizon."
    if cost.net_cost is None:
        return counts
    return (
        f"{counts} The settled loans lost {cost.loss:,.0f} and earned {cost.margin_earned:,.0f}, a "
        f"net {'cost' if cost.net_cost >= 0 else 'gain'} of {abs(cost.net_cost):,.0f}. Of the "
        f"{cost.amount_lent:,.0f} lent, {cost.amount_unsettled:,.0f} is unsettled, with an "
        f"expected loss of {cost.expected_loss_unsettled:,.0f}."
    )


def print_cutoff(report: CutOffReport) -> None:
    advice = report.recommendation
    # Without amounts, money is a fraction of one loan.
    largest = max(abs(point.value.loss.estimate or 0) for point in report.cutoffs)
    money = ",.0f" if largest >= 100 else ",.1f" if largest >= 10 else ".4f"
    say(
        f"As of {report.as_of}, on {counted(report.applications, 'application')}. Money is "
        f"{report.money_unit}, and intervals are 95%.",
        f"Loss and profit price the first {report.horizon_months} months only, in which "
        f"{report.defaults:,} matured loans defaulted. Another {report.later_defaults:,} are known "
        "to have defaulted later, and count here as earning the margin.",
        f"The logged policy approves {report.logged_approval_rate:.1%}. "
        + _value(report.logged, money)
        + _by_hand(report, money),
    )
    shown = _spread(report.cutoffs, advice.approve_below)
    print_table(
        ["PD below", "Approved", "In / out", "Default rate", "Profit"],
        (
            [
                f"{point.approve_below:.3g}" + " *" * (point.approve_below == advice.approve_below),
                percent(point.approval_rate),
                f"+{point.swap_in:,} −{point.swap_out:,}",
                percent_with_interval(point.value.default_rate),
                _with_interval(point.value.profit, money),
            ]
            for point in shown
        ),
        f"{len(shown)} of {len(report.cutoffs)} cut-offs; --json has all, with loss and parity",
    )
    _explain_gaps([point.value.profit for point in shown])
    if report.draft:
        say(f"The draft {_comparison(report.draft, money)}")
    if advice.held_out is None:
        say(f"No cut-off is recommended. {advice.reason}")
    else:
        baseline = "the logged policy" + " with its manual approvals" * (
            report.manual_approvals > 0
        )
        say(
            f"* Recommended: approve_below = decline_from = {advice.approve_below:g}, chosen on "
            f"{advice.chosen_on:,} applications. On the other {advice.valued_on:,}, it "
            + _comparison(advice.held_out, money),
            f"That is clearly more profitable than {baseline}."
            if advice.clearly_better
            else f"The data do not show that it is more profitable than {baseline}.",
        )
        if report.min_parity is not None or report.max_default_rate is not None:
            say(
                "Your limits bound the choice. By chance, the figures for the others can miss them."
            )
    _close(report.assumptions, report.warnings)


def _spread(cutoffs: list[CutOff], recommended: float | None) -> list[CutOff]:
    step = -(-len(cutoffs) // _CUTOFFS_SHOWN)
    return [
        point
        for index, point in enumerate(cutoffs, 1 - len(cutoffs))
        if index % step == 0 or point.approve_below == recommended
    ]


def _value(value: Value, money: str) -> str:
    return value.profit.reason or (
        f"Its default rate is {percent_with_interval(value.default_rate)}, its loss "
        f"{_with_interval(value.loss, money)} and its profit {_with_interval(value.profit, money)}."
    )


def _by_hand(report: CutOffReport, money: str) -> str:
    if not report.manual_approvals:
        return ""
    profit = report.manual_profit
    added = f", which changed profit by {_with_interval(profit, f'+{money}')}"
    return f" People approved {report.manual_approvals:,} more{added if profit.interval else ''}."


def _comparison(policy: Comparison, money: str) -> str:
    def swapped(value: Value) -> str:
        rate = value.default_rate
        known = f", who default at {percent_with_interval(rate)}" if rate.interval else ""
        return f"{value.applicants:,}{known}"

    change, replaced = policy.profit_change, policy.manual_approvals_replaced
    parity = "" if policy.parity is None else f", with a parity of {policy.parity:.2f}"
    profit = (
        f" Profit changes by {_with_interval(change, f'+{money}')}"
        + f", net of the {replaced:,} manual approvals that it replaces" * (replaced > 0)
        + f", if its {policy.new_referrals:,} new referrals are declined"
        * (policy.new_referrals > 0)
        + "."
    )
    if change.reason:
        profit = "" if policy.value.profit.reason else f" The change is unknown. {change.reason}"
    return (
        f"approves {policy.approval_rate:.1%}{parity}. {_value(policy.value, money)} It swaps in "
        f"{swapped(policy.swap_in)}; and out {swapped(policy.swap_out)}.{profit}"
    )


def _with_interval(figure: Figure, form: str) -> str:
    if figure.interval is None:
        return "-"
    low, high = figure.interval
    return f"{figure.estimate:{form}} ({low:{form}} to {high:{form}})"


def _explain_gaps(figures: Sequence[Figure]) -> None:
    if reason := next((figure.reason for figure in figures if figure.reason), None):
        say(f"A dash is a figure that the data cannot give. The first one's cause: {reason}")


def _close(assumptions: Sequence[str], warnings: Sequence[str]) -> None:
    say(*(f"Assumed: {line}" for line in assumptions), *(f"Warning: {line}" for line in warnings))
