"""Decision logs whose truth is known."""

import datetime as dt

import numpy as np

from counterlend_models.assessment import APPROVE, DECLINE
from counterlend_models.holdout.labels import BAD, GOOD, NO_REPORT, Labels
from counterlend_models.holdout.log import DecisionLog


def make_log(*, pd, defaults, probability, rng, cutoff=0.12, **changes):
    """Every row is mature and every offer is taken up, unless `changes` say otherwise."""
    count = len(pd)
    ruled = changes.get("ruled", np.zeros(count, dtype=bool))
    probability = np.where(ruled, 0.0, probability)
    verdict = changes.get("verdict", np.where(ruled | (pd >= cutoff), DECLINE, APPROVE))
    drawn = changes.get("drawn", rng.random(count) < probability)
    automatic = (verdict == APPROVE) | drawn
    approved = automatic | changes.pop("approved_by_hand", False)
    funded = approved & changes.pop("takes_up", True)
    labels = Labels(
        as_of=dt.date(2026, 1, 1),
        status=np.where(funded, np.where(defaults, BAD, GOOD), NO_REPORT),
        due=np.ones(count, dtype=bool),
        matured=np.ones(count, dtype=bool),
        defaulted_later=funded & ~defaults & changes.pop("defaults_later", False),
        funded_amount=np.full(count, np.nan),
        vintages=(),
    )
    columns = {
        "decided_on": np.full(count, np.datetime64("2024-01-15")),
        "pd": pd,
        "amount": np.full(count, 1_000.0),
        "verdict": verdict,
        "ruled": ruled,
        "probability": probability,
        "drawn": drawn,
        "approved": approved,
        "manual": approved & ~automatic,
        "applicant": np.arange(count),
        "labels": labels,
    }
    return DecisionLog(**columns | changes)


def covers(figure, truth):
    return figure.interval[0] <= truth <= figure.interval[1]
