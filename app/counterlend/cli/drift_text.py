"""The drift report, for a terminal of 80 columns."""

from counterlend.cli.terminal import percent, percent_with_interval, print_table, say
from counterlend_models.holdout.estimation import Figure
from counterlend_models.monitors.drift_results import (
    Arrears,
    Calibration,
    Distribution,
    DriftReport,
    Inputs,
    Rates,
    Signs,
)
from counterlend_models.monitors.inputs import MATERIAL_PSI
from counterlend_models.wording import counted

_FEATURES_SHOWN, _VINTAGES_SHOWN = 20, 6


def print_drift(report: DriftReport) -> None:
    say(f"As of {report.as_of}, model version {report.model_version}. {report.reading}")
    for alert in report.alerts:
        say(f"ALERT {alert.code}: {alert.reading} {alert.action}")
    _print_inputs(report.inputs)
    split, shift = report.split, report.policy_shift
    windows = (
        f" ({split.current.first_day:%Y-%m} to {split.current.last_day:%Y-%m}, against "
        f"{split.reference.first_day:%Y-%m} to {split.reference.last_day:%Y-%m})"
        if split.current and split.reference
        else ""
    )
    say(f"Default rate{windows}: {split.reading}")
    # One cause of refusal, such as no mature vintage, is given once.
    if shift.reading != split.reading:
        say(f"Policy shift: {shift.reading}")
    if report.calibration.reading != split.reading:
        _print_calibration(report.calibration)
    _print_signs(report.signs)
    _print_arrears(report.arrears)
    say(f"Overrides: {report.overrides.reading}", f"Outcome feed: {report.feed.reading}")
    say(*(f"Note: {note}" for note in report.notes))


def _print_inputs(inputs: Inputs) -> None:
    if inputs.score is None:
        say(f"Inputs: {inputs.reading}")
        return
    window = inputs.current
    say(f"Inputs ({counted(window.rows, 'applicant')} from {window.first_day}): {inputs.reading}")
    say(
        "Rates read reference→now. Unfamiliar: a level that was rare or unseen in training, or a "
        "number far outside its range."
    )
    shown = [one for at, one in enumerate(inputs.features) if at < _FEATURES_SHOWN or one.alert]
    print_table(
        ["Feature", "PSI", "Missing", "Unfamiliar", "Alert"],
        [["(score)", *_input(inputs.score)], *([one.name, *_input(one)] for one in shown)],
    )
    if hidden := len(inputs.features) - len(shown):
        say(f"--json has {counted(hidden, 'more feature')}.")


def _input(one: Distribution) -> list[str]:
    index = "-" if one.psi is None else f"{one.psi:.3f}"
    is_large = (one.psi or 0) >= MATERIAL_PSI
    alert = one.alert or ("(follows)" if one.follows else "(unclear)" if is_large else "")
    return [index, _rates(one.missing), _rates(one.unseen or one.out_of_range), alert]


def _rates(rates: Rates | None) -> str:
    if rates is None or not (rates.reference or rates.current):
        return "-"
    before = "?" if rates.reference is None else f"{100 * rates.reference:.1f}"
    return f"{before}→{percent(rates.current)}"


def _print_calibration(calibration: Calibration) -> None:
    say(f"Calibration: {calibration.reading}")
    if calibration.bands:
        print_table(
            ["PD", "Loans", "Predicted", "Default rate"],
            (
                [
                    f"{band.from_pd:.0%} to {band.to_pd:.0%}",
                    f"{band.measured.loans:,}",
                    percent(band.measured.predicted),
                    percent_with_interval(band.measured.default_rate),
                ]
                for band in calibration.bands
            ),
        )
    if calibration.performance and (brier := calibration.performance.brier):
        say(
            f"AUC {calibration.performance.auc.estimate:.3f}. Brier score {brier.brier:.4f}: "
            f"reliability {brier.reliability:.4f}, resolution {brier.resolution:.4f}, uncertainty "
            f"{brier.uncertainty:.4f}, within bands {brier.within_bands:+.4f}."
        )


def _print_signs(signs: Signs) -> None:
    say(f"Sign probe: {signs.reading}")
    if signs.probes:
        say("What each change does to the PD, in points: by the model, and as estimated by DML.")
        print_table(
            ["Feature", "Change", "Loans", "Model", "DML", "Verdict"],
            (
                [
                    probe.feature,
                    probe.change.replace("one standard deviation", "1 SD"),
                    probe.source,
                    f"{100 * (probe.model_response or 0):+.1f}",
                    _points(probe.estimate),
                    probe.verdict,
                ]
                for probe in signs.probes
            ),
        )


def _points(figure: Figure) -> str:
    if figure.estimate is None or figure.interval is None:
        return "-"
    return f"{100 * figure.estimate:+.1f} ±{100 * (figure.interval[1] - figure.estimate):.1f}"


def _print_arrears(arrears: Arrears) -> None:
    say(f"Early arrears: {arrears.reading}")
    ages = sorted({row.months_on_book for row in arrears.vintages})
    by_age = ([row for row in arrears.vintages if row.months_on_book == age] for age in ages)
    if ages:
        print_table(
            ["Vintage", "Months", "Loans", "30 days late", "Expected"],
            (
                [
                    row.vintage,
                    str(row.months_on_book),
                    f"{row.loans:,}",
                    percent_with_interval(row.rate),
                    percent(row.expected),
                ]
                for rows in by_age
                for row in rows[-_VINTAGES_SHOWN:]
            ),
        )
