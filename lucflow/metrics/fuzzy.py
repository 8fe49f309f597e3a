"""Fuzzy Kappa simulation, which gives partial credit for change that is simulated nearby.

o, a and s are a cell's initial, actual and simulated class, and k is any class. A map's membership
of the transition o→k at a cell is f(distance to the map's nearest o→k cell). One pass builds
histograms of the squared distances, and any decay function f is applied afterwards.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lucflow.core.jit import compile_kernel
from lucflow.core.tiles import Array
from lucflow.metrics.agreement import divide_or_nan

_TILE_SIZE = 128
_MAX_RADIUS = 7  # squared distances must fit in a byte
_NODATA_CODE = 65535  # in arrays of transition codes

DecayFunction = Callable[[Array], Array]


def make_gaussian_decay(window_size: int) -> DecayFunction:
    """Return f(d) = exp(−d² / 2σ²) with σ = window_size / 4, and 0 beyond window_size / 2 cells."""
    sigma = window_size / 4
    return lambda distance: np.exp(-(distance**2) / (2 * sigma**2)) * (distance <= window_size / 2)


@compile_kernel()
def _compute_squared_distances(
    codes: Array, target_code: int, radius: int, max_squared_distance: int, output: Array
) -> None:
    """Write the squared distance to the nearest `target_code`, capped at `max_squared_distance`.

    `codes` has a margin of `radius` cells around `output`. The loops are kept SIMD-friendly.
    """
    height, width = output.shape
    costs = np.empty(codes.shape, np.uint8)
    for row in range(codes.shape[0]):
        row_codes = codes[row]
        row_costs = costs[row]
        for col in range(len(row_codes)):
            row_costs[col] = 0 if row_codes[col] == target_code else max_squared_distance
    column_minima = np.empty(codes.shape[1], np.uint8)
    for row in range(height):
        column_minima[:] = max_squared_distance
        for offset in range(2 * radius + 1):
            shifted = costs[row + offset]
            squared_offset = np.uint8((offset - radius) ** 2)
            for col in range(len(column_minima)):
                candidate = np.uint8(shifted[col] + squared_offset)
                column_minima[col] = min(column_minima[col], candidate)
        row_output = output[row]
        row_output[:] = max_squared_distance
        for offset in range(2 * radius + 1):
            shifted = column_minima[offset:]
            squared_offset = np.uint8((offset - radius) ** 2)
            for col in range(width):
                candidate = np.uint8(shifted[col] + squared_offset)
                row_output[col] = min(row_output[col], candidate)


@compile_kernel()
def _compute_distance_histograms(
    initial: Array,
    actual: Array,
    simulated: Array,
    class_count: int,
    radius: int,
    max_squared_distance: int,
) -> tuple[Array, Array]:
    """Return the marginal and joint histograms of `FuzzyMembership`."""
    height, width = initial.shape
    bin_count = max_squared_distance + 1
    marginal = np.zeros((2, class_count, class_count, class_count, bin_count), np.int64)
    joint = np.zeros(bin_count, np.int64)
    padded_size = _TILE_SIZE + 2 * radius
    # On the first axis, 0 is the actual map and 1 the simulated. o→k has code o·class_count + k.
    codes = np.empty((2, padded_size, padded_size), np.uint16)
    squared_distances = np.empty((2, class_count, _TILE_SIZE, _TILE_SIZE), np.uint8)
    for top in range(0, height, _TILE_SIZE):
        for left in range(0, width, _TILE_SIZE):
            codes[:] = _NODATA_CODE
            is_present = np.zeros(class_count * class_count, np.bool_)
            for row in range(max(top - radius, 0), min(top + _TILE_SIZE + radius, height)):
                for col in range(max(left - radius, 0), min(left + _TILE_SIZE + radius, width)):
                    o, a, s = initial[row, col], actual[row, col], simulated[row, col]
                    if max(o, a, s) < class_count:
                        padded_row, padded_col = row - top + radius, col - left + radius
                        codes[0, padded_row, padded_col] = o * class_count + a
                        codes[1, padded_row, padded_col] = o * class_count + s
                        is_present[o * class_count + a] = True
                        is_present[o * class_count + s] = True
            for o in range(class_count):
                end_classes = np.flatnonzero(is_present[o * class_count : (o + 1) * class_count])
                if not len(end_classes):
                    continue
                for k in end_classes:
                    for map_index in range(2):
                        _compute_squared_distances(
                            codes[map_index],
                            int(o * class_count + k),
                            radius,
                            max_squared_distance,
                            squared_distances[map_index, k],
                        )
                for row in range(_TILE_SIZE):
                    for col in range(_TILE_SIZE):
                        a = codes[0, row + radius, col + radius] - o * class_count
                        if 0 <= a < class_count:
                            s = codes[1, row + radius, col + radius] - o * class_count
                            distance_in_actual = squared_distances[0, s, row, col]
                            distance_in_simulated = squared_distances[1, a, row, col]
                            joint[max(distance_in_actual, distance_in_simulated)] += 1
                            for k in end_classes:
                                marginal[0, o, a, k, squared_distances[0, k, row, col]] += 1
                                marginal[1, o, s, k, squared_distances[1, k, row, col]] += 1
    return marginal, joint


@dataclass(frozen=True)
class FuzzyMembership:
    """Histograms of the squared distances that determine the memberships of transitions.

    Attributes:
        marginal_histogram: Cell counts by (map, o, the map's class at the cell, k, squared
            distance to the map's nearest o→k). Map 0 is the actual, and map 1 the simulated.
        joint_histogram: Cell counts by the larger of two squared distances: to the actual map's
            nearest o→s, and to the simulated map's nearest o→a.
    """

    marginal_histogram: Array
    joint_histogram: Array

    @classmethod
    def from_maps(
        cls, initial: Array, actual: Array, simulated: Array, class_count: int, window_size: int
    ) -> FuzzyMembership:
        """Build histograms that are valid for any decay that is 0 beyond window_size / 2 cells."""
        radius = window_size // 2
        if radius > _MAX_RADIUS:
            raise ValueError(
                f"window_size is {window_size}, but must be at most {2 * _MAX_RADIUS + 1} cells"
            )
        max_squared_distance = window_size * window_size // 4 + 1
        marginal, joint = _compute_distance_histograms(
            initial, actual, simulated, class_count, radius, max_squared_distance
        )
        return cls(marginal, joint)

    def compute_fuzzy_kappa_simulation(self, decay: DecayFunction) -> float:
        """Compute (P − E) / (1 − E): at most 1, and 0 for no change or for random change.

        P is the mean of min(X, Y): X is the actual map's membership of o→s, and Y the simulated
        map's of o→a. E is its expectation if a and s are independent within each initial class.
        """
        distances = np.sqrt(np.arange(len(self.joint_histogram) - 1))
        membership = np.append(decay(distances), 0)
        cell_count = self.joint_histogram.sum()
        expected = 0.0
        for class_histogram in self.marginal_histogram.swapaxes(0, 1):
            class_cell_count = np.einsum("kk", class_histogram[0, ..., 0])
            if class_cell_count:
                # min(X, Y) is at least f(d) when both transitions lie within d.
                actual_counts, simulated_counts = np.cumsum(class_histogram, axis=-1, dtype=float)
                pair_counts = np.einsum("asd,sad->d", actual_counts, simulated_counts)[:-1]
                expected += pair_counts @ -np.diff(membership) / class_cell_count / cell_count
        observed = self.joint_histogram @ membership / cell_count
        return divide_or_nan(observed - expected, 1 - expected)
