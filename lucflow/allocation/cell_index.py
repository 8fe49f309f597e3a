"""An index of each class's cells, and transition scores that are stored in its order."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from lucflow.core.tiles import Array
from lucflow.legend import Transition


class ClassCellIndex:
    """The cells of each class of a map.

    Attributes:
        cells: For each class, the flat indices of its cells, in row-major order.
    """

    def __init__(self, land_use: Array, class_count: int) -> None:
        self.land_use = land_use
        self.cells = [
            np.flatnonzero(land_use == land_class).astype(np.int32)
            for land_class in range(class_count)
        ]

    @cached_property
    def member_index(self) -> Array:
        """Each cell's index in the `cells` of its class, of shape (height, width)."""
        member_index = np.zeros(self.land_use.shape, np.int32)
        for cells in self.cells:
            member_index.ravel()[cells] = np.arange(len(cells), dtype=np.int32)
        return member_index


# For each transition, log-odds up to a constant, aligned with `ClassCellIndex.cells[source]`.
Scores = Mapping[Transition, Array]


class ScoreMaps(Mapping[Transition, Array]):
    """`scores` as (height, width) maps, built on each access. Other classes' cells are 0."""

    def __init__(self, class_index: ClassCellIndex, scores: Scores) -> None:
        self._class_index = class_index
        self._scores = scores

    def __getitem__(self, transition: Transition) -> Array:
        score_map = np.zeros(self._class_index.land_use.shape, np.float32)
        score_map.ravel()[self._class_index.cells[transition.source]] = self._scores[transition]
        return score_map

    def __iter__(self) -> Iterator[Transition]:
        return iter(self._scores)

    def __len__(self) -> int:
        return len(self._scores)
