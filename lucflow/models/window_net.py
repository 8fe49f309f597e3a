"""The base class of the networks that read an image window around each cell."""

from abc import abstractmethod
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lucflow.core.tiles import Array, Cells, iter_batches
from lucflow.datasets.state import LandscapeState
from lucflow.datasets.training_pairs import DatasetSplits
from lucflow.models.paper_net import PaperNet, TransitionDataset
from lucflow.models.settings import ConvNetSettings, PluginNetworkSettings
from lucflow.trainers.device import get_device, to_image_batch
from lucflow.trainers.losses import Batch
from lucflow.trainers.sampling import ColourJitter
from lucflow.trainers.windows import WindowLoader, extract_windows

_INFERENCE_TILE_SIZE = 256
_INFERENCE_BATCH_SIZES = {"cpu": 64, "cuda": 2048}


class WindowNet[S: ConvNetSettings | PluginNetworkSettings](PaperNet[S]):
    """Its network takes windows (batch, band, y, x) and Table 1's features (batch, feature)."""

    validation_batch_count = 8

    @property
    @abstractmethod
    def window_size(self) -> int:
        """The side of a window, in cells."""

    def fit(self, splits: DatasetSplits, checkpoint_directory: Path | None) -> None:
        strength = self.spec.settings.colour_jitter
        self._jitter = ColourJitter(splits.train[-1].state, strength, self.spec.create_rng())
        super().fit(splits, checkpoint_directory)

    @cached_property
    def _window_loader(self) -> WindowLoader:
        return WindowLoader(self.window_size)

    def build_inputs(
        self, dataset: TransitionDataset, indices: Array, rng: np.random.Generator | None
    ) -> Batch:
        windows = self._window_loader(
            dataset.states, dataset.state_index[indices], dataset.sample.cells[indices]
        )
        if rng:
            windows = self._jitter(windows, rng)
        return windows.permute(0, 3, 1, 2), *super().build_inputs(dataset, indices, rng)

    def predict_balanced_logits(self, state: LandscapeState, cells: Cells) -> Tensor:
        features = self.feature_extractor.extract_tile(state, cells)
        logits = torch.empty(len(cells), device=get_device())
        for indices in cells.group_by_tile(_INFERENCE_TILE_SIZE):
            tile_cells = cells[indices]
            image = to_image_batch(state.read_image(tile_cells.bounds.pad(self.window_size // 2)))
            rows, cols = tile_cells.get_relative_indices(tile_cells.bounds)
            tile_features = self.standardise_features(features[indices])
            logits[indices] = self.predict_tile(image, rows, cols, tile_features)
        return logits

    def predict_tile(self, image: Tensor, rows: Array, cols: Array, features: Tensor) -> Tensor:
        """Return the log-odds of the windows whose top-left corners are at `rows` and `cols`.

        Args:
            image: Of shape (1, band, y, x).
            features: Standardised, of shape (cell, feature).
        """
        logits = []
        for batch in iter_batches(len(rows), _INFERENCE_BATCH_SIZES[get_device().type]):
            windows = extract_windows(
                image[0].permute(1, 2, 0), rows[batch], cols[batch], self.window_size
            )
            logits.append(self.network(windows.permute(0, 3, 1, 2), features[batch]))
        return torch.cat(logits)
