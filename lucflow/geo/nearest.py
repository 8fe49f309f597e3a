"""Exact nearest-feature searches for a whole tile.

The tile is subdivided as a quadtree. The triangle inequality bounds the features that can be
nearest to any cell of a block, so each cell is compared with only a few candidates.
"""

import numpy as np

from lucflow.core.jit import compile_kernel
from lucflow.core.tiles import Array

MAX_NEIGHBOURS = 8
_LEAF_SIZE = 4


@compile_kernel(inline="always")
def _compute_squared_distance(point: Array, segments: Array, index: int) -> float:
    """Return the squared distance from `point` to row `index` of `_pack_segments`' result."""
    x = point[0] - segments[index, 0]
    y = point[1] - segments[index, 1]
    z = point[2] - segments[index, 2]
    dx, dy, dz = segments[index, 3], segments[index, 4], segments[index, 5]
    fraction = min(max((x * dx + y * dy + z * dz) * segments[index, 6], 0.0), 1.0)
    return float((x - fraction * dx) ** 2 + (y - fraction * dy) ** 2 + (z - fraction * dz) ** 2)


@compile_kernel(inline="always")
def _insert_sorted(
    nearest_distances: Array, nearest_indices: Array, value: float, index: int
) -> None:
    """Insert `value` into a sorted fixed-size buffer, and discard the largest entry."""
    slot = len(nearest_distances) - 1
    if value < nearest_distances[slot]:
        while slot and nearest_distances[slot - 1] > value:
            nearest_distances[slot] = nearest_distances[slot - 1]
            nearest_indices[slot] = nearest_indices[slot - 1]
            slot -= 1
        nearest_distances[slot] = value
        nearest_indices[slot] = index


@compile_kernel()
def _search_quadtree(centres: Array, segments: Array, values: Array, neighbour_count: int) -> Array:
    """Return the distance from each of the (y, x, 3) `centres` to the nearest segment.

    If `values` is not empty, return the inverse-distance-weighted mean of the values of the
    `neighbour_count` nearest segments instead.
    """
    height, width = centres.shape[:2]
    result = np.empty((height, width))
    candidates = np.empty((16, len(segments)), np.int32)  # one list for each depth
    candidates[0] = np.arange(len(segments))
    squared_distances = np.empty(len(segments))
    nearest_distances = np.empty(neighbour_count)  # squared distances, in ascending order
    nearest_indices = np.zeros(neighbour_count, np.int32)
    blocks = [(0, 0, height, width, 0, len(segments))]
    while blocks:
        top, left, bottom, right, depth, candidate_count = blocks.pop()
        row, col = (top + bottom) // 2, (left + right) // 2
        block_centre = centres[row, col]
        squared_radius = 0.0
        for corner_row in (top, bottom - 1):
            for corner_col in (left, right - 1):
                squared_corner_distance = 0.0
                for axis in range(3):
                    squared_corner_distance += (
                        centres[corner_row, corner_col, axis] - block_centre[axis]
                    ) ** 2
                squared_radius = max(squared_radius, squared_corner_distance)
        nearest_distances[:] = np.inf
        for i in range(candidate_count):
            squared_distances[i] = _compute_squared_distance(
                block_centre, segments, candidates[depth, i]
            )
            _insert_sorted(nearest_distances, nearest_indices, squared_distances[i], 0)
        # The factor exceeds 2 because, on a curved surface, a corner may not be the farthest cell.
        squared_limit = (np.sqrt(nearest_distances[-1]) + 2.1 * np.sqrt(squared_radius) + 1e-6) ** 2
        retained_count = 0
        for i in range(candidate_count):
            candidates[depth + 1, retained_count] = candidates[depth, i]
            retained_count += squared_distances[i] <= squared_limit
        if retained_count > neighbour_count + 2 and max(bottom - top, right - left) > _LEAF_SIZE:
            for start_row, stop_row in ((top, row), (row, bottom)):
                for start_col, stop_col in ((left, col), (col, right)):
                    if start_row < stop_row and start_col < stop_col:
                        blocks.append(
                            (start_row, start_col, stop_row, stop_col, depth + 1, retained_count)
                        )
            continue
        for cell_row in range(top, bottom):
            for cell_col in range(left, right):
                point = centres[cell_row, cell_col]
                nearest_distances[:] = np.inf
                for i in range(retained_count):
                    index = candidates[depth + 1, i]
                    _insert_sorted(
                        nearest_distances,
                        nearest_indices,
                        _compute_squared_distance(point, segments, index),
                        index,
                    )
                if not len(values):
                    result[cell_row, cell_col] = np.sqrt(nearest_distances[0])
                    continue
                weighted_sum = weight_sum = 0.0
                for i in range(neighbour_count):
                    weight = 1 / max(nearest_distances[i], 1e-12)
                    weighted_sum += weight * values[nearest_indices[i]]
                    weight_sum += weight
                result[cell_row, cell_col] = weighted_sum / weight_sum
    return result


def _pack_segments(starts: Array, ends: Array) -> Array:
    """Return (segment_count, 7) rows: start, direction, and 1 / squared length."""
    direction = ends - starts
    inverse_squared_length = 1 / np.maximum((direction**2).sum(axis=1), 1e-30)
    return np.ascontiguousarray(np.column_stack([starts, direction, inverse_squared_length]))


def compute_distance_to_segments(centres: Array, endpoints: Array) -> Array:
    """Return the Euclidean distance from each cell centre to the nearest segment.

    Args:
        centres: Cartesian coordinates of shape (y, x, 3).
        endpoints: Cartesian coordinates of shape (segment_count, 2, 3).
    """
    segments = _pack_segments(endpoints[:, 0], endpoints[:, 1])
    return np.asarray(_search_quadtree(np.ascontiguousarray(centres), segments, np.empty(0), 1))


def interpolate_inverse_distance(centres: Array, points: Array, values: Array) -> Array:
    """Return the mean of the values nearest to each cell centre, weighted by 1 / distance².

    Args:
        centres: Cartesian coordinates of shape (y, x, 3).
        points: Cartesian coordinates of shape (point_count, 3).
        values: Shape (point_count,).
    """
    neighbour_count = min(MAX_NEIGHBOURS, len(points))
    means = _search_quadtree(
        np.ascontiguousarray(centres), _pack_segments(points, points), values, neighbour_count
    )
    return np.asarray(means, np.float32)
