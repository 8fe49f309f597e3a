"""Probabilities of some of a map's tiles, which one job stores for another."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lucflow.core.files import Paths, select_path
from lucflow.core.tiles import Array, Cells, Window
from lucflow.datasets.state import LandscapeState
from lucflow.legend import Transition
from lucflow.models.base import Predictor
from lucflow.models.inference import predict_tiles


def _get_entry_name(cells: Cells) -> str:
    """Return the name of a tile's entry in a part's archive: its first cell's row and column."""
    return f"{cells.rows[0]}-{cells.cols[0]}.npy"


def _compute_eligibility(
    state: LandscapeState, cells: Cells, transitions: Sequence[Transition]
) -> Array:
    """Return whether each cell has each source class, shape (cell_count, transition_count)."""
    source_classes = np.array(transitions)[:, 0]
    return np.asarray(cells.read_values(state.land_use)[:, None] == source_classes)


@dataclass(frozen=True)
class StoredPredictor:
    """A predictor that reads what `save_predictions` wrote. It must be given the same tiles."""

    transitions: tuple[Transition, ...]
    archive_paths: Mapping[str, str]  # by entry name

    @classmethod
    def from_files(
        cls,
        paths: Paths,
        directory_name: str,
        parts: Sequence[int],
        transitions: tuple[Transition, ...],
    ) -> StoredPredictor:
        """Index the archives of `parts` in `directory_name`, which are among `paths`."""
        archive_paths: dict[str, str] = {}
        for part in parts:
            path = select_path(paths, f"{directory_name}/{part}.npz")
            with zipfile.ZipFile(path) as archive:
                archive_paths |= dict.fromkeys(archive.namelist(), path)
        return cls(transitions, archive_paths)

    def predict_proba(self, state: LandscapeState, cells: Cells) -> Array:
        """Return the stored probabilities, shape (cell_count, transition_count)."""
        is_eligible = _compute_eligibility(state, cells, self.transitions)
        probabilities = np.zeros(is_eligible.shape, np.float32)
        entry_name = _get_entry_name(cells)
        with np.load(self.archive_paths[entry_name]) as archive:
            probabilities[is_eligible] = archive[entry_name]
        return probabilities


def save_predictions(
    path: str, predictor: Predictor | None, state: LandscapeState, windows: Sequence[Window]
) -> None:
    """Store the probabilities of the eligible cells in `windows`; none without a `predictor`."""
    with zipfile.ZipFile(path, "w") as archive:
        if not predictor:
            return
        for _, cells, probabilities in predict_tiles(predictor, state, windows):
            is_eligible = _compute_eligibility(state, cells, predictor.transitions)
            with archive.open(_get_entry_name(cells), "w", force_zip64=True) as entry:
                np.save(entry, probabilities[is_eligible])
