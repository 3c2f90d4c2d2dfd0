"""Instrumental variables: use only the part of a treatment that came about by chance."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from counterlend_models.arrays import Columns, FloatArray, IntArray, take_rows
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.evaluation.inference import (
    binned_means,
    complete,
    differs_by_level,
    interval_around,
    number_clusters,
    require_variation,
)
from counterlend_models.evaluation.instrument import Instrument, anderson_rubin, files_of, leniency
from counterlend_models.evaluation.iv_checks import check_monotonicity, check_unrelated
from counterlend_models.evaluation.partialling import Partialling, as_presence
from counterlend_models.evaluation.results import (
    UNNAMED,
    Check,
    Evaluation,
    Names,
    Plot,
    Series,
    amount,
    is_binary,
)

MIN_F = 10.0
MIN_CASES = 10
_MIN_ROWS = 50


def estimate_iv(
    *,
    outcome: FloatArray,
    treatment: FloatArray,
    instrument: FloatArray | None = None,
    officer: IntArray | None = None,
    controls: Columns | None = None,
    balance: Columns | None = None,
    placebos: Columns | None = None,
    clusters: IntArray | None = None,
    names: Names = UNNAMED,
) -> Evaluation:
    """Two-stage least squares: the effect on those whose treatment the instrument decided.

    With `officer` (codes; −1 where missing), the instrument is the officer's rate of treatment on
    their other cases. `balance` are traits fixed beforehand, and `placebos` outcomes that the
    treatment cannot touch. The interval is Anderson and Rubin's (1949), in its robust form.
    """
    if (instrument is None) == (officer is None):
        raise ValueError("Give either an instrument or an officer.")
    notes: list[str] = []
    source = names.source or ("the instrument" if officer is None else "the officer")
    given = np.where(officer < 0, np.nan, 0.0) if officer is not None else instrument
    assert given is not None
    needed = {names.outcome: outcome, names.treatment: treatment, source: given}
    kept = complete(needed | {k: as_presence(v) for k, v in (controls or {}).items()}, notes)
    _require_both_arms(outcome, treatment, names)
    if officer is not None:
        cases = np.bincount(officer[kept], minlength=officer.max(initial=0) + 1)
        if thin := np.count_nonzero(few := kept & (cases[officer] < MIN_CASES)):
            notes.append(f"Left out {thin:,} rows whose officer has under {MIN_CASES} cases.")
        kept &= ~few
        officer = np.unique(officer[kept], return_inverse=True)[1]
        if officer.max(initial=0) < 1:
            raise NotIdentifiedError(f"Leniency needs two officers with {MIN_CASES} cases each.")
    outcome, treatment, rows = outcome[kept], treatment[kept], int(kept.sum())
    require_variation(outcome, names.outcome)
    require_variation(treatment, names.treatment)
    controls, balance, placebos = (take_rows(c or {}, kept) for c in (controls, balance, placebos))
    coded = [name for name, column in controls.items() if _may_be_codes(column)]
    # Cases are dealt within a branch or a month, and a line through its number holds none fixed.
    if officer is None and coded:
        coded = _dealt_within(given[kept], controls, coded)
        notes += [f"Each value of {name} is held fixed, as a code." for name in coded]
    levels = {name: controls[name].astype(object) for name in coded}
    clear = Partialling.of({**controls, **levels}, np.ones(rows))
    if rows < clear.rank + _MIN_ROWS:
        raise NotIdentifiedError(f"{rows:,} usable rows are too few for these controls.")
    notes += [f"The other controls determine {name}, so it adds nothing." for name in clear.dropped]
    y, t = clear.residual(outcome), clear.residual(treatment)
    codes, freedom = number_clusters(None if clusters is None else clusters[kept])
    files = None if officer is None else files_of(officer, codes)
    raw = given[kept] if officer is None else leniency(t, officer, files)
    z = clear.residual(raw)
    for name, column, left in (names.treatment, treatment, t), (source, raw, z):
        if clear.explains(column, left):
            raise NotIdentifiedError(f"Nothing is left of {name} once the controls are held fixed.")
    spare = rows - clear.rank - 1
    correction = rows / spare * (1 if codes is None else (codes.max() + 1) / codes.max())
    fit = Instrument(z, t, officer, files, codes, min(freedom, spare), correction)

    first = fit.t_statistic(t)
    # A leniency that predicts the opposite of itself is an artefact of leaving one out.
    strength = (first if officer is None else max(first, 0.0)) ** 2
    robust = anderson_rubin(fit, y, classical=False)
    if strength < MIN_F or robust is None:
        raise NotIdentifiedError(
            f"The instrument is weak: the first-stage F of {source} is {strength:.1f}, where "
            f"{MIN_F:g} and a bounded interval are needed. An estimate would be biased towards the "
            "plain comparison. Use more cases, or a stronger instrument."
        )
    estimate, slope = float(z @ y / (z @ t)), float(z @ t / (z @ z))
    errors = y - estimate * t
    std_error = math.sqrt(max(fit.covariance(errors, errors), 0)) / abs(float(z @ t))
    plain, in_points = float(t @ y / (t @ t)), is_binary(outcome)
    notes.append(f"The plain comparison, with the same controls, gives {amount(plain, in_points)}.")
    label = source if officer is None else f"the leniency of {source}"
    held = f", holding {', '.join(controls)} fixed" if controls else ""
    moves = f"{names.treatment} moves with {label}: first-stage F = {strength:,.1f}."
    return Evaluation(
        design="iv",
        method="2sls" if officer is None else "leniency",
        variation=f"Uses only the differences in {names.treatment} that come from {source}{held}."
        if officer is None
        else f"Compares cases that went to stricter and more lenient officers, "
        f"{officer.max() + 1:,} in all{held}. Leniency is the rate of {names.treatment} in an "
        "officer's other cases.",
        assumption=f"Cases meet {source} as if at random; it affects {names.outcome} only through "
        f"{names.treatment}; and it pushes every case the same way.",
        estimand=f"Effect of {names.treatment} on {names.outcome}, where {label} decided it",
        estimate=estimate,
        std_error=std_error,
        interval=robust,
        in_points=in_points,
        rows=rows,
        checks=[
            Check("first_stage", "passed", moves, strength),
            check_unrelated("balance", fit, clear, balance, label),
            check_unrelated("placebo_outcome", fit, clear, placebos, label),
            check_monotonicity(fit, clear, outcome, treatment, {**controls, **balance}),
        ],
        diagnostics={
            "first_stage": slope,
            "first_stage_f": strength,
            "reduced_form": estimate * slope,
            "anderson_rubin": anderson_rubin(fit, y, classical=True) if officer is None else None,
            "anderson_rubin_robust": robust,
            "wald_interval": interval_around(estimate, std_error, fit.freedom),
            "least_squares": plain,
        },
        plots=[
            _plot("First stage", label, names.treatment, z + raw.mean(), t + treatment.mean()),
            _plot("Reduced form", label, names.outcome, z + raw.mean(), y + outcome.mean()),
        ],
        notes=notes,
    )


def _require_both_arms(outcome: FloatArray, treatment: FloatArray, names: Names) -> None:
    arms = [np.isfinite(outcome[treatment == arm]) for arm in (0, 1)]
    if is_binary(treatment[np.isfinite(treatment)]) and all(map(len, arms)):
        fewer, more = sorted(arm.mean() for arm in arms)
        if fewer < more / 2:
            raise NotIdentifiedError(
                f"{names.outcome} is known for {arms[1].mean():.0%} of rows with "
                f"{names.treatment} and {arms[0].mean():.0%} of the others, so the rows left are "
                "not a fair sample. An applicant with no loan cannot default: write 0 for them."
            )


def _may_be_codes(column: NDArray[Any]) -> bool:
    if column.dtype == object or (column % 1).any():
        return False
    return 2 < len(np.unique(column)) <= len(column) // MIN_CASES


def _dealt_within(instrument: FloatArray, controls: Columns, coded: list[str]) -> list[str]:
    """The whole-number controls whose values tell more of the instrument than a line does.

    One that mostly fixes the instrument, as a state's size does its law, must stay a line.
    """
    left, found = Partialling.of(controls, np.ones(len(instrument))).residual(instrument), []
    for name in coded:
        _, first, codes = np.unique(controls[name], return_index=True, return_inverse=True)
        varies = np.bincount(codes, instrument != instrument[first][codes]) > 0
        if varies[codes].mean() > 0.5 and differs_by_level(left, codes):
            found.append(name)
    return found


def _plot(title: str, x_title: str, y_title: str, x: FloatArray, y: FloatArray) -> Plot:
    means, centred = binned_means("Mean", x, y), x - x.mean()
    ends = np.array([means.x[0], means.x[-1]], dtype=np.float64)
    line = y.mean() + (ends - x.mean()) * (centred @ y) / (centred @ centred)
    return Plot(
        title, x_title, y_title, [means, Series("Fit", ends.tolist(), line.tolist(), joined=True)]
    )
