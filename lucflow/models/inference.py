"""Tiled prediction over a whole map."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from lucflow.core.progress import track_progress
from lucflow.core.tiles import NODATA, Array, Cells, Window
from lucflow.datasets.state import LandscapeState
from lucflow.legend import Transition
from lucflow.models.base import Predictor


def find_eligible_cells(
    land_use: Array, transitions: Sequence[Transition], window: Window
) -> Cells:
    """Return the cells in `window` whose class is the source of one of `transitions`."""
    is_source = np.isin(np.arange(NODATA + 1), [transition.source for transition in transitions])
    return Cells.from_mask(is_source[land_use[window.slices]], window)


class ProbabilityMaps(Mapping[Transition, Array]):
    """Each transition's probability map, of shape (y, x), predicted within `windows`.

    Only the values of eligible cells are stored; each lookup builds a dense map.
    """

    def __init__(
        self, predictor: Predictor, state: LandscapeState, windows: Sequence[Window]
    ) -> None:
        self._land_use = state.land_use
        self._tiles: dict[Transition, dict[Window, Array]] = {
            transition: {} for transition in predictor.transitions
        }
        for window, cells, probabilities in predict_tiles(predictor, state, windows):
            cell_classes = cells.read_values(state.land_use)
            for transition, column in zip(predictor.transitions, probabilities.T, strict=True):
                self._tiles[transition][window] = column[cell_classes == transition.source]

    def __getitem__(self, transition: Transition) -> Array:
        probability_map = np.zeros(self._land_use.shape, np.float32)
        for window, values in self._tiles[transition].items():
            is_source = self._land_use[window.slices] == transition.source
            probability_map[window.slices][is_source] = values
        return probability_map

    def add_by_target(self, window: Window, totals: Array) -> None:
        """Add the probabilities in one of the `windows` to `totals`, of shape (target, y, x)."""
        for transition, tiles in self._tiles.items():
            if window in tiles:
                is_source = self._land_use[window.slices] == transition.source
                totals[transition.target][is_source] += tiles[window]

    def __iter__(self) -> Iterator[Transition]:
        return iter(self._tiles)

    def __len__(self) -> int:
        return len(self._tiles)


def predict_tiles(
    predictor: Predictor, state: LandscapeState, windows: Sequence[Window]
) -> Iterator[tuple[Window, Cells, Array]]:
    """Yield each window, its eligible cells, and their probabilities of shape (cell, transition).

    Windows without eligible cells are skipped.
    """
    for window in track_progress(windows, "tiles"):
        cells = find_eligible_cells(state.land_use, predictor.transitions, window)
        if len(cells):
            yield window, cells, predictor.predict_proba(state, cells)
