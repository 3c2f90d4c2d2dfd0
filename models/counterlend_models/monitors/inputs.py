"""Drift in what callers send, and in the score. Each input gets one alert at most."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from counterlend_models.arrays import BoolArray, IntArray, is_missing
from counterlend_models.bundle import Bundle
from counterlend_models.monitors.alerts import Alert
from counterlend_models.monitors.drift_results import Bin, Distribution, Inputs, Rates
from counterlend_models.monitors.flips import Ties, mirrored, negated
from counterlend_models.monitors.psi import Histogram, homogeneity_p_value, psi
from counterlend_models.monitors.significance import rise_p_value, threshold
from counterlend_models.monitors.tape import APPROVED_SHARES, Tape, starved_share
from counterlend_models.monitors.windows import MIN_CURRENT, MIN_REFERENCE, Applicants
from counterlend_models.wording import counted, first_few

MATERIAL_PSI = 0.1
# A rate must rise by 5 points, or by 2 and to three times what it was.
_RISE, _SMALL_RISE, _SMALL_RISE_FACTOR = 0.05, 0.02, 3
# A rare flag, such as one for fraud, can die or multiply with next to no PSI.
_FLAG_CHANGE, _FLAG_FACTOR = 0.005, 3
# Once live applications are the reference, the tape speaks only of faults that touch half the
# rows. Those may date from the first day, and so be in the reference too.
_GROSS = 0.5
_FAULTS = {
    "missing": ("feature_missing", "is missing"),
    "unseen": ("unseen_category", "has a level that was rare or unseen in training"),
    "out_of_range": ("out_of_range", "is far outside its values in training"),
}
ACTIONS = {
    "feature_missing": "Find the caller or data supplier that stopped sending it. Until it is "
    "back, the model scores these applicants as if they had no such value.",
    "unseen_category": "Check the caller's codes against the training tape's. If the levels are "
    "really new, retrain: the model pools them as one rare level.",
    "out_of_range": "Check the caller's unit, and for a code such as 999 that means unknown. Add "
    "min and max, or sentinels, to the product file.",
    "sign_flip": "Have the caller check this field's sign or coding now, and review the decisions "
    "made since it changed: their PDs are wrong.",
    "feature_shift": "Check the caller's unit and definition. If the applicants have really "
    "changed, watch early arrears, and retrain once their loans mature.",
    "score_shift": "No single input explains it, so look for a new channel or campaign. Check that "
    "the approval rate and expected loss are still as planned.",
}


def check_inputs(
    bundle: Bundle, current: Applicants, reference: Applicants | None
) -> tuple[Inputs, list[Alert]]:
    """Against earlier applications where there are enough, and else against the training tape."""
    if (rows := current.window.rows) < MIN_CURRENT:
        reading = (
            f"Too few applicants to measure drift: {rows} from {current.window.first_day} to "
            f"{current.window.last_day}, where {MIN_CURRENT} are needed."
        )
        return Inputs(reading=reading, current=current.window), []
    if reference is not None and reference.window.rows < MIN_REFERENCE:
        reference = None
    comparison = _Comparison(bundle, Tape.of(bundle), current, reference)
    found, features = _measure_features(comparison), bundle.product.feature_set
    mended = _mended(comparison, found)
    found |= mended
    # The reference's scores were computed from the faulty values.
    of_score = comparison
    if mended.keys() & features.model_inputs:
        of_score = replace(comparison, reference=None)
    alerted = [name for name, one in found.items() if one.alert]
    for name in features.formulas.keys() & alerted:
        found[name] = _following(found[name], features.with_inputs([name]) - {name}, alerted)
    ranked = sorted(found.values(), key=lambda one: -(one.psi or 0))
    causes = [one.name for one in ranked if one.alert]
    score = _following(of_score.measure(None), features.model_inputs, causes)
    alerts = [
        Alert(one.alert, None if one is score else one.name, one.reading, ACTIONS[one.alert])
        for one in (*ranked, score)
        if one.alert
    ]
    section = Inputs(
        reading=_reading(ranked, alerts, comparison),
        current=current.window,
        reference=reference.window if reference else None,
        score=score,
        features=ranked,
    )
    return section, alerts


@dataclass(frozen=True, slots=True)
class _Comparison:
    bundle: Bundle
    tape: Tape
    current: Applicants
    reference: Applicants | None

    @property
    def tests(self) -> int:
        return len(self.bundle.product.features) + 1

    def earlier(self, name: str | None) -> NDArray[Any] | None:
        values = self.reference.values(name) if self.reference else None
        return values if values is not None and len(values) >= MIN_REFERENCE else None

    def measure(self, name: str | None) -> Distribution:
        """Of a feature, or with None of the score."""
        values, earlier, title = self.current.values(name), self.earlier(name), name or "The score"
        if len(values) < MIN_CURRENT:
            reading = f"{title} is too new to measure: {counted(len(values), 'applicant')}."
            return Distribution(name=name or "score", reading=reading)
        result = self._distribution(name, values, earlier)
        if name is None:
            return result
        rates: dict[str, Any] = {}
        fault = None
        for kind in self._faults(name, values):
            rates[kind], finding = self._rate(kind, name, earlier)
            if finding and fault is None:
                fault = {"alert": _FAULTS[kind][0], "reading": finding}
        return replace(result, **rates, **fault or {})  # type: ignore[arg-type]

    def _distribution(
        self, name: str | None, values: NDArray[Any], earlier: NDArray[Any] | None
    ) -> Distribution:
        title, code = (name, "feature_shift") if name else ("The score", "score_shift")
        histogram = self.tape.histograms.get(name) if earlier is None else Histogram.of(earlier)
        if histogram is None:
            reading = f"{title} has no PSI yet: the model keeps no bins of it from training."
            return Distribution(name=name or "score", reading=reading)
        before, now = histogram.counts, histogram.count(values)
        index = psi(reference=before, current=now)
        bins = [
            Bin(label, float(one / before.sum()), float(other / now.sum()))
            for label, one, other in zip(histogram.labels, before, now, strict=True)
            if one or other
        ]
        most = max(bins, key=lambda one: abs(one.current - one.reference))
        reading = (
            f"{title} has a PSI of {index:.2f}{' against the training tape' * (earlier is None)}. "
            f"The largest move is in '{most.label}', from {most.reference:.1%} to "
            f"{most.current:.1%}."
        )
        if earlier is None:
            selections = (self.current.values(name, share) for share in APPROVED_SHARES)
            # Selection acts on the score itself, so only the bound can speak for that.
            moved = (bool(name) and all(self._differs(histogram, one) for one in selections)) or (
                index >= MATERIAL_PSI and self._starved(name, values, 1) > 0
            )
        elif self._differs(histogram, values):
            moved = True
        elif name and self._is_clear(before, now) and (flag := self._flag(name, earlier, values)):
            moved, reading = True, f"{reading} {flag}"
        elif moved := (starved := self._starved(name, values, 0.5)) >= _GROSS:
            reading = (
                f"{title} is unlike the training tape: hardly any applicant has the values that "
                f"{starved:.0%} of its loans had."
            )
        return Distribution(
            name=name or "score",
            reading=reading,
            against="tape" if earlier is None else "applications",
            psi=index,
            p_value=homogeneity_p_value(reference=before, current=now),
            bins=bins,
            alert=code if moved else None,
        )

    def _differs(self, histogram: Histogram, values: NDArray[Any]) -> bool:
        before, now = histogram.counts, histogram.count(values)
        return psi(reference=before, current=now) >= MATERIAL_PSI and self._is_clear(before, now)

    def _is_clear(self, before: IntArray, now: IntArray) -> bool:
        p_value = homogeneity_p_value(reference=before, current=now)
        return p_value < threshold("distributions", self.tests)

    def _flag(self, name: str, earlier: NDArray[Any], values: NDArray[Any]) -> str | None:
        """A sentence, if either value of a boolean has become far more or less common."""
        feature = self.bundle.product.feature_set.supplied.get(name)
        if feature is None or feature.type != "boolean":
            return None
        for value, word in (1, "true"), (0, "false"):
            old, new = np.mean(earlier == value), np.mean(values == value)
            if abs(new - old) >= _FLAG_CHANGE and max(old, new) >= _FLAG_FACTOR * min(old, new):
                return f"It is {word} for {new:.1%} of applicants, against {old:.1%} before."
        return None

    def _starved(self, name: str | None, values: NDArray[Any], leniency: float) -> float:
        """The tape's lender is taken to have approved half, or as few as the live policy does."""
        if (histogram := self.tape.histograms.get(name)) is None:
            return 0.0
        return starved_share(
            tape=histogram.counts,
            current=histogram.count(values),
            approved=leniency * min(max(self.current.approval_rate, 0.1), 0.5),
            level=threshold("tape", self.tests),
        )

    def _faults(self, name: str, values: NDArray[Any]) -> dict[str, BoolArray]:
        model, missing = self.bundle.model, is_missing(values)
        found = {"missing": missing}
        if name in model.encoder.levels:
            familiar = {*model.encoder.levels[name], None}
            found["unseen"] = np.array([one not in familiar for one in values.tolist()], bool)
        elif name in model.usual:
            low, high = model.usual[name]
            with np.errstate(over="ignore"):
                single = values.astype(np.float32)
            found["out_of_range"] = (single < low) | (single > high)
        return found

    def _rate(self, kind: str, name: str, earlier: NDArray[Any] | None) -> tuple[Rates, str | None]:
        """The rate of one kind of fault, and a sentence if it has risen."""

        def tally(values: NDArray[Any]) -> tuple[int, int]:
            return int(self._faults(name, values)[kind].sum()), len(values)

        # A feature has two kinds of fault, and each is tested against two references.
        level, now = threshold("rates", 4 * self.tests), tally(self.current.values(name))
        rate, on_tape = now[0] / now[1], self.tape.faults.get((kind, name))
        before = None if earlier is None else tally(earlier)
        tape = None if on_tape is None else (on_tape, self.tape.rows)
        shown = before or tape
        rates = Rates(shown[0] / shown[1] if shown else None, rate)
        opening = f"{name} {_FAULTS[kind][1]} for {rate:.1%} of applicants, against"
        if before and _has_risen(before, now, level):
            return rates, f"{opening} {rates.reference:.1%} in the reference."
        if tape and _has_risen(tape, now, level):
            # Thin files and extreme values are common among those whom a tape's lender declined.
            safest = tally(self.current.values(name, APPROVED_SHARES[-1]))
            is_gross = rate - tape[0] / tape[1] >= _GROSS
            among_safest = _has_risen(tape, safest, level)
            if (is_gross and among_safest) if before else (is_gross or among_safest):
                return rates, f"{opening} {tape[0] / tape[1]:.1%} on the training tape."
        return rates, None


