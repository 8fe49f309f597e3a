"""The convolutional denoising autoencoder of cdae-net and cdae-forest (paper, section 2.1.3)."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

from lucflow.core.tiles import Array, Cells, Window, iter_batches
from lucflow.datasets.encoding import DriverEncoder
from lucflow.datasets.features import GeographicFeatureExtractor
from lucflow.datasets.state import LandscapeState
from lucflow.datasets.training_pairs import DatasetSplits
from lucflow.models.base import Model, ModelState
from lucflow.models.fast_path import FastPath
from lucflow.models.fusion import fuse_batch_norm
from lucflow.models.layers import build_conv_block, export_weights, initialise_network, load_weights
from lucflow.models.settings import CdaeSettings
from lucflow.trainers.device import to_image_batch, to_tensor, use_torch_seed
from lucflow.trainers.losses import Batch
from lucflow.trainers.sampling import ColourJitter, sample_valid_cells
from lucflow.trainers.windows import WindowLoader, read_image_windows

WINDOW_SIZE = 89  # 81 cells, and a margin of real neighbours instead of padding
MARGIN = 4
POOL_SIZE = 3
LATENT_CHANNEL_COUNT = 7
LATENT_SIDE = 9
LATENT_SIZE = LATENT_CHANNEL_COUNT * LATENT_SIDE**2
FILTER_COUNTS = {"paper": (64, 128), "compact": (16, 32)}
_TRAINING_WINDOW_COUNT = 20_000
_VALIDATION_BATCH_COUNT = 4
_INFERENCE_TILE_SIZE = 384
_INFERENCE_BATCH_SIZE = 1024
_PLAIN_BATCH_SIZE = 16


class Autoencoder(nn.Module):
    """The encoder and decoder of the paper's Table 3."""

    window_size = WINDOW_SIZE

    def __init__(self, band_count: int, filter_counts: Sequence[int]) -> None:
        super().__init__()
        first_width, second_width = filter_counts
        self.encoder = nn.Sequential(
            *build_conv_block(band_count, first_width),
            nn.MaxPool2d(POOL_SIZE),
            *build_conv_block(first_width, second_width),
            nn.MaxPool2d(POOL_SIZE),
            nn.Conv2d(second_width, LATENT_CHANNEL_COUNT, kernel_size=1),
        )
        self.decoder = nn.Sequential(
            *build_conv_block(LATENT_CHANNEL_COUNT, second_width, kernel_size=1),
            nn.MaxUnpool2d(POOL_SIZE),
            nn.ConvTranspose2d(second_width, first_width, kernel_size=3, bias=False),
            nn.BatchNorm2d(first_width),
            nn.ReLU(inplace=True),
            nn.MaxUnpool2d(POOL_SIZE),
            nn.ConvTranspose2d(first_width, band_count, kernel_size=3),
        )

    def forward(self, x: Tensor) -> Tensor:
        """Reconstruct the central 81×81 cells of windows of shape (batch, band, 89, 89)."""
        pool_indices = []
        for layer in self.encoder:
            if isinstance(layer, nn.MaxPool2d):
                x, indices = nn.functional.max_pool2d(x, POOL_SIZE, return_indices=True)
                pool_indices.append(indices)
            else:
                x = layer(x)
        for layer in self.decoder:
            x = layer(x, pool_indices.pop()) if isinstance(layer, nn.MaxUnpool2d) else layer(x)
        return crop_margin(x)

    def encode_dense(self, x: Tensor) -> Tensor:
        """Encode all windows of images of shape (batch, band, y, x) in one pass.

        Pooling has stride 1, and each later layer is dilated by the omitted strides.

        Returns:
            A feature map that holds each window's latent code at a stride of 9 cells.
        """
        dilation = 1
        for layer in self.encoder:
            if isinstance(layer, nn.Conv2d):
                x = nn.functional.conv2d(x, layer.weight, layer.bias, dilation=dilation)
            elif isinstance(layer, nn.MaxPool2d):
                for axis in (2, 3):
                    length = x.shape[axis] - (POOL_SIZE - 1) * dilation
                    shifted = [x.narrow(axis, i * dilation, length) for i in range(POOL_SIZE)]
                    x = torch.maximum(shifted[0], shifted[1])
                    torch.maximum(x, shifted[2], out=x)
                dilation *= POOL_SIZE
            else:
                x = layer(x)
        return x


def crop_margin(windows: Tensor) -> Tensor:
    """Remove `MARGIN` cells from each side of `windows`, of shape (..., y, x)."""
    return windows[..., MARGIN:-MARGIN, MARGIN:-MARGIN]


