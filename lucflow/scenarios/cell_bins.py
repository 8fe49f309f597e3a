"""A map's cells, sorted into bins within which the same demand and the same restrictions apply."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lucflow.allocation.cell_index import ClassCellIndex
from lucflow.core.tiles import Array

_SAMPLE_SIZE = 300_000  # cells
_MIN_BIN_SAMPLE_SIZE = 300  # overrides the total where there are many bins


class ClassBins(NamedTuple):
    """The cells of one class, sorted by bin."""

    members: Array  # indices into the class's `ClassCellIndex.cells`
    hectares: Array  # the area that each member stands for
    offsets: Array  # the start of each bin in `members`, and the end of the last


def _combine_labels(label_maps: Sequence[Array], cells: Array) -> Array:
    """Number from 0 the combinations of labels that the flat indices `cells` have."""
    labels = np.zeros(len(cells), np.uint8)
    for label_map in label_maps:
        if (values := label_map.take(cells)).any():
            combined = labels * np.intp(int(values.max()) + 1) + values
            numbers = np.cumsum(np.bincount(combined) > 0) - 1
            labels = numbers.clip(0).astype(np.min_scalar_type(numbers[-1]))[combined]
    return labels


@dataclass(frozen=True, eq=False)
class CellBins:
    """Bins are numbered class by class, and none is empty."""

    class_index: ClassCellIndex
    classes: Sequence[ClassBins]

    @classmethod
    def from_labels(
        cls, class_index: ClassCellIndex, hectares: Array, label_maps: Sequence[Array]
    ) -> CellBins:
        """Make a bin of each class's cells that agree in all `label_maps`, of integers or bools."""
        classes = []
        for cells in class_index.cells:
            labels = _combine_labels(label_maps, cells)
            members = np.argsort(labels, kind="stable").astype(np.int32)
            offsets = np.r_[0, np.bincount(labels).cumsum()]
            cell_hectares = hectares.take(cells[members]).astype(np.float32)
            classes.append(ClassBins(members, cell_hectares, offsets))
        return cls(class_index, classes)

    @cached_property
    def sources(self) -> Array:
        """Each bin's class."""
        bin_counts = [len(bins.offsets) - 1 for bins in self.classes]
        return np.repeat(np.arange(len(self.classes)), bin_counts)

    @cached_property
    def cells(self) -> Array:
        """The flat index of one cell of each bin."""
        pairs = zip(self.class_index.cells, self.classes, strict=True)
        return np.concatenate([cells[bins.members[bins.offsets[:-1]]] for cells, bins in pairs])

    @cached_property
    def areas(self) -> Array:
        """Each bin's hectares."""
        return np.concatenate(
            [
                np.add.reduceat(bins.hectares, bins.offsets[:-1], dtype=float)
                for bins in self.classes
            ]
        )

    @cached_property
    def position_map(self) -> Array:
        """Each cell's index in the `members` of its class, of shape (height, width)."""
        positions = np.zeros(self.class_index.land_use.shape, np.int32)
        for cells, bins in zip(self.class_index.cells, self.classes, strict=True):
            positions.ravel()[cells[bins.members]] = np.arange(len(bins.members), dtype=np.int32)
        return positions

    def draw_sample(self, get_sort_keys: Callable[[int], Array]) -> CellBins:
        """Keep every nth cell of each bin, with hectares that still sum to the bin's area.

        Args:
            get_sort_keys: Given a class, returns a value for each of its cells. The sample is
                spread evenly over their ranks.
        """
        max_stride = sum(len(bins.members) for bins in self.classes) // _SAMPLE_SIZE
        if max_stride < 2:
            return self
        classes = []
        for source, bins in enumerate(self.classes):
            keys = get_sort_keys(source)
            members, hectares = [bins.members[:0]], [bins.hectares[:0]]
            for start, end in zip(bins.offsets[:-1], bins.offsets[1:], strict=True):
                stride = int(np.clip((end - start) // _MIN_BIN_SAMPLE_SIZE, 1, max_stride))
                selected = start + np.argsort(-keys[bins.members[start:end]])[stride // 2 :: stride]
                scale = bins.hectares[start:end].sum(dtype=float) / bins.hectares[selected].sum()
                members.append(bins.members[selected])
                hectares.append(bins.hectares[selected] * np.float32(scale))
            offsets = np.cumsum([len(part) for part in members])
            classes.append(ClassBins(np.concatenate(members), np.concatenate(hectares), offsets))
        return CellBins(self.class_index, classes)
