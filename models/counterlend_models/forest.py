"""An XGBoost model as flat arrays, scored and explained without XGBoost."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from counterlend_models import kernels
from counterlend_models.arrays import BoolArray, FloatArray, IntArray, Matrix
from counterlend_models.errors import InvalidModelError
from counterlend_models.lanes import LANES

MAX_DEPTH = 32
_MAX_CATEGORY_CODE = 65_535
_ROWS_IN_CACHE = 256
_TINY = 1e-30


class Forest:
    """Built from the parsed JSON of `Booster.save_raw("json")`, for any one-output tree model.

    Margins and contributions equal XGBoost's `output_margin` and `pred_contribs`.
    """

    def __init__(self, model: Mapping[str, Any]) -> None:
        try:
            learner = model["learner"]
            parameters = learner["learner_model_param"]
            self.width = int(parameters["num_feature"])
            # XGBoost writes "[0.5]" from 3.1, and "0.5" before.
            base = float(np.float32(parameters["base_score"].strip("[]")))
            logistic = learner["objective"]["name"].endswith(":logistic")
            self._base = math.log(base / (1 - base)) if logistic else base
            self._flatten(_trees_in_use(learner))
        except (KeyError, IndexError, TypeError, ValueError, ZeroDivisionError) as error:
            raise InvalidModelError("This is not an XGBoost tree model in JSON form.") from error

    @property
    def trees(self) -> int:
        return len(self._roots)

    @property
    def depth(self) -> int:
        return len(self._levels)

    @cached_property
    def used(self) -> BoolArray:
        """Which features some tree tests."""
        return np.isin(np.arange(self.width), self._nodes["feature"][~self._is_leaf])

    def thresholds(self, feature: int) -> NDArray[np.float32]:
        """The values with which a numeric feature is compared."""
        tests = ~self._is_leaf & (self._nodes["feature"] == feature)
        return np.unique(self._nodes["threshold"][tests])

    def margins(self, matrix: Matrix) -> FloatArray:
        margins = np.full(len(matrix), self._base)
        kernels.add_margins(
            self._checked(matrix),
            self._nodes,
            self._categories,
            self._roots,
            len(self._levels),
            self._values,
            margins,
        )
        return margins

    def contributions(self, matrix: Matrix) -> FloatArray:
        """Exact path-dependent Shapley values. With `bias`, each row sums to its margin."""
        matrix, width = self._checked(matrix), self.width
        shares = np.empty(matrix.shape)
        for start in range(0, len(matrix), _ROWS_IN_CACHE):
            rows = matrix[start : start + _ROWS_IN_CACHE]
            padded = np.zeros((len(rows) + -len(rows) % LANES, width))
            padded[: len(rows)] = rows
            columns = padded.reshape(-1, LANES, width).swapaxes(1, 2).copy().reshape(-1, LANES)
            found = np.zeros(columns.shape)
            trees = self._nodes, self._categories, self._roots, self._values
            arguments: tuple[Any, ...] = columns, width, *trees, *self._shapley_tables, found
            kernels.add_contributions(*arguments)
            by_row = found.reshape(-1, width, LANES).swapaxes(1, 2).reshape(-1, width)
            shares[start : start + len(rows)] = by_row[: len(rows)]
        return shares

    @cached_property
    def bias(self) -> float:
        """The mean margin over the training rows."""
        reach = np.ones(len(self._nodes))
        for children in self._levels:
            reach[children] = reach[self._parent[children]] * self._cover_share[children]
        return self._base + float((reach * self._values)[self._is_leaf].sum())

    def _checked(self, matrix: Matrix) -> Matrix:
        # The kernels index without bounds checks.
        if matrix.shape[1] != self.width:
            raise InvalidModelError(
                f"The model takes {self.width} features, not {matrix.shape[1]}."
            )
        return np.ascontiguousarray(matrix, dtype=np.float32)

    def _flatten(self, trees: list[dict[str, Any]]) -> None:
        orders = [_breadth_first(tree) for tree in trees]

        def gather(key: str, dtype: type[np.generic]) -> NDArray[Any]:
            parts = (
                np.array(tree[key], dtype)[order] for tree, order in zip(trees, orders, strict=True)
            )
            return np.concatenate(list(parts))

        sizes = np.array([len(order) for order in orders])
        self._roots = (np.cumsum(sizes) - sizes).astype(np.uint32)
        self._is_leaf = leaf = gather("left_children", np.int64) < 0
        conditions = gather("split_conditions", np.float32)
        every = np.arange(len(leaf))
        # In breadth-first order, the k-th pair of non-roots are the children of the k-th split.
        children = np.delete(every, self._roots)
        self._parent = every.copy()
        self._parent[children] = np.repeat(every[~leaf], 2)

        self._nodes = nodes = np.zeros(len(leaf), dtype=kernels.NODE)
        nodes["left"] = every
        nodes["left"][~leaf] = children[::2]
        nodes["feature"] = np.where(leaf, 0, gather("split_indices", np.uint32))
        nodes["threshold"] = np.where(leaf, np.nan, conditions)
        nodes["missing_right"] = ~leaf & ~gather("default_left", np.bool_)
        if nodes["feature"].max() >= self.width or not np.isfinite(conditions[leaf]).all():
            raise ValueError("A node is out of range.")
        # A split's value is 1, which lets the Shapley kernel treat splits and leaves alike.
        self._values = np.where(leaf, conditions, 1.0).astype(np.float64)
        cover = gather("sum_hessian", np.float32).astype(np.float64)
        self._cover_share = np.maximum(cover, _TINY) / np.maximum(cover[self._parent], _TINY)

        self._levels: list[IntArray] = []
        level = self._roots.astype(np.int64)
        while (splits := level[~leaf[level]]).size:
            level = (nodes["left"][splits, None] + np.arange(2)).ravel()
            self._levels.append(level)
        if len(self._levels) > MAX_DEPTH:
            raise InvalidModelError(f"Trees may be at most {MAX_DEPTH} deep.")
        self._read_categories(trees, orders)

    def _read_categories(self, trees: list[dict[str, Any]], orders: list[list[int]]) -> None:
        sent_right: dict[int, list[int]] = {}
        for tree, order, root in zip(trees, orders, self._roots.tolist(), strict=True):
            position = {node: root + index for index, node in enumerate(order)}
            sets = zip(
                tree["categories_nodes"],
                tree["categories_segments"],
                tree["categories_sizes"],
                strict=True,
            )
            for node, start, size in sets:
                if node in position and not self._is_leaf[position[node]]:
                    sent_right[position[node]] = tree["categories"][start : start + size]
        largest = max((code for codes in sent_right.values() for code in codes), default=0)
        if largest > _MAX_CATEGORY_CODE:
            raise InvalidModelError(f"Category codes may be at most {_MAX_CATEGORY_CODE}.")
        self._categories = np.zeros((len(sent_right), largest + 1), dtype=np.uint8)
        for row, codes in enumerate(sent_right.values()):
            self._categories[row, codes] = 1
        self._nodes["categorical"][list(sent_right)] = 1
        self._nodes["category_row"][list(sent_right)] = np.arange(len(sent_right))

    @cached_property
    def _shapley_tables(self) -> tuple[NDArray[np.void], IntArray, FloatArray, FloatArray, int]:
        """Everything about the Shapley values that does not depend on the applicant.

        On the path to a leaf of value v, let z_j be the share of training cover that passes the
        tests on feature j, let o_j be 1 if the applicant passes them all, and let
        f_j(t) = z_j (1 − t) + o_j t. By Owen's (1972) integral, the leaf gives feature i

            v (o_i − z_i) ∫ Π_{j≠i} f_j(t) dt   over 0 < t < 1.

        The integrand's degree is below the depth, so ⌈depth / 2⌉ Gauss-Legendre points are exact,
        and time and memory are linear in the nodes. Each edge multiplies Π f by `ratios`, and
        credits its feature with `gains` times the sum of v Π f below it. Both have a row for each
        edge and point, and a column for the edge's state: 0 if an earlier test on its feature
        failed, 1 if this is the first to fail, 2 if all pass.
        """
        parent, count = self._parent, len(self._nodes)
        tested = self._nodes["feature"][parent]
        earlier = np.repeat(self._roots, np.diff(self._roots, append=count)).astype(np.int64)
        z = np.ones(count)
        for depth, level in enumerate(self._levels):
            ancestor = level
            for _ in range(depth):
                ancestor = parent[ancestor]
                nearer = (tested[ancestor] == tested[level]) & (ancestor > earlier[level])
                earlier[level[nearer]] = ancestor[nearer]
            z[level] = z[earlier[level]] * self._cover_share[level]

        roots, weights = np.polynomial.legendre.leggauss(max(1, math.ceil(len(self._levels) / 2)))
        t, weights = (roots[:, None] + 1) / 2, weights[:, None]
        o_now, o_before = np.array([[0, 0, 1], [0, 1, 1]])
        z_now, z_before = z[:, None, None], z[earlier, None, None]
        f_now, f_before = z_now * (1 - t) + o_now * t, z_before * (1 - t) + o_before * t
        gains = weights / 2 * ((o_now - z_now) / f_now - (o_before - z_before) / f_before)

        at = np.flatnonzero(~self._is_leaf)
        splits = np.empty(len(at), dtype=kernels.SPLIT)
        splits["node"], splits["earlier"] = at, earlier[self._nodes["left"][at]]
        starts = np.searchsorted(at, [*self._roots, count])
        largest = 2 * int(np.diff(starts).max()) + 1
        return splits, starts, (f_now / f_before).reshape(-1, 3), gains.reshape(-1, 3), largest


def _trees_in_use(learner: Mapping[str, Any]) -> list[dict[str, Any]]:
    """After early stopping, the trees up to the best round, as `XGBClassifier` uses."""
    model = learner["gradient_booster"]["model"]
    if any(model["tree_info"]):
        raise InvalidModelError("The model must have one output.")
    trees: list[dict[str, Any]] = model["trees"]
    best = learner["attributes"].get("best_iteration")
    return trees if best is None else trees[: model["iteration_indptr"][int(best) + 1]]


def _breadth_first(tree: Mapping[str, Any]) -> list[int]:
    """The nodes that can be reached, which pruning may make fewer than those stored."""
    lefts, rights = tree["left_children"], tree["right_children"]
    order = [0]
    for node in order:
        if lefts[node] >= 0:
            order += lefts[node], rights[node]
        if len(order) > len(lefts):
            raise ValueError("The tree has a cycle.")
    return order
