"""Cross-tabulation of land-use maps, and transition matrices."""

import numpy as np

from lucflow.core.tiles import NODATA, Array, iter_tiles
from lucflow.legend import Transition

MIN_TRANSITION_RATE = 0.01
MIN_TRANSITION_CELLS = 100


def list_transitions(mask: Array) -> list[Transition]:
    """List the nonzero entries of a (from, to) `mask`, in row-major order."""
    return [Transition(source, target) for source, target in np.argwhere(mask).tolist()]


def count_class_cells(land_use: Array, class_count: int, weights: Array | None = None) -> Array:
    """Count the cells of each class, or sum their (y, x) `weights`."""
    tile_counts = [
        np.bincount(
            land_use[tile.slices].ravel(),
            weights=None if weights is None else weights[tile.slices].ravel(),
            minlength=NODATA + 1,
        )
        for tile in iter_tiles(land_use.shape)
    ]
    return np.asarray(np.sum(tile_counts, axis=0)[:class_count])


def cross_tabulate(
    start_map: Array, end_map: Array, class_count: int, weights: Array | None = None
) -> Array:
    """Count cells, or sum their (y, x) `weights`, into a table of shape (from, to).

    Cells with NODATA in either map are excluded.
    """
    counts = np.zeros(256 * 256, np.int64 if weights is None else float)
    for tile in iter_tiles(start_map.shape):
        pair_codes = start_map[tile.slices].astype(np.uint16) << 8 | end_map[tile.slices]
        tile_weights = None if weights is None else weights[tile.slices].ravel()
        counts += np.bincount(pair_codes.ravel(), tile_weights, minlength=len(counts))
    return counts.reshape(256, 256)[:class_count, :class_count].copy()


def compute_transition_matrix(cross_table: Array) -> Array:
    """Normalise each row of `cross_table` to sum to 1. An absent class gets the identity's row."""
    row_totals = cross_table.sum(axis=1, keepdims=True)
    return np.where(
        row_totals > 0, cross_table / np.maximum(row_totals, 1e-300), np.eye(len(cross_table))
    )


def find_frequent_transitions(
    cross_table: Array, min_rate: float = MIN_TRANSITION_RATE
) -> list[Transition]:
    """List those with at least `min_rate` of their source class, and MIN_TRANSITION_CELLS cells."""
    rates = compute_transition_matrix(cross_table)
    is_frequent = (rates >= min_rate) & (cross_table >= MIN_TRANSITION_CELLS)
    np.fill_diagonal(is_frequent, False)
    return list_transitions(is_frequent)
