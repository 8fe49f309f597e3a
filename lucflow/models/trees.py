"""Decision trees as plain arrays, which load without running code and predict quickly."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lucflow.core.jit import compile_kernel
from lucflow.core.tiles import Array

_BATCH_SIZE = 256


class Tree(NamedTuple):
    """Arrays of shape (node,). A row goes to `left` if its `feature` is at most `threshold`."""

    is_leaf: Array
    feature: Array
    threshold: Array
    left: Array
    right: Array
    value: Array
    depth: int


def pack_trees(trees: Iterable[Tree]) -> dict[str, Array]:
    """Concatenate `trees` into the arrays that `predict_raw_scores` reads.

    A leaf is its own child, so all rows can descend for the same number of steps.
    """
    arrays_by_tree = []
    root_index = 0
    for tree in trees:
        node_indices = np.arange(len(tree.is_leaf))
        children = np.where(tree.is_leaf, node_indices, [tree.left, tree.right]).T + root_index
        # Round down, so that float32 features take the same branch as at the float64 threshold.
        threshold = tree.threshold.astype(np.float32)
        is_rounded_up = threshold > tree.threshold
        threshold[is_rounded_up] = np.nextafter(threshold, -np.inf)[is_rounded_up]
        arrays_by_tree.append(
            {
                "feature": np.where(tree.is_leaf, 0, tree.feature).astype(np.uint32),
                "threshold": threshold,
                "children": children.astype(np.uint32).ravel(),
                "value": tree.value.astype(np.float32),
                "root": np.array([root_index], np.uint32),
                "depth": np.array([tree.depth], np.uint32),
            }
        )
        root_index += len(node_indices)
    return {
        name: np.concatenate([arrays[name] for arrays in arrays_by_tree])
        for name in arrays_by_tree[0]
    }


@compile_kernel()
def _sum_leaf_values(
    feature_columns: Array,
    feature: Array,
    threshold: Array,
    children: Array,
    value: Array,
    root: Array,
    depth: Array,
) -> Array:
    row_count = feature_columns.shape[1]
    scores = np.zeros(row_count)
    for start in range(0, row_count, _BATCH_SIZE):
        batch_size = min(_BATCH_SIZE, row_count - start)
        batch = np.ascontiguousarray(feature_columns[:, start : start + batch_size].T)
        nodes = np.empty(batch_size, np.uint32)
        for tree in range(len(root)):
            nodes[:] = root[tree]
            for _ in range(depth[tree]):
                for row in range(batch_size):
                    node = nodes[row]
                    is_right = batch[row, feature[node]] > threshold[node]
                    nodes[row] = children[np.uint64(2) * node + np.uint64(is_right)]
            for row in range(batch_size):
                scores[start + row] += value[nodes[row]]
    return scores


def _validate_tree_arrays(tree_arrays: dict[str, Array], feature_count: int) -> None:
    """Raise ValueError for an index out of bounds: numba checks none, and a file is untrusted."""
    node_count = len(tree_arrays["value"])
    expected_lengths = {
        "feature": node_count,
        "threshold": node_count,
        "children": 2 * node_count,
        "depth": len(tree_arrays["root"]),
    }
    for name, expected_length in expected_lengths.items():
        if len(tree_arrays[name]) != expected_length:
            raise ValueError(
                f"The stored trees are corrupt: tree_arrays[{name!r}] has length "
                f"{len(tree_arrays[name])}, expected {expected_length}."
            )
    index_limits = {"feature": feature_count, "children": node_count, "root": node_count}
    for name, limit in index_limits.items():
        indices = tree_arrays[name]
        if indices.dtype != np.uint32:
            raise ValueError(
                f"The stored trees are corrupt: tree_arrays[{name!r}] has dtype {indices.dtype}, "
                "expected uint32."
            )
        if indices.max() >= limit:
            raise ValueError(
                f"The stored trees are corrupt: tree_arrays[{name!r}] contains index "
                f"{indices.max()}, expected less than {limit}."
            )


def predict_raw_scores(tree_arrays: dict[str, Array], features: Array) -> Array:
    """Sum the leaf values of all trees, for `features` of shape (row, feature).

    Raises:
        ValueError: `tree_arrays` is inconsistent, or indexes a column that `features` lacks.
    """
    _validate_tree_arrays(tree_arrays, feature_count=features.shape[1])
    scores = _sum_leaf_values(
        feature_columns=np.ascontiguousarray(features.T, np.float32),
        feature=tree_arrays["feature"],
        threshold=tree_arrays["threshold"],
        children=tree_arrays["children"],
        value=tree_arrays["value"],
        root=tree_arrays["root"],
        depth=tree_arrays["depth"],
    )
    return np.asarray(scores)