def _has_risen(before: tuple[int, int], now: tuple[int, int], level: float) -> bool:
    old, new = before[0] / before[1], now[0] / max(now[1], 1)
    if new - old < (_SMALL_RISE if new >= _SMALL_RISE_FACTOR * old else _RISE):
        return False
    p_value = rise_p_value(before=before[0], of_before=before[1], after=now[0], of_after=now[1])
    return p_value < level


def _measure_features(comparison: _Comparison) -> dict[str, Distribution]:
    found = {name: comparison.measure(name) for name in comparison.bundle.product.features}
    _name_flips(comparison, found)
    return found


def _mended(comparison: _Comparison, found: dict[str, Distribution]) -> dict[str, Distribution]:
    """The alerted inputs that were at fault in the reference and are now as on the tape.

    The reference stays put, so mending such a fault would otherwise alert until the next model.
    """
    alerted = [name for name, one in found.items() if one.alert]
    if comparison.reference is None or not alerted:
        return {}
    features, by_tape = comparison.bundle.product.feature_set, replace(comparison, reference=None)
    then = _measure_features(replace(by_tape, current=comparison.reference))
    faulty = {name for name, one in then.items() if one.alert}
    if not (suspects := [name for name in alerted if features.with_inputs([name]) & faulty]):
        return {}
    now, why = _measure_features(by_tape), "The reference was itself unlike the tape here."
    return {
        name: replace(now[name], reading=f"{now[name].reading} {why}")
        for name in suspects
        if not now[name].alert
    }


