"""Who may be drawn, with what probability, and the draw itself."""

import hmac

import numpy as np

from counterlend_models.arrays import BoolArray, FloatArray
from counterlend_models.product import Holdout


def draw_probabilities(
    holdout: Holdout, *, pd: FloatArray, amount: FloatArray, ruled: BoolArray
) -> FloatArray:
    """The chance of a draw under the rules, bands and caps.

    The pause, the budget and used tickets can each still make it 0.
    """
    probability = np.where(ruled, 0.0, holdout.epsilon)
    for band in holdout.bands if holdout.is_on else []:
        probability[~ruled & (pd >= band.from_pd) & (pd < band.to_pd)] = band.epsilon
    if holdout.max_pd is not None:
        probability[pd > holdout.max_pd] = 0
    if holdout.max_amount is not None:
        probability[~(amount <= holdout.max_amount)] = 0
    if holdout.monthly_budget is not None:
        probability[np.isnan(amount)] = 0
    return probability


def is_drawn(*, secret: bytes, applicant_token: bytes, ticket: int, probability: float) -> bool:
    """A keyed hash, so that a draw can be replayed and cannot be guessed.

    The token is itself a keyed hash of the product and the applicant.
    """
    digest = hmac.digest(secret, applicant_token + ticket.to_bytes(4), "sha256")
    return int.from_bytes(digest[:8]) < probability * 2**64
