"""Put one model's PDs on another's scale, so that a cut-off approves as many under both."""

import numpy as np

from counterlend_models.arrays import FloatArray


def rescale(pd: FloatArray, *, own: FloatArray, other: FloatArray) -> FloatArray:
    """Map each PD to the one of the same rank. `own` and `other` are two models' PDs.

    Their order stays as it was, so a model that was trained on these loans' outcomes lends them
    nothing but its scale.
    """
    levels, counts = np.unique(own, return_counts=True)
    rank = (counts.cumsum() - counts / 2) / len(own)
    matched = np.interp(rank, (np.arange(len(other)) + 0.5) / len(other), np.sort(other))
    rescaled: FloatArray = np.interp(pd, levels, matched)
    return rescaled
