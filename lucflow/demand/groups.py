"""Partitions of a map's cells: into districts, or by the zones that contain them."""

from dataclasses import dataclass

import numpy as np

from lucflow.core.tiles import NODATA, Array, iter_tiles


@dataclass(frozen=True, eq=False)
class CellGroups:
    """A partition of a map's cells. The default is one group for the whole map."""

    index_map: Array | None = None  # (y, x): each cell's group index
    group_count: int = 1

    def get_group_indices(self, flat_indices: Array) -> Array:
        """Return the group index of each cell in `flat_indices`."""
        if self.index_map is None:
            return np.zeros(len(flat_indices), np.uint16)
        return self.index_map.take(flat_indices)

    def split_by_mask(self, mask: Array | None) -> CellGroups:
        """Keep each group's index inside `mask`, and add `group_count` to it outside."""
        if mask is None:
            return self
        index_map = ~mask * np.uint16(self.group_count)
        if self.index_map is not None:
            index_map += self.index_map
        return CellGroups(index_map, 2 * self.group_count)

    def sum_by_class(
        self, land_use: Array, class_count: int, weights: Array | None = None
    ) -> Array:
        """Count cells, or sum their (y, x) `weights`, into an array of shape (group, class)."""
        totals = np.zeros(self.group_count * (NODATA + 1), int if weights is None else float)
        for tile in iter_tiles(land_use.shape):
            bins = land_use[tile.slices]
            if self.index_map is not None:
                bins = self.index_map[tile.slices].astype(np.intp) * (NODATA + 1) + bins
            tile_weights = None if weights is None else weights[tile.slices].ravel()
            totals += np.bincount(bins.ravel(), tile_weights, minlength=len(totals))
        return totals.reshape(self.group_count, -1)[:, :class_count]

    def sum_flows(
        self, start: Array, end: Array, class_count: int, weights: Array | None = None
    ) -> Array:
        """Count the cells that differ between two maps, or sum their (y, x) `weights`.

        Returns:
            Shape (group, source, target).
        """
        cells = np.flatnonzero((start != end) & (np.maximum(start, end) != NODATA))
        shape = self.group_count, class_count, class_count
        indices = self.get_group_indices(cells), start.take(cells), end.take(cells)
        cell_weights = None if weights is None else weights.take(cells)
        totals = np.bincount(np.ravel_multi_index(indices, shape), cell_weights, np.prod(shape))
        return totals.reshape(shape)


@dataclass(frozen=True, eq=False)
class Regions(CellGroups):
    """Named groups. Group 0 holds the cells outside every region, and has no name."""

    names: tuple[str, ...] = ()

    def select_groups(self, group_indices: Array) -> Regions:
        """Keep the regions in `group_indices` (ascending), and merge the others into group 0."""
        assert self.index_map is not None
        new_indices = np.zeros(self.group_count, np.uint16)
        new_indices[group_indices] = range(1, len(group_indices) + 1)
        names = tuple(self.names[index - 1] for index in group_indices)
        return Regions(new_indices[self.index_map], len(group_indices) + 1, names)
