"""`kernels.add_contributions` turned on its side, for many rows. `forest.py` is the only caller.

Each innermost loop takes one step for LANES applicants, which compiles to vector instructions.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from counterlend_models.arrays import FloatArray, Matrix
from counterlend_models.kernels import _goes_right

LANES = 128


@njit(cache=True, nogil=True, fastmath={"contract"})
def add_contributions(
    columns: Matrix,
    nodes: NDArray[np.void],
    categories: NDArray[np.uint8],
    roots: NDArray[np.uint32],
    values: FloatArray,
    splits: NDArray[np.void],
    split_starts: NDArray[np.int64],
    ratios: FloatArray,
    gains: FloatArray,
    shares: FloatArray,
) -> None:
    """`columns` and `shares` are features by LANES."""
    largest, points = 2 * np.diff(split_starts).max() + 1, ratios.shape[2]
    state = np.empty((largest, LANES), dtype=np.int64)
    product = np.empty((largest, points, LANES))
    right = np.empty(LANES, dtype=np.int64)
    state[0] = 2
    for tree in range(len(roots)):
        root = np.int64(roots[tree])
        first, last = split_starts[tree], split_starts[tree + 1]
        product[0] = 1.0
        for index in range(first, last):
            node = nodes[splits[index]["node"]]
            parent, earlier = splits[index]["node"] - root, splits[index]["earlier"] - root
            feature, threshold, missing = node["feature"], node["threshold"], node["missing_right"]
            if node["categorical"]:
                for lane in range(LANES):
                    right[lane] = _goes_right(node, columns[feature, lane], categories)
            else:
                for lane in range(LANES):
                    x = columns[feature, lane]
                    right[lane] = (x >= threshold) | ((x != x) & (missing != 0))
            for side in range(2):
                child = node["left"] + side
                local = child - root
                for lane in range(LANES):
                    alive = state[earlier, lane] >> 1
                    state[local, lane] = alive + (alive & (right[lane] == side))
                for q in range(points):
                    a, b, c = ratios[child, 0, q], ratios[child, 1, q], ratios[child, 2, q]
                    for lane in range(LANES):
                        ratio = _by_state(state[local, lane], a, b, c)
                        product[local, q, lane] = product[parent, q, lane] * ratio
        for index in range(last - 1, first - 1, -1):
            node = nodes[splits[index]["node"]]
            parent, feature, left = splits[index]["node"] - root, node["feature"], node["left"]
            local, left_value, right_value = left - root, values[left], values[left + 1]
            for q in range(points):
                a, b, c = gains[left, 0, q], gains[left, 1, q], gains[left, 2, q]
                d, e, f = gains[left + 1, 0, q], gains[left + 1, 1, q], gains[left + 1, 2, q]
                for lane in range(LANES):
                    on_left = product[local, q, lane] * left_value
                    on_right = product[local + 1, q, lane] * right_value
                    product[parent, q, lane] = on_left + on_right
                    shares[feature, lane] += on_left * _by_state(
                        state[local, lane], a, b, c
                    ) + on_right * _by_state(state[local + 1, lane], d, e, f)


@njit(inline="always")
def _by_state(state: int, failed_before: float, failed_here: float, passed: float) -> float:
    failed = failed_here if state == 1 else failed_before
    return passed if state == 2 else failed
