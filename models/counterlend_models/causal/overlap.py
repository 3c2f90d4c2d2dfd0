"""Survey the values that a treatment takes on a tape, to find where its effect can be measured."""

from collections import Counter
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from counterlend_models.arrays import BoolArray, FloatArray, is_missing
from counterlend_models.causal.continuation import MAX_BINS
from counterlend_models.causal.learners import Controls
from counterlend_models.causal.support import Peers, Support
from counterlend_models.errors import NotIdentifiedError

MIN_PER_LEVEL = 30
MAX_LEVELS = 20
_TAIL_SHARE = 0.001
_PEER_TAIL_SHARE = 0.0025
_GROUP_ROWS = 500
_MAX_GROUPS = 25
_FOREST_ROWS = 10_000
_FOREST = {"max_depth": 4, "eta": 0.4, "max_bin": MAX_BINS, "min_child_weight": 20}
_FOREST_TREES = 24


def measurable_rows(treatment: str, values: NDArray[Any], usable: BoolArray) -> BoolArray:
    """Rows where the treatment is recorded, and is neither a rare level nor a far outlier."""
    used = usable & ~is_missing(values)
    if values.dtype == object:
        common = Counter(values[used]).most_common(MAX_LEVELS)
        used &= np.isin(values, [level for level, count in common if count >= MIN_PER_LEVEL])
    elif used.any():
        low, high = _inner_range(values[used], _TAIL_SHARE)
        used &= (values >= low) & (values <= high)
    commonest = max(Counter(values[used].tolist()).values(), default=0)
    if used.sum() - commonest < MIN_PER_LEVEL:
        raise NotIdentifiedError(
            f"{treatment} hardly varies on the tape: an effect needs {MIN_PER_LEVEL} loans that "
            "differ from its commonest value."
        )
    return used


def survey_support(
    controls: Controls, values: NDArray[Any], levels: list[str], predictions: list[FloatArray]
) -> Support:
    """`predictions` are cross-fitted: one of each level, or one of the number."""
    if levels:
        peers = [
            _peers(controls, (values == level) * 1.0, predicted)
            for level, predicted in zip(levels, predictions, strict=True)
        ]
        return Support(encoder=controls.encoder, peers=peers, levels=levels)
    distinct = np.unique(values)
    widest = int(np.diff(distinct).argmax())
    start, end = distinct[widest : widest + 2].tolist()
    return Support(
        encoder=controls.encoder,
        peers=[_peers(controls, values, predictions[0])],
        low=distinct[0],
        high=distinct[-1],
        gap=(start, end) if end - start > np.ptp(distinct) / 2 else None,
    )


def _peers(controls: Controls, values: FloatArray, predicted: FloatArray) -> Peers:
    groups = min(len(values) // _GROUP_ROWS, _MAX_GROUPS) if len(values) > 2_000 else 4
    booster, edges, scores = None, np.empty(0), predicted
    if controls.encoder.names:
        # The forest copies the predictions, not the values, so it remembers no loan's own value.
        rows = slice(None, None, 1 + len(values) // _FOREST_ROWS)
        data = controls.for_trees(rows, controls.binned)
        data.set_label(predicted[rows])
        trees = xgboost.train(_FOREST, data, _FOREST_TREES)
        booster = trees.save_raw("json").decode()
        scores = trees.inplace_predict(controls.matrix).astype(np.float64)
        edges = _edges(np.sort(scores), groups)
    group = edges.searchsorted(scores)
    ranges = [_inner_range(values[group == k], _PEER_TAIL_SHARE) for k in range(len(edges) + 1)]
    lows, highs = (list(ends) for ends in zip(*ranges, strict=True))
    return Peers(booster=booster, edges=edges.tolist(), lows=lows, highs=highs)


def _edges(ordered: FloatArray, groups: int) -> FloatArray:
    """Cuts into groups of about equal size. They fall between scores, so ties stay together."""
    count = len(ordered)
    starts = ordered.searchsorted(ordered[np.arange(1, groups) * count // groups])
    ends = ordered.searchsorted(ordered[starts], side="right")
    cuts: list[int] = [0]
    for cut in np.union1d(starts, ends).tolist():
        if min(cut - cuts[-1], count - cut) >= count / (2 * groups):
            cuts.append(cut)
    return np.array([(ordered[cut - 1] + ordered[cut]) / 2 for cut in cuts[1:]])


def _inner_range(values: FloatArray, share: float) -> tuple[float, float]:
    """The range without its few most extreme values, so that no end rests on one loan."""
    ordered = np.sort(values)
    trim = min(max(2, int(share * len(values))), (len(values) - 1) // 2)
    return float(ordered[trim]), float(ordered[-1 - trim])
