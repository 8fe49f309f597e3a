"""Rectangular windows on a grid, tiling, and sets of cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

NODATA = 255  # in arrays of class indices
TILE_SIZE = 768


class Layer(Protocol):
    """An object that is indexed like a (y, x, ...) array: in memory, labelled, or on disk."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, key: Any, /) -> Any: ...


class Window(NamedTuple):
    """A rectangle of cells, which may extend beyond the edges of the map."""

    top: int
    left: int
    height: int
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """((row_start, row_stop), (col_start, col_stop)), as rasterio takes a window."""
        return (self.top, self.top + self.height), (self.left, self.left + self.width)

    def pad(self, margin: int) -> Window:
        """Return this window extended by `margin` cells on every side."""
        return Window(
            self.top - margin, self.left - margin, self.height + 2 * margin, self.width + 2 * margin
        )

    def clip(self, shape: tuple[int, ...]) -> Window:
        """Return the intersection with an array of `shape`, which may be empty."""
        top, left = max(self.top, 0), max(self.left, 0)
        bottom = min(self.top + self.height, shape[0])
        right = min(self.left + self.width, shape[1])
        return Window(top, left, max(bottom - top, 0), max(right - left, 0))

    def align(self, multiple: int) -> Window:
        """Return the smallest enclosing window whose edges are multiples of `multiple`."""
        top, left = self.top - self.top % multiple, self.left - self.left % multiple
        height, width = self.top + self.height - top, self.left + self.width - left
        return Window(top, left, height + -height % multiple, width + -width % multiple)

    def get_relative_slices(self, outer: Window) -> tuple[slice, slice]:
        """Return the slices that select this window from an array that covers `outer`."""
        return self._replace(top=self.top - outer.top, left=self.left - outer.left).slices

    def read_padded(self, layer: Layer, fill_value: float) -> Array:
        """Return the values of `layer` in this window, with `fill_value` beyond its edges."""
        clipped = self.clip(layer.shape)
        values = np.asarray(layer[clipped.slices])
        if clipped == self:
            return values
        padded = np.full(self.shape + values.shape[2:], fill_value, values.dtype)
        padded[clipped.get_relative_slices(self)] = values
        return padded


def iter_tiles(shape: tuple[int, ...], size: int = TILE_SIZE) -> Iterator[Window]:
    """Yield windows of at most `size` × `size` cells that partition `shape`, in row-major order."""
    for top in range(0, shape[0], size):
        for left in range(0, shape[1], size):
            yield Window(top, left, size, size).clip(shape)


def iter_batches(item_count: int, batch_size: int) -> Iterator[slice]:
    """Yield consecutive slices of length `batch_size` that cover `item_count` items."""
    return (slice(start, start + batch_size) for start in range(0, item_count, batch_size))


@dataclass(frozen=True, eq=False)
class Cells:
    """The row and column indices of a set of map cells, each of shape (cell_count,)."""

    rows: Array
    cols: Array

    @classmethod
    def from_mask(cls, mask: Array, window: Window) -> Cells:
        """Return the cells where `mask`, an array that covers `window`, is true."""
        rows, cols = np.nonzero(mask)
        return cls(rows + window.top, cols + window.left)

    @classmethod
    def from_flat_indices(cls, flat_indices: Array, shape: tuple[int, ...]) -> Cells:
        """Return the cells at the row-major `flat_indices` of a map of `shape`."""
        rows, cols = np.divmod(flat_indices, shape[1])
        return cls(rows, cols)

    @classmethod
    def merge_sets(cls, cell_sets: Sequence[Cells]) -> tuple[Cells, list[Array]]:
        """Return the union of `cell_sets` in row-major order, and each set's indices into it."""
        keys_by_set = [cells.rows << 32 | cells.cols for cells in cell_sets]
        merged_keys = np.sort(np.concatenate(keys_by_set))
        merged_keys = merged_keys[np.diff(merged_keys, prepend=-1) != 0]
        rows, cols = np.divmod(merged_keys, 1 << 32)
        return cls(rows, cols), [np.searchsorted(merged_keys, keys) for keys in keys_by_set]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Cells:
        return Cells(self.rows[index], self.cols[index])

    @property
    def bounds(self) -> Window:
        top, left = int(self.rows.min()), int(self.cols.min())
        return Window(top, left, int(self.rows.max()) - top + 1, int(self.cols.max()) - left + 1)

    def get_relative_indices(self, window: Window) -> tuple[Array, Array]:
        """Return the indices of these cells in an array that covers `window`."""
        return self.rows - window.top, self.cols - window.left

    def read_values(self, layer: Layer) -> Array:
        """Return the values of `layer` at these cells, with shape (cell_count, ...)."""
        bounds = self.bounds
        return np.asarray(layer[bounds.slices])[self.get_relative_indices(bounds)]

    def group_by_tile(self, size: int = TILE_SIZE) -> Iterator[Array]:
        """Yield indices into this set: one array for each tile that contains any of its cells."""
        if len(self):
            tile_keys = (self.rows // size << 32) + self.cols // size
            order = np.argsort(tile_keys, kind="stable")
            yield from np.split(order, np.flatnonzero(np.diff(tile_keys[order])) + 1)
