"""Instrumental variables: use only the part of a treatment that came about by chance."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from counterlend_models.arrays import Columns, FloatArray, IntArray, take_rows
from counterlend_models.errors import NotIdentifiedError
from counterlend_models.evaluation.inference import (
    binned,
    complete,
    critical_value,
    interval_around,
    number_clusters,
    require_variation,
    summed,
    two_sided,
)
from counterlend_models.evaluation.partialling import Partialling, as_presence, level_codes
from counterlend_models.evaluation.results import (
    UNNAMED,
    Check,
    Evaluation,
    Interval,
    Names,
    Plot,
    Series,
    amount,
    is_binary,
)

MIN_F = 10.0
MIN_CASES = 10
_MIN_ROWS = 50
_MAX_LEVELS_TESTED = 10


@dataclass(frozen=True, slots=True)
class _Instrument:
    """The instrument and the treatment, with the controls taken out."""

    z: FloatArray
    treatment: FloatArray
    officer: IntArray | None
    files: IntArray | None  # the cases that are left out of a leniency together
    clusters: IntArray | None
    freedom: float
    correction: float  # for the degrees of freedom that the controls used

    def covariance(self, first: FloatArray, second: FloatArray) -> float:
        """Of `z @ first` and `z @ second`, where each has no true relation to z."""
        total = summed(self.z * first, self.clusters) @ summed(self.z * second, self.clusters)
        if self.officer is not None and self.files is not None:
            # Each case is in the leniency of its officer's others (Chao and others 2012).
            others = _of_others(np.ones(len(self.z)), self.officer, self.files)
            own = np.bincount(self.files, self.treatment)[self.files] / others
            for sign, groups in (1, self.officer), (-1, self.files):
                total += sign * np.bincount(groups, own * first) @ np.bincount(groups, own * second)
        return self.correction * float(total)

    def t_statistic(self, column: FloatArray) -> float:
        """For the slope on z of a column that is already clear of the controls."""
        rest = column - self.z * (self.z @ column) / (self.z @ self.z)
        floor = 1e-12 * (self.z @ self.z) * column.var() + 1e-300
        return float(self.z @ column / math.sqrt(max(self.covariance(rest, rest), floor)))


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
    if officer is None and coded:
        notes.append(
            f"Held fixed along a straight line: {', '.join(coded)}. If one is a code, such as a "
            "branch number, write it as text."
        )
    # Cases are dealt within a branch or a month, and a line through its number holds none fixed.
    levels = {name: controls[name].astype(object) for name in coded if officer is not None}
    clear = Partialling.of({**controls, **levels}, np.ones(rows))
    if rows < clear.rank + _MIN_ROWS:
        raise NotIdentifiedError(f"{rows:,} usable rows are too few for these controls.")
    notes += [f"The other controls determine {name}, so it adds nothing." for name in clear.dropped]
    y, t = clear.residual(outcome), clear.residual(treatment)
    codes, freedom = number_clusters(None if clusters is None else clusters[kept])
    files = None if officer is None else _files(officer, codes)
    raw = given[kept] if officer is None else leniency(t, officer, files)
    z = clear.residual(raw)
    for name, column, left in (names.treatment, treatment, t), (source, raw, z):
        if clear.explains(column, left):
            raise NotIdentifiedError(f"Nothing is left of {name} once the controls are held fixed.")
    spare = rows - clear.rank - 1
    correction = rows / spare * (1 if codes is None else (codes.max() + 1) / codes.max())
    fit = _Instrument(z, t, officer, files, codes, min(freedom, spare), correction)

    first = fit.t_statistic(t)
    # A leniency that predicts the opposite of itself is an artefact of leaving one out.
    strength = (first if officer is None else max(first, 0.0)) ** 2
    robust = _anderson_rubin(fit, y, classical=False)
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
            _unrelated("balance", fit, clear, balance, label),
            _unrelated("placebo_outcome", fit, clear, placebos, label),
            _monotonicity(fit, clear, outcome, treatment, {**controls, **balance}),
        ],
        diagnostics={
            "first_stage": slope,
            "first_stage_f": strength,
            "reduced_form": estimate * slope,
            "anderson_rubin": _anderson_rubin(fit, y, classical=True) if officer is None else None,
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


def leniency(treatment: FloatArray, officer: IntArray, files: IntArray | None = None) -> FloatArray:
    """The mean over each case's officer's cases, but for those in its own file."""
    files = np.arange(len(officer)) if files is None else files
    return _of_others(treatment, officer, files) / _of_others(np.ones(len(files)), officer, files)


def _of_others(values: FloatArray, officer: IntArray, files: IntArray) -> FloatArray:
    return np.asarray(np.bincount(officer, values)[officer] - np.bincount(files, values)[files])


def _files(officer: IntArray, clusters: IntArray | None) -> IntArray:
    """An officer's cases in one cluster share their luck, which must not pass for leniency.

    A cluster that holds most of an officer's cases, such as their branch, cannot be left out.
    """
    alone = np.arange(len(officer))
    if clusters is None:
        return alone
    pairs = np.unique(clusters * (officer.max() + 1) + officer, return_inverse=True)[1]
    is_most = 2 * np.bincount(pairs)[pairs] > np.bincount(officer)[officer]
    return np.where(is_most, len(officer) + alone, pairs)


def _anderson_rubin(fit: _Instrument, y: FloatArray, *, classical: bool) -> Interval | None:
    """The effects β at which y − βt is unrelated to z. None where they are unbounded."""
    z, t = fit.z, fit.treatment
    zy, zt, zz = z @ y, z @ t, z @ z
    rest_y, rest_t = y - z * zy / zz, t - z * zt / zz
    yy, yt, tt = (
        zz * (a @ b) * fit.correction / len(z) if classical else fit.covariance(a, b)
        for a, b in ((rest_y, rest_y), (rest_y, rest_t), (rest_t, rest_t))
    )
    limit = critical_value(fit.freedom) ** 2
    a, b, c = zt**2 - limit * tt, zy * zt - limit * yt, zy**2 - limit * yy
    if a <= 0:
        return None
    root = math.sqrt(max(float(b * b - a * c), 0))
    return float((b - root) / a), float((b + root) / a)


def _as_numbers(columns: Columns) -> Iterator[tuple[str, FloatArray]]:
    """Numbers with gaps filled by the mean, the gaps themselves, and the commonest levels."""
    for name, column in columns.items():
        if column.dtype == object:
            codes = level_codes(column)[0] + 1
            for code in np.argsort(-np.bincount(codes), kind="stable")[:_MAX_LEVELS_TESTED]:
                yield name, (codes == code) * 1.0
        elif not (gaps := np.isnan(column)).all():
            yield name, np.where(gaps, column[~gaps].mean(), column)
            if gaps.any():
                yield name, gaps * 1.0


def _unrelated(
    kind: str, fit: _Instrument, clear: Partialling, columns: Columns, label: str
) -> Check:
    tests = [
        (abs(fit.t_statistic(left)), name)
        for name, column in _as_numbers(columns)
        if not clear.explains(column, left := clear.residual(column))
    ]
    if not tests:
        wanted = "trait fixed beforehand" if kind == "balance" else "placebo outcome"
        return Check(kind, "untested", f"No {wanted} was given, other than the controls.")
    worst, name = max(tests)
    return Check.of_test(
        kind,
        worst,
        len(tests) * two_sided(worst, fit.freedom),
        passed=f"No sign that {label} is related to {', '.join(columns)}",
        failed=f"{name} is related to {label}, which it should not be",
    )


def _monotonicity(
    fit: _Instrument,
    clear: Partialling,
    outcome: FloatArray,
    treatment: FloatArray,
    traits: Columns,
) -> Check:
    """The instrument must not lower treatment in any group, or at either level of the outcome."""
    direction, tests = math.copysign(1, fit.z @ fit.treatment), []
    for name, column in _as_numbers(traits):
        for group in (high := column > column.mean()), ~high:
            if _MIN_ROWS <= group.sum() < len(group):
                within = group * (fit.treatment - fit.treatment[group].mean())
                tests.append((direction * fit.t_statistic(within), f"in one range of {name}"))
    if is_binary(treatment):
        for group in (high := outcome > outcome.mean()), ~high:
            for column in group * treatment, group * (treatment - 1):
                if not clear.explains(column, left := clear.residual(column)):
                    tests.append((direction * fit.t_statistic(left), "at one level of the outcome"))
    if not tests:
        return Check("monotonicity", "untested", "There are no groups in which to compare.")
    worst, where = min(tests)
    tail = two_sided(worst, fit.freedom) / 2
    return Check.of_test(
        "monotonicity",
        worst,
        len(tests) * (tail if worst < 0 else 1 - tail),
        passed=f"The instrument pushes the same way in all {len(tests)} groups tried",
        failed=f"The instrument pushes the opposite way {where}",
    )


def _plot(title: str, x_title: str, y_title: str, x: FloatArray, y: FloatArray) -> Plot:
    means, centred = binned("Mean", x, y), x - x.mean()
    ends = np.array([means.x[0], means.x[-1]], dtype=np.float64)
    line = y.mean() + (ends - x.mean()) * (centred @ y) / (centred @ centred)
    return Plot(
        title, x_title, y_title, [means, Series("Fit", ends.tolist(), line.tolist(), joined=True)]
    )
