"""Compiled tree walks. `forest.py` lays out the arrays."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from counterlend_models.arrays import BoolArray, FloatArray, Matrix

# Nodes are numbered across the whole forest, parents first, and a split's children are
# adjacent. A leaf is its own left child, so a walk may overstay.
NODE = np.dtype(
    [
        ("feature", np.uint32),
        ("threshold", np.float32),
        ("left", np.uint32),
        ("missing_right", np.uint8),
        ("categorical", np.uint8),
        ("category_row", np.uint32),
    ],
    align=True,
)

# `earlier` is the nearest ancestor whose incoming edge tests the same feature, or else the root.
SPLIT = np.dtype([("node", np.uint32), ("earlier", np.uint32)])


@njit(inline="always")
def _goes_right(node: np.void, value: np.float32, categories: NDArray[np.uint8]) -> np.uint8:
    if node["categorical"] and not np.isnan(value):
        known = 0 <= value < categories.shape[1]
        return categories[node["category_row"], int(value)] if known else np.uint8(0)
    return np.uint8((value >= node["threshold"]) | (np.isnan(value) & node["missing_right"]))


@njit(cache=True, nogil=True)
def add_margins(
    matrix: Matrix,
    nodes: NDArray[np.void],
    categories: NDArray[np.uint8],
    roots: NDArray[np.uint32],
    depth: int,
    values: FloatArray,
    margins: FloatArray,
) -> None:
    # All trees take one step together, so the processor overlaps their independent loads.
    at = np.empty_like(roots)
    for row in range(len(matrix)):
        x = matrix[row]
        at[:] = roots
        for _ in range(depth):
            for tree in range(len(at)):
                node = nodes[at[tree]]
                at[tree] = node["left"] + _goes_right(node, x[node["feature"]], categories)
        total = 0.0
        for tree in range(len(at)):
            total += values[at[tree]]
        margins[row] += total


@njit(cache=True, nogil=True, fastmath={"contract"})
def add_contributions(
    matrix: Matrix,
    nodes: NDArray[np.void],
    categories: NDArray[np.uint8],
    roots: NDArray[np.uint32],
    values: FloatArray,
    splits: NDArray[np.void],
    split_starts: NDArray[np.int64],
    ratios: FloatArray,
    gains: FloatArray,
    points: tuple[float, ...],
    shares: FloatArray,
) -> None:
    """Shapley values by quadrature; `Forest._shapley_tables` derives `ratios` and `gains`.

    `points` is a tuple so that its length is compiled in and the loops over it unroll.
    """
    largest = 2 * np.diff(split_starts).max() + 1
    state = np.zeros(largest, dtype=np.uint8)
    product = np.empty((largest, len(points)))
    for tree in range(len(roots)):
        root = roots[tree]
        first, last = split_starts[tree], split_starts[tree + 1]
        for row in range(len(matrix)):
            x = matrix[row]
            state[0] = 2
            for q in range(len(points)):
                product[0, q] = 1.0
            for index in range(first, last):
                split = splits[np.uint64(index)]
                node = nodes[split["node"]]
                right = _goes_right(node, x[node["feature"]], categories)
                alive = state[np.uint32(split["earlier"] - root)] >> 1
                for side in range(2):
                    child = np.uint32(node["left"] + side)
                    own = np.uint8(alive + (alive & (right == side)))
                    state[np.uint32(child - root)] = own
                    for q in range(len(points)):
                        product[np.uint32(child - root), q] = (
                            product[np.uint32(split["node"] - root), q] * ratios[child, own, q]
                        )
            for index in range(last - 1, first - 1, -1):
                split = splits[np.uint64(index)]
                node = nodes[split["node"]]
                share = 0.0
                for q in range(len(points)):
                    total = 0.0
                    for side in range(2):
                        child = np.uint32(node["left"] + side)
                        local = np.uint32(child - root)
                        below = product[local, q] * values[child]
                        total += below
                        share += below * gains[child, state[local], q]
                    product[np.uint32(split["node"] - root), q] = total
                shares[row, node["feature"]] += share


@njit(cache=True, nogil=True)
def outside(matrix: Matrix, limits: FloatArray, required: BoolArray) -> BoolArray:
    """The cells beyond their column's (low, high), or missing where it is required."""
    found = np.empty(matrix.shape, dtype=np.bool_)
    for row in range(len(matrix)):
        for column in range(len(limits)):
            value, low, high = matrix[row, column], limits[column, 0], limits[column, 1]
            found[row, column] = (
                value < low or value > high or (np.isnan(value) and required[column])
            )
    return found