class Cdae(Model[CdaeSettings]):
    """Trained on the imagery alone, so it predicts no transition."""

    network: Autoencoder

    def _create_network(self, band_count: int) -> None:
        self.band_count = band_count
        with use_torch_seed(self.spec.seed):
            self.network = Autoencoder(band_count, FILTER_COUNTS[self.spec.settings.preset])
            initialise_network(self.network)
        self._fast_path = FastPath("The dense encoder")

    def fit(self, splits: DatasetSplits, checkpoint_directory: Path | None) -> None:
        from lucflow.trainers.loop import fit_task
        from lucflow.trainers.tasks import AutoencoderTask

        state = splits.train[-1].state
        settings = self.spec.settings
        rng = self.spec.create_rng()
        self._create_network(state.band_count)
        centres = sample_valid_cells(state.land_use, _TRAINING_WINDOW_COUNT, rng)
        load_windows = WindowLoader(WINDOW_SIZE)
        apply_jitter = ColourJitter(state, settings.colour_jitter, rng)

        def sample_batch(rng: np.random.Generator) -> Batch:
            cells = centres[rng.integers(len(centres), size=settings.batch_size)]
            clean = apply_jitter(load_windows([state], np.zeros(len(cells), int), cells), rng)
            keep_mask = to_tensor(rng.random(clean.shape, np.float32) >= settings.masking_noise)
            return (clean * keep_mask).permute(0, 3, 1, 2), crop_margin(clean.permute(0, 3, 1, 2))

        validation_batches = [sample_batch(rng) for _ in range(_VALIDATION_BATCH_COUNT)]
        task = AutoencoderTask.from_config(self.network, settings)
        self.history = fit_task(
            task, settings, sample_batch, validation_batches, [self.spec.seed], checkpoint_directory
        )

    @cached_property
    def _fused_network(self) -> Any:
        return fuse_batch_norm(self.network)

    @torch.inference_mode()
    def _encode_window(self, state: LandscapeState, window: Window) -> Array:
        """Return the latent code of each cell of `window`, as a view of shape (y, x, 7, 9, 9)."""
        image = to_image_batch(state.read_image(window.pad(WINDOW_SIZE // 2)))
        feature_map = self._fused_network.encode_dense(image)[0].cpu().contiguous().numpy()
        stride = POOL_SIZE**2
        extent = (LATENT_SIDE - 1) * stride + 1
        views = sliding_window_view(feature_map, (extent, extent), axis=(1, 2))
        return np.moveaxis(views[..., ::stride, ::stride], 0, 2)

    def build_encoder(self, state: LandscapeState, cells: Cells) -> Callable[[Array], Tensor]:
        """Return a function from indices into `cells`, of one tile, to their flat latent codes."""
        rows, cols = cells.get_relative_indices(cells.bounds)
        encode_tile = cache(lambda: self._encode_window(state, cells.bounds))

        def encode_densely(indices: Array) -> Tensor:
            return torch.from_numpy(encode_tile()[rows[indices], cols[indices]]).flatten(1)

        @torch.inference_mode()
        def encode_separately(indices: Array) -> Tensor:
            batches = (
                cells[indices[batch]] for batch in iter_batches(len(indices), _PLAIN_BATCH_SIZE)
            )
            windows = (read_image_windows(state, batch, WINDOW_SIZE) for batch in batches)
            codes = [self.network.encoder(to_image_batch(values)) for values in windows]
            return torch.cat(codes).flatten(1).cpu()

        is_valid = self._fast_path.is_valid(encode_densely, encode_separately, len(cells))
        return encode_densely if is_valid else encode_separately

    def predict_logits(self, state: LandscapeState, cells: Cells) -> Array:
        return np.empty((len(cells), 0), np.float32)

    def get_state(self) -> ModelState:
        return ModelState({"bands": self.band_count}, export_weights(self.network))

    def load_state(self, model_state: ModelState) -> None:
        self._create_network(model_state.fitted_attributes["bands"])
        load_weights(self.network, model_state.arrays)


class LatentFeatureExtractor(GeographicFeatureExtractor):
    """The 567 latent values of the frozen encoder, then the features of the paper's Table 1."""

    def __init__(
        self,
        class_names: Sequence[str],
        driver_encoder: DriverEncoder,
        window_size: int,
        autoencoder: Cdae,
    ) -> None:
        super().__init__(class_names, driver_encoder, window_size)
        self.autoencoder = autoencoder

    @property
    def feature_names(self) -> list[str]:
        return [*(f"code {i}" for i in range(LATENT_SIZE)), *super().feature_names]

    def iter_tiles(self, state: LandscapeState, cells: Cells) -> Iterator[tuple[Array, Array]]:
        """Yield indices in `cells` and their features, in small batches to limit memory use."""
        for indices in cells.group_by_tile(_INFERENCE_TILE_SIZE):
            tile_cells = cells[indices]
            encode = self.autoencoder.build_encoder(state, tile_cells)
            geographic_features = self.extract_tile(state, tile_cells)
            tile_indices = np.arange(len(tile_cells))
            for batch in iter_batches(len(tile_cells), _INFERENCE_BATCH_SIZE):
                latent_features = encode(tile_indices[batch]).numpy()
                yield indices[batch], np.hstack([latent_features, geographic_features[batch]])


MODEL = Cdae
