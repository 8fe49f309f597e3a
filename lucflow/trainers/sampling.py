"""Sampling and augmentation of training batches: bootstrap, colour jitter and crops."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from lucflow.core.tiles import NODATA, Array, Cells, Window
from lucflow.datasets.state import LandscapeState
from lucflow.datasets.training_pairs import TrainingPair
from lucflow.legend import Transition
from lucflow.trainers.device import to_tensor
from lucflow.trainers.windows import read_image_windows

_COLOUR_SAMPLE_SIZE = 2000
_IGNORE_LABEL = -1


class BalancedBootstrap:
    """Samples rows with replacement, half changed and half unchanged (paper, section 2.1.4)."""

    def __init__(self, is_changed: Array) -> None:
        self._strata = np.flatnonzero(is_changed), np.flatnonzero(~is_changed)

    def sample_indices(self, batch_size: int, rng: np.random.Generator) -> Array:
        """Return `batch_size // 2` indices of changed rows, then as many of unchanged rows."""
        return np.concatenate(
            [stratum[rng.integers(len(stratum), size=batch_size // 2)] for stratum in self._strata]
        )


def sample_valid_cells(land_use: Array, cell_count: int, rng: np.random.Generator) -> Cells:
    """Sample uniformly, with replacement, from the cells of `land_use` that are not NODATA."""
    valid_counts = np.array([np.count_nonzero(row != NODATA) for row in land_use])
    rows = np.sort(rng.choice(len(valid_counts), cell_count, p=valid_counts / valid_counts.sum()))
    unique_rows, sample_counts = np.unique(rows, return_counts=True)
    cols = [
        rng.choice(np.flatnonzero(land_use[row] != NODATA), sample_count)
        for row, sample_count in zip(unique_rows, sample_counts, strict=True)
    ]
    return Cells(rows, np.concatenate(cols))[rng.permutation(cell_count)]


class ColourJitter:
    """Krizhevsky's PCA jitter (paper, section 2.1.4).

    It shifts a whole window along the principal components of the image's bands. `strength` is
    the standard deviation of the shift, relative to that of each component.
    """

    def __init__(self, state: LandscapeState, strength: float, rng: np.random.Generator) -> None:
        cells = sample_valid_cells(state.land_use, _COLOUR_SAMPLE_SIZE, rng)
        colours = read_image_windows(state, cells, window_size=1)[:, 0, 0]
        eigenvalues, eigenvectors = np.linalg.eigh(np.atleast_2d(np.cov(colours.T)))
        if state.imagery is None:
            strength = 0.0  # a one-hot map has no illumination to vary
        self.scaled_components = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0)) * strength).T

    def __call__(self, windows: Tensor, rng: np.random.Generator) -> Tensor:
        """Add a random shift to each of `windows`, of shape (window, y, x, band)."""
        components = self.scaled_components
        shifts = rng.standard_normal((len(windows), len(components))) @ components
        return windows + to_tensor(shifts[:, None, None].astype(np.float32))


class CropSampler:
    """Samples crops for a network that predicts every cell and transition at once.

    Each transition is equally likely to position a crop, and half of the crops are positioned on
    a changed cell. That oversamples rare transitions; calibration removes the bias afterwards.
    """

    def __init__(
        self,
        pairs: Sequence[TrainingPair],
        transitions: Sequence[Transition],
        encode_window: Callable[[LandscapeState, Window], Array],
        crop_size: int,
    ) -> None:
        self._encode_window = encode_window
        self._crop_size = crop_size
        self.strata = [
            (pair, sample.cells[mask])
            for pair in pairs
            for sample in (pair.samples[transition] for transition in transitions)
            for mask in (sample.is_changed, ~sample.is_changed)
            if mask.any()
        ]
        # Indexed by start and end class: 0 for persistence, or 1 + the transition's index.
        self._label_table = np.full((NODATA + 1, NODATA + 1), _IGNORE_LABEL, np.int16)
        self._label_table[[source for source, _ in transitions], :NODATA] = 0
        for label, transition in enumerate(transitions, 1):
            self._label_table[transition] = label

    def _sample_crop(self, rng: np.random.Generator) -> list[Array]:
        """Return the channels, land use and labels of a crop, randomly flipped and rotated."""
        size = self._crop_size
        pair, cells = self.strata[rng.integers(len(self.strata))]
        anchor_index = rng.integers(len(cells))
        row_offset, col_offset = rng.integers(size // 8, size - size // 8, size=2)
        window = Window(
            top=int(cells.rows[anchor_index] - row_offset),
            left=int(cells.cols[anchor_index] - col_offset),
            height=size,
            width=size,
        )
        land_use = window.read_padded(pair.state.land_use, NODATA)
        labels = self._label_table[land_use, window.read_padded(pair.end_land_use, NODATA)]
        labels[~pair.block_mask.read_window(window)] = _IGNORE_LABEL
        rotation_count = int(rng.integers(4))
        row_step = -1 if rng.integers(2) else 1
        layers = self._encode_window(pair.state, window), land_use, labels
        return [np.rot90(layer[::row_step], rotation_count) for layer in layers]

    def sample_batch(
        self, batch_size: int, rng: np.random.Generator
    ) -> tuple[Array, Array, Array, Array]:
        """Sample `batch_size` crops.

        Returns:
            The inputs, of shape (crop, y, x, channel); then, for the labelled cells, their flat
            indices in (crop, y, x), their start classes and their labels.
        """
        crops = [self._sample_crop(rng) for _ in range(batch_size)]
        channels, land_use, labels = (np.stack(layers) for layers in zip(*crops, strict=True))
        indices = np.flatnonzero(labels != _IGNORE_LABEL)
        return channels, indices, land_use.ravel()[indices], labels.ravel()[indices]