def _name_flips(comparison: _Comparison, found: dict[str, Distribution]) -> None:
    """A flip is the more exact account of a shift, so it replaces that alert."""
    bundle, current = comparison.bundle, comparison.current
    ties = Ties.of(bundle, current, comparison.reference)
    suspects = [name for name in bundle.product.feature_set.supplied if found[name].alert]
    evidence: dict[str, str | None] = {**ties.reversed(set(suspects))}
    for name in suspects:
        values, earlier = current.values(name), comparison.earlier(name)
        if values.dtype == object or found[name].alert == "feature_missing" or name in evidence:
            continue
        if found[name].alert == "out_of_range":
            evidence[name] = negated(values, bundle.model.usual[name])
        references = None if earlier is None else Histogram.of(earlier)
        for histogram in references, comparison.tape.histograms.get(name):
            if histogram and not (evidence.get(name) or ties.holds(name)):
                evidence[name] = mirrored(values, histogram)
    for name, why in evidence.items():
        if why:
            reading = f"{name} seems to be sent the wrong way round: {why}."
            found[name] = replace(found[name], alert="sign_flip", reading=reading)


def _following(result: Distribution, inputs: set[str], alerted: list[str]) -> Distribution:
    cause = next((name for name in alerted if name in inputs), None)
    if not (result.alert and cause):
        return result
    reading = f"{result.reading} It is computed from {cause}, which has moved."
    return replace(result, alert=None, follows=cause, reading=reading)


def _reading(ranked: list[Distribution], alerts: list[Alert], comparison: _Comparison) -> str:
    if comparison.reference:
        window = comparison.reference.window
        against = f"the applicants of {window.first_day} to {window.last_day}"
    elif comparison.tape.rows:
        against = "the training tape, allowing for its holding approved loans only"
    else:
        return (
            "There is no reference yet: the model came with no tape, and fewer than "
            f"{MIN_REFERENCE} applicants precede the window."
        )
    if alerts:
        names = [alert.subject or "the score" for alert in alerts]
        return f"Against {against}, there is a material change in {first_few(names)}."
    top = ranked[0]
    highest = "" if top.psi is None else f"; the highest PSI is {top.psi:.2f}, for {top.name}"
    return f"Against {against}, no input has clearly changed{highest}."
