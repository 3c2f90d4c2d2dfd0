"""The live model's PDs against the latest mature vintages."""

import numpy as np
from scipy.special import bdtr, bdtrc

from counterlend_models.errors import NotIdentifiedError
from counterlend_models.holdout.report import (
    CalibrationBand,
    Segment,
    measure_performance,
    measure_segment,
)
from counterlend_models.monitors.alerts import Alert
from counterlend_models.monitors.book import Book
from counterlend_models.monitors.drift_results import Calibration
from counterlend_models.monitors.significance import threshold
from counterlend_models.monitors.split import require_maturity
from counterlend_models.monitors.windows import Vintages, one_each, window_of

# No model is exact, so the test is that defaults are beyond this factor of those predicted.
TOLERANCE = 1.25
# A PD over a loan's lifetime may be many times the rate within the horizon, but that is never 0.
_LIFETIME_TOLERANCE = 20
_DOUBTFUL = 1.15
_MATERIAL_GAP = 0.005
_EDGES = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.4, 1])


def check_calibration(
    book: Book, vintages: Vintages, *, same_meaning: bool
) -> tuple[Calibration, list[Alert]]:
    """Unless the PD has the `same_meaning` as the log's default, only too many, or none, alert.

    A PD over a loan's lifetime should be above the rate within the horizon.
    """
    try:
        require_maturity(book, vintages)
    except NotIdentifiedError as error:
        return Calibration(reading=str(error)), []
    log, rows = book.rescored, vintages.current
    chance, band = book.log.extended_probability(rows), _EDGES[1:-1].searchsorted(log.pd, "right")
    approved = measure_segment(log, rows & log.policy_approved, chance)
    holdout = measure_segment(log, rows & ~log.policy_approved, chance)
    section = Calibration(
        reading=f"{_sentence('Approved applicants', approved)} "
        f"{_sentence('Referred and declined ones', holdout)}",
        window=window_of(log, rows),
        approved=approved,
        holdout=holdout,
        bands=[
            CalibrationBand(
                float(_EDGES[at]),
                float(_EDGES[at + 1]),
                measure_segment(log, rows & (band == at), chance),
            )
            for at in np.unique(band[chance > 0]).tolist()
        ],
        performance=measure_performance(log, chance > 0, chance),
    )
    loans = one_each(log, rows & log.policy_approved & log.sampled & log.labels.known)
    if not (count := len(loans)):
        return section, []
    defaults, predicted = int(log.labels.defaulted[loans].sum()), float(log.pd[loans].mean())
    # Unequal PDs vary less than a binomial at their mean, so these err towards silence.
    too_many = bdtrc(defaults - 1, count, min(predicted * TOLERANCE, 1))
    least = predicted / (TOLERANCE if same_meaning else _LIFETIME_TOLERANCE)
    too_few = bdtr(defaults, count, least) if same_meaning or not defaults else 1.0
    is_material = abs(defaults / count - predicted) >= _MATERIAL_GAP
    if not (is_material and min(too_many, too_few) < threshold("calibration", 2)):
        return section, []
    reading = (
        f"{defaults / count:.1%} of {count:,} approved loans in the latest mature vintages "
        f"defaulted, where the live model predicts {predicted:.1%}."
    )
    action = (
        "Cut-offs and expected losses rest on these PDs. Run `counterlend retrain`, and until it "
        "is live choose the cut-off from `counterlend report cutoff`, which uses real outcomes."
    )
    if not defaults:
        action = (
            "Check that the servicer's export holds `defaulted` and `delinquent` events, and load "
            "them with `counterlend outcomes import`. Until then, do not retrain."
        )
    return section, [Alert("miscalibrated", None, reading, action)]


def doubt(calibration: Calibration, *, same_meaning: bool) -> str | None:
    """A sentence on the segments whose 95% interval leaves out a PD that is materially off."""
    parts = []
    for who, segment in (
        ("approved applicants", calibration.approved),
        ("referred and declined ones", calibration.holdout),
    ):
        if not (segment and segment.predicted and segment.default_rate.interval):
            continue
        rate, pd = segment.default_rate.estimate or 0.0, segment.predicted
        low, high = segment.default_rate.interval
        too_many = low > pd and rate >= pd * _DOUBTFUL
        too_few = same_meaning and high < pd and rate <= pd / _DOUBTFUL
        if (too_many or too_few) and abs(rate - pd) >= _MATERIAL_GAP:
            parts.append(f"{who} default at {rate:.1%} against {pd:.1%} predicted")
    return f"Watch the calibration: {', and '.join(parts)}." if parts else None


def _sentence(who: str, segment: Segment) -> str:
    rate = segment.default_rate
    if rate.interval is None:
        return f"{who} are not measured. {rate.reason}"
    low, high = rate.interval
    return (
        f"{who} default at {rate.estimate:.1%} ({low:.1%} to {high:.1%}), against "
        f"{segment.predicted:.1%} predicted."
    )
