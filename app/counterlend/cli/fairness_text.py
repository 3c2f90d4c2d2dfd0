"""The fairness report, for a terminal of 80 columns."""

import textwrap
from collections.abc import Callable, Sequence

import typer

from counterlend.cli.terminal import printable, say
from counterlend_models.holdout.estimation import Figure
from counterlend_models.monitors.fairness_results import (
    AttributeReport,
    FairnessReport,
    GroupCalibration,
    GroupGap,
    GroupRatios,
    Ratios,
)
from counterlend_models.wording import counted

_WIDTH = 80
_GROUPS_SHOWN = 12
_MARKS = {"alert": "!", "outside": "?"}


def print_fairness(report: FairnessReport, *, everything: bool = False) -> None:
    kind = "Shadow decisions" if report.shadow else "Final decisions"
    say(f"{kind} from {report.since} to {report.as_of}. {report.reading}")
    for alert in report.alerts:
        say(f"ALERT {alert.code}. {alert.reading} {alert.action}")
    if any(attribute.gaps.groups for attribute in report.attributes):
        say(
            "Intervals are 95%. ! marks an alert, and ? a ratio that is outside its limit "
            "slightly or perhaps by chance."
        )
    for attribute in report.attributes:
        _print_attribute(report, attribute, everything)
    say(*(f"Warning: {warning}" for warning in report.warnings))


def _print_attribute(report: FairnessReport, found: AttributeReport, everything: bool) -> None:
    shown = _shown(found, everything)
    typer.echo(f"{printable(found.attribute)[:_WIDTH]}\n{'=' * min(len(found.attribute), _WIDTH)}")
    say(
        f"{counted(found.applicants, 'applicant')} in {counted(found.distinct_groups, 'group')}"
        + (f", and {found.not_given:,} in none" if found.not_given else "")
        + f". {found.ratios.reading}"
    )
    if hidden := len(found.ratios.groups) - len(shown):
        say(f"Shown: the flagged and the least approved. --all adds {hidden} more.")
    _print_ratios(found.ratios, shown)

    say(f"By score band. {found.bands_reading}")
    for band in found.bands:
        statuses = [(row.approval_status, row.denial_status) for row in band.ratios.groups]
        if statuses and (everything or any("alert" in each for each in statuses)):
            _print_ratios(band.ratios, shown, band.label)

    say(f"The gap in approvals, in points. {found.gaps.reading}")
    header = ["Gap to the others", "Explained", "Residual"]
    _table(header, found.gaps.groups, shown, _gap_cells)

    loans = f" on decisions from {report.matured_from} to {report.matured_to}"
    say(f"Calibration{loans if report.matured_to else ''}. {found.calibration.reading}")
    if found.calibration.groups:
        say(
            "Predicted and observed stand for all its applicants whom the holdout could reach. The "
            "ratio is its loans' default rate over that of other groups' loans at the same PD."
        )
    header = ["Loans", "Predicted", "Observed, %", "Ratio"]
    _table(header, found.calibration.groups, None if everything else shown, _calibration_cells)


def _shown(found: AttributeReport, everything: bool) -> set[str]:
    flagged = {group for groups in found.flagged.values() for group in groups}
    flagged |= {group for group in (found.ratios.highest_group, found.ratios.median_group) if group}
    ranked = sorted(
        found.ratios.groups,
        key=lambda row: (
            row.group not in flagged,
            row.approval_rate.estimate is None,
            row.approval_rate.estimate,
        ),
    )
    count = None if everything else max(_GROUPS_SHOWN, len(flagged))
    return flagged | {row.group for row in ranked[:count]}


def _print_ratios(ratios: Ratios, shown: set[str], title: str = "") -> None:
    if ratios.highest_group is not None:
        header = ["People", "Approved; over the highest", "Denied; over the median"]
        _table(header, ratios.groups, shown, _ratio_cells, title)


def _table[Row: GroupRatios | GroupGap | GroupCalibration](
    header: list[str],
    rows: Sequence[Row],
    shown: set[str] | None,
    cells: Callable[[Row], list[str]],
    title: str = "",
) -> None:
    """A long name gets a line of its own, so that no figure is cut or folded."""
    lines = [["Group", *header]]
    lines += [
        [printable(row.group), *cells(row)] for row in rows if shown is None or row.group in shown
    ]
    if len(lines) == 1:
        return
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    room = min(widths[0], _WIDTH - sum(width + 2 for width in widths[1:]))
    if title:
        typer.echo(title)
    for name, *figures in lines:
        if len(name) > room:
            typer.echo(textwrap.fill(name, _WIDTH))
            name = ""
        padded = map(str.rjust, figures, widths[1:], strict=True)
        typer.echo("  ".join([name.ljust(room), *padded]).rstrip())
    typer.echo()


def _ratio_cells(row: GroupRatios) -> list[str]:
    if row.approval_status == "too_few":
        return [f"{row.applicants:,}", "too few ", "too few "]
    sides = (
        (row.approval_rate, row.approval_ratio, row.approval_status),
        (row.denial_rate, row.denial_ratio, row.denial_status),
    )
    return [
        f"{row.applicants:,}",
        *(
            f"{rate.estimate:.1%}  {_figure(ratio, '.2f'):>16}{_MARKS.get(status, ' ')}"
            for rate, ratio, status in sides
        ),
    ]


def _gap_cells(row: GroupGap) -> list[str]:
    gap, explained, residual = (
        _figure(each, "+.1f", 100, ", ") for each in (row.gap, row.explained, row.residual)
    )
    return [gap, explained, residual + ("!" if row.alert else " ")]


def _calibration_cells(row: GroupCalibration) -> list[str]:
    relative = _figure(row.relative, ".2f") + ("!" if row.alert else " ")
    return [f"{row.loans:,}", f"{row.predicted:.1%}", _figure(row.observed, ".1f", 100), relative]


def _figure(figure: Figure, form: str, scale: float = 1, between: str = "–") -> str:
    if figure.estimate is None or figure.interval is None:
        return "-"
    estimate, *ends = (format(scale * each, form) for each in (figure.estimate, *figure.interval))
    return f"{estimate} ({between.join(ends)})"
