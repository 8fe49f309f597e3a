"""Sums over square neighbourhoods, from integral images."""

from collections.abc import Sequence

import numpy as np

from lucflow.core.tiles import NODATA, Array, Cells


class Neighbourhoods:
    """Squares of several odd `sizes`, centred on `cells` of one tile.

    Attributes:
        window: The window that contains every square.
    """

    def __init__(self, cells: Cells, sizes: Sequence[int]) -> None:
        self.sizes = sizes
        self.window = cells.bounds.pad(max(sizes) // 2)
        rows, cols = cells.get_relative_indices(self.window)
        self._row_stride = self.window.width + 1
        self._centre_indices = rows * self._row_stride + cols

    def compute_sums(self, values: Array) -> Array:
        """Sum `values` over each square, into an array of shape (size, cell).

        `values` covers `window`. It is integer or boolean, so the sums are exact in any tiling.
        """
        dtype = np.int32 if values.dtype == bool else np.int64
        integral = np.zeros((self.window.height + 1, self._row_stride), dtype)
        np.cumsum(values, axis=1, dtype=dtype, out=integral[1:, 1:])
        for row in range(1, len(integral)):  # several times faster than cumsum along axis 0
            integral[row] += integral[row - 1]
        flat_integral = integral.ravel()
        sums = np.empty((len(self.sizes), len(self._centre_indices)), dtype)
        for size_sums, size in zip(sums, self.sizes, strict=True):
            top_left = self._centre_indices - size // 2 * (self._row_stride + 1)
            bottom_edge = flat_integral[size * self._row_stride :]
            size_sums[:] = bottom_edge[size:][top_left] - bottom_edge[top_left]
            size_sums += flat_integral[top_left] - flat_integral[size:][top_left]
        return sums

    def compute_class_fractions(self, land_use: Array, class_count: int) -> Array:
        """Compute each class's fraction of a square's mapped cells, shape (class, size, cell)."""
        window_classes = self.window.read_padded(land_use, NODATA)
        counts = np.stack(
            [self.compute_sums(window_classes == index) for index in range(class_count)]
        ).astype(np.float32)
        return np.asarray(counts / np.maximum(counts.sum(axis=0), 1))


def compute_enrichment(
    land_use: Array, class_cell_counts: Array, cells: Cells, window_size: int
) -> Array:
    """Compute the enrichment factor (n_k / n) / (N_k / N), shape (class, cell).

    n_k / n is the fraction of class k in the square of `window_size` around a cell, and N_k / N
    its fraction of the map. 1 means as frequent as on the whole map. An absent class gets 0.
    """
    neighbourhoods = Neighbourhoods(cells, sizes=[window_size])
    local_fractions = neighbourhoods.compute_class_fractions(land_use, len(class_cell_counts))[:, 0]
    global_fractions = np.maximum(class_cell_counts, 1) / class_cell_counts.sum()
    return np.asarray(local_fractions / global_fractions[:, None], np.float32)
