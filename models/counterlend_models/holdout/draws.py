"""Who may be drawn, with what probability, and the draw itself."""

import hashlib

import numpy as np

from counterlend_models.arrays import BoolArray, FloatArray
from counterlend_models.product import Holdout


def within_caps(
    holdout: Holdout, *, pd: FloatArray, amount: FloatArray, ruled: BoolArray
) -> BoolArray:
    """Who passes the hard rules and the caps. An unknown amount passes no limit on money."""
    eligible = ~ruled
    if holdout.max_pd is not None:
        eligible &= pd <= holdout.max_pd
    if holdout.max_amount is not None:
        eligible &= amount <= holdout.max_amount
    elif holdout.monthly_budget is not None:
        eligible &= ~np.isnan(amount)
    return eligible


def epsilons(holdout: Holdout, pd: FloatArray) -> FloatArray:
    epsilon = np.full(len(pd), holdout.epsilon)
    for band in holdout.bands if holdout.is_on else []:
        epsilon[(pd >= band.from_pd) & (pd < band.to_pd)] = band.epsilon
    return epsilon


def draw_probabilities(
    holdout: Holdout, *, pd: FloatArray, amount: FloatArray, ruled: BoolArray
) -> FloatArray:
    """The chance of a draw. The pause, the budget and a used ticket can each still make it 0."""
    return epsilons(holdout, pd) * within_caps(holdout, pd=pd, amount=amount, ruled=ruled)


def is_drawn(*, secret: bytes, applicant_token: bytes, ticket: int, probability: float) -> bool:
    """A keyed hash, so that a draw can be replayed and cannot be guessed.

    The token is itself a keyed hash of the product and the applicant.
    """
    digest = hashlib.blake2b(applicant_token + ticket.to_bytes(4), key=secret, digest_size=8)
    return int.from_bytes(digest.digest()) < probability * 2**64
