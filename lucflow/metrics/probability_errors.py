"""Errors of a forecast of class probabilities: in single cells, in blocks and in regions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lucflow.core.tiles import NODATA, Array, Window, iter_tiles
from lucflow.demand.groups import CellGroups

MIN_BLOCK_SIZE = 8  # cells a side; it divides `TILE_SIZE`
REFERENCE_BLOCK_SIZE = 32

# Returns the probabilities of a window, of shape (class, y, x). Trailing classes may be missing.
type ProbabilityReader = Callable[[Window], Array]


def _sum_blocks(values: Array, size: int) -> Array:
    """Sum the last two axes in squares of `size`. Those at the far edges may be smaller."""
    for axis in (-2, -1):
        values = np.add.reduceat(values, range(0, values.shape[axis], size), axis)
    return values


def _compute_rmse(errors: Array, cell_counts: Array) -> float:
    """Return the RMSE of `errors` (class, unit...), over the units that have cells."""
    has_cells = cell_counts > 0
    return float(np.sqrt(np.mean(errors[:, has_cells] ** 2))) if has_cells.any() else np.nan


def encode_one_hot(land_use: Array, class_count: int) -> Array:
    """Return a map as certain probabilities, of shape (class, y, x)."""
    return (land_use == np.arange(class_count, dtype=np.uint8)[:, None, None]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class ProbabilityErrors:
    """The errors of one forecast, over the cells that are mapped at its origin and at its end.

    A unit's expected area of a class is the sum of its cells' probabilities times their hectares.

    Attributes:
        brier_score: The mean over cells of the squared errors, summed over classes; 0 to 2.
        block_errors: Expected less real hectares in blocks of `MIN_BLOCK_SIZE`, by (class, y, x).
        block_cell_counts: By (y, x).
        region_rmse: In hectares, over the classes and the groups but the first; else NaN.
    """

    brier_score: float
    block_errors: Array
    block_cell_counts: Array
    region_rmse: float

    @classmethod
    def from_forecast(
        cls,
        read_probabilities: ProbabilityReader,
        initial: Array,
        actual: Array,
        class_count: int,
        hectares: Array,
        regions: CellGroups,
    ) -> ProbabilityErrors:
        """Compare probabilities with the map `actual`, tile by tile. Maps have shape (y, x)."""
        block_shape = [-(-length // MIN_BLOCK_SIZE) for length in initial.shape]
        block_sums = np.zeros((class_count + 1, *block_shape))  # the last row counts cells
        region_sums = np.zeros((class_count + 1, regions.group_count))
        squared_error_sum = 0.0
        for tile in iter_tiles(initial.shape):
            is_valid = np.maximum(initial[tile.slices], actual[tile.slices]) != NODATA
            values = -encode_one_hot(actual[tile.slices], class_count + 1)
            errors = values[:-1]
            probabilities = read_probabilities(tile)
            errors[: len(probabilities)] += probabilities
            errors[:, ~is_valid] = 0
            squared_error_sum += np.square(errors).sum(dtype=float)
            errors *= hectares[tile.slices]
            values[-1] = is_valid
            rows, cols = (
                slice(span.start // MIN_BLOCK_SIZE, -(-span.stop // MIN_BLOCK_SIZE))
                for span in tile.slices
            )
            block_sums[:, rows, cols] = _sum_blocks(values, MIN_BLOCK_SIZE)
            if regions.index_map is not None:
                indices = regions.index_map[tile.slices].ravel().astype(np.intp)
                for sums, layer in zip(region_sums, values, strict=True):
                    sums += np.bincount(indices, layer.ravel(), regions.group_count)
        cell_count = block_sums[-1].sum()
        return cls(
            brier_score=squared_error_sum / cell_count if cell_count else np.nan,
            block_errors=block_sums[:-1],
            block_cell_counts=block_sums[-1],
            region_rmse=_compute_rmse(region_sums[:-1, 1:], region_sums[-1, 1:]),
        )

    @property
    def block_sizes(self) -> list[int]:
        """The powers of 2 from `MIN_BLOCK_SIZE` to the first that covers the whole map."""
        level_count = (max(self.block_cell_counts.shape) - 1).bit_length() + 1
        return [MIN_BLOCK_SIZE << level for level in range(level_count)]

    def compute_block_rmse(self, block_size: int) -> float:
        """Return the RMSE of the hectares of each class in each block of `block_size` cells."""
        factor = block_size // MIN_BLOCK_SIZE
        return _compute_rmse(
            _sum_blocks(self.block_errors, factor), _sum_blocks(self.block_cell_counts, factor)
        )
