"""Compiled tree walks. `forest.py` lays out the arrays.

numba's cache watches only this file, so touch it after a change to `lanes.py`.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from counterlend_models.arrays import BoolArray, FloatArray, Matrix
from counterlend_models.lanes import ALL, LANES, at_least, load, spread, store, where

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
def _goes_right(node: np.void, value: float, categories: NDArray[np.uint8]) -> np.uint8:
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


@njit(inline="always")
def _lanes_going_right(
    node: np.void, columns: FloatArray, row: int, categories: NDArray[np.uint8]
) -> np.uint8:
    if node["categorical"]:
        mask = np.uint8(0)
        for lane in range(LANES):
            right = _goes_right(node, columns[np.uint64(row), lane], categories)
            mask = np.uint8(mask | right << np.uint8(lane))
        return mask
    x = load(columns, row)
    missing = ~at_least(x, x)
    return np.uint8(at_least(x, spread(node["threshold"])) | missing * node["missing_right"])


@njit(inline="always")
def _by_state(table: FloatArray, edge: int, alive: np.uint8, passed: np.uint8) -> Any:
    at = np.uint64(edge)
    failed = where(alive, spread(table[at, 1]), spread(table[at, 0]))
    return where(passed, spread(table[at, 2]), failed)


@njit(cache=True, nogil=True, fastmath={"contract"})
def add_contributions(
    columns: FloatArray,
    width: int,
    nodes: NDArray[np.void],
    categories: NDArray[np.uint8],
    roots: NDArray[np.uint32],
    values: FloatArray,
    splits: NDArray[np.void],
    split_starts: NDArray[np.int64],
    ratios: FloatArray,
    gains: FloatArray,
    largest_tree: int,
    shares: FloatArray,
) -> None:
    """Shapley values by quadrature; `Forest._shapley_tables` derives `ratios` and `gains`.

    Each `width` rows of `columns` and `shares` are the features of LANES applicants.
    """
    points = len(ratios) // len(nodes)
    # By node: who passed every test on the way there of its edge's feature.
    passed = np.empty(largest_tree, dtype=np.uint8)
    passed[0] = ALL
    product = np.empty((largest_tree * points, LANES))
    for tree in range(len(roots)):
        root, first, last = roots[tree], split_starts[tree], split_starts[tree + 1]
        for block in range(0, len(columns), width):
            for q in range(points):
                store(product, q, spread(1.0))
            for index in range(first, last):
                split = splits[np.uint64(index)]
                node = nodes[split["node"]]
                left = node["left"]
                parent, local = np.uint32(split["node"] - root), np.uint32(left - root)
                alive = passed[np.uint32(split["earlier"] - root)]
                right = _lanes_going_right(node, columns, block + node["feature"], categories)
                on_left, on_right = np.uint8(alive & ~right), np.uint8(alive & right)
                passed[local], passed[np.uint32(local + 1)] = on_left, on_right
                for q in range(points):
                    above = load(product, parent * points + q)
                    at, edge = local * points + q, left * points + q
                    store(product, at, above * _by_state(ratios, edge, alive, on_left))
                    at, edge = at + points, edge + points
                    store(product, at, above * _by_state(ratios, edge, alive, on_right))
            for index in range(last - 1, first - 1, -1):
                split = splits[np.uint64(index)]
                node = nodes[split["node"]]
                left = node["left"]
                parent, local = np.uint32(split["node"] - root), np.uint32(left - root)
                on_left, on_right = passed[local], passed[np.uint32(local + 1)]
                alive, share = np.uint8(on_left | on_right), spread(0.0)
                left_value, right_value = spread(values[left]), spread(values[np.uint32(left + 1)])
                for q in range(points):
                    at, edge = local * points + q, left * points + q
                    under_left = load(product, at) * left_value
                    under_right = load(product, at + points) * right_value
                    store(product, parent * points + q, under_left + under_right)
                    share = share + under_left * _by_state(gains, edge, alive, on_left)
                    share = share + under_right * _by_state(gains, edge + points, alive, on_right)
                at = block + node["feature"]
                store(shares, at, load(shares, at) + share)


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
