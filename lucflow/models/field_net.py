"""field-net: one fully convolutional network that predicts every transition."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from lucflow.core.serialization import from_json, to_json
from lucflow.core.tiles import NODATA, Array, Cells
from lucflow.datasets.channels import ChannelEncoder
from lucflow.datasets.encoding import DriverEncoder, StateEncoding
from lucflow.datasets.state import LandscapeState
from lucflow.datasets.training_pairs import DatasetSplits, TrainingPair
from lucflow.models.base import Model, ModelState
from lucflow.models.calibration import MAX_PROBABILITY, MIN_PROBABILITY
from lucflow.models.fast_path import FastPath
from lucflow.models.fusion import fuse_batch_norm
from lucflow.models.layers import (
    build_conv_block,
    compute_distances_from_centre,
    export_weights,
    initialise_network,
    load_weights,
)
from lucflow.models.settings import FieldNetSettings
from lucflow.trainers.device import to_image_batch, to_tensor, use_torch_seed
from lucflow.trainers.history import EpochMetrics
from lucflow.trainers.losses import Batch, compute_outcome_logits
from lucflow.trainers.sampling import CropSampler

STRIDE = 8  # of the coarsest level; tiles are aligned to it, so pooling is independent of tiling
HALO_SIZE = 56  # covers the receptive field, so that tile borders leave no artefacts
_DECAY_KERNEL_SIZE = 7
_INFERENCE_TILE_SIZE = 384
_VALIDATION_BATCH_COUNT = 8
_MAX_PASS_COUNT = 300  # over the cells of the training maps
_MIN_STEP_COUNT = 100
_MASKED_LOGIT = -1e4


class DistanceDecay(nn.Module):
    """A depthwise weighted mean, whose learned kernel is the paper's exp(a · distance) + b."""

    distance: Tensor

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        distance = compute_distances_from_centre(_DECAY_KERNEL_SIZE)
        self.register_buffer("distance", distance, persistent=False)
        decay_rates = torch.logspace(start=-1, end=0.3, steps=channel_count)
        self.a = nn.Parameter(-decay_rates.view(-1, 1, 1, 1))
        self.b = nn.Parameter(torch.zeros(channel_count, 1, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        decay = torch.exp(self.a * self.distance)
        kernel = decay / decay.sum(dim=(2, 3), keepdim=True) + self.b / _DECAY_KERNEL_SIZE**2
        return nn.functional.conv2d(x, kernel, padding=_DECAY_KERNEL_SIZE // 2, groups=len(kernel))


class FieldNetwork(nn.Module):
    """A small U-Net. A skip connection from the inputs to the head preserves per-cell detail."""

    def __init__(self, in_channels: int, out_channels: int, width: int) -> None:
        super().__init__()
        widths = [width, width * 3 // 2, width * 2, width * 2]
        # The attribute names are the keys of stored weights.
        self.down = nn.ModuleList(
            build_conv_block(in_width, out_width, padding=1)
            for in_width, out_width in pairwise([in_channels, *widths])
        )
        self.decay = nn.Sequential(
            DistanceDecay(widths[3]), *build_conv_block(widths[3], widths[3], kernel_size=1)
        )
        self.narrow = nn.ModuleList(
            nn.Conv2d(widths[i + 1], widths[i], kernel_size=1) for i in range(3)
        )
        self.up = nn.ModuleList(build_conv_block(widths[i], widths[i], padding=1) for i in range(3))
        self.cell = nn.Conv2d(in_channels, width, kernel_size=1)
        self.head = nn.Sequential(
            *build_conv_block(width, width * 2, kernel_size=1),
            nn.Conv2d(width * 2, out_channels, kernel_size=1),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        levels = [self.down[0](inputs)]
        for layer in self.down[1:]:
            levels.append(layer(nn.functional.avg_pool2d(levels[-1], 2)))
        x = levels[3] + self.decay(levels[3])
        for i in (2, 1, 0):
            x = self.up[i](levels[i] + nn.functional.interpolate(self.narrow[i](x), scale_factor=2))
        logits: Tensor = self.head(x + self.cell(inputs))
        return logits


class FieldNet(Model[FieldNetSettings]):
    def _create_network(self, encoding: StateEncoding) -> None:
        spec = self.spec
        self.encoding = encoding
        self.channel_encoder = ChannelEncoder(
            spec.class_names, DriverEncoder(encoding.drivers), encoding.bands, encoding.history
        )
        with use_torch_seed(spec.seed):
            self.network = FieldNetwork(
                in_channels=len(self.channel_encoder.channel_names),
                out_channels=len(spec.transitions),
                width=spec.settings.width,
            )
            initialise_network(self.network)
        self._fast_path = FastPath("The optimised network")
        source_classes = np.array([transition.source for transition in spec.transitions])
        is_eligible = np.arange(NODATA + 1)[:, None] == source_classes
        self._logit_mask = to_tensor(np.where(is_eligible, 0, _MASKED_LOGIT).astype(np.float32))

    def _train(
        self,
        config: FieldNetSettings,
        train_pairs: Sequence[TrainingPair],
        validation_pair: TrainingPair | None,
        checkpoint_directory: Path | None,
    ) -> list[EpochMetrics]:
        """Train on crops, with driver dropout. Without `validation_pair`, it is the refit."""
        from lucflow.trainers.loop import fit_task
        from lucflow.trainers.tasks import SegmentationTask

        settings = self.spec.settings

        def build_sampler(pairs: Sequence[TrainingPair]) -> CropSampler:
            return CropSampler(
                pairs, self.spec.transitions, self.channel_encoder.encode_window, settings.crop
            )

        def sample_batch(sampler: CropSampler, dropout: float, rng: np.random.Generator) -> Batch:
            channels, *targets = sampler.sample_batch(settings.batch_size, rng)
            drivers = channels[..., self.channel_encoder.driver_slice]
            is_dropped = rng.random((len(drivers), drivers.shape[3])) < dropout
            for crop_index, driver_index in np.argwhere(is_dropped):
                drivers[crop_index, ..., driver_index] = 0
            indices, land_use, labels = (to_tensor(values.astype(np.int64)) for values in targets)
            return to_image_batch(channels), indices, self._logit_mask[land_use], labels

        validation_sampler = build_sampler([validation_pair] if validation_pair else [])
        batch_count = _VALIDATION_BATCH_COUNT if validation_sampler.strata else 0
        rng = self.spec.create_rng()
        validation_batches = [
            sample_batch(validation_sampler, dropout=0, rng=rng) for _ in range(batch_count)
        ]
        is_refit = validation_pair is None
        return fit_task(
            SegmentationTask.from_config(self.network, config),
            config,
            partial(sample_batch, build_sampler(train_pairs), settings.driver_dropout),
            validation_batches,
            [self.spec.seed, int(is_refit)],
            checkpoint_directory and checkpoint_directory / ("refit" if is_refit else "fit"),
        )

    def fit(self, splits: DatasetSplits, checkpoint_directory: Path | None) -> None:
        settings = self.spec.settings
        self._create_network(StateEncoding.fit(splits.train[-1].state))
        prior_log_odds = []
        for transition in self.spec.transitions:
            first_sample, *other_samples = (pair.samples[transition] for pair in splits.train)
            prior_log_odds.append(sum(other_samples, start=first_sample).log_odds)
        with torch.no_grad():
            self.network.head[-1].get_parameter("bias").copy_(torch.tensor(prior_log_odds))
        # On a small map, training converges in far fewer than `settings.steps` steps.
        cell_count = sum(pair.state.class_cell_counts.sum() for pair in splits.train)
        max_step_count = _MAX_PASS_COUNT * cell_count // (settings.batch_size * settings.crop**2)
        self._step_count = min(settings.steps, max(int(max_step_count), _MIN_STEP_COUNT))
        config = settings.model_copy(update={"steps": self._step_count})
        self.history = self._train(config, splits.train, splits.validation, checkpoint_directory)

    def refit(self, splits: DatasetSplits, checkpoint_directory: Path | None) -> bool:
        settings = self.spec.settings
        if step_count := round(self._step_count * settings.refit_share):
            config = settings.model_copy(
                update={"steps": step_count, "learning_rate": settings.learning_rate / 2}
            )
            self._train(config, splits.train_and_validation, None, checkpoint_directory)
        return step_count > 0

    def _select_network(
        self, build_fused_network: Callable[[], nn.Module], channels: Tensor
    ) -> nn.Module:
        crop = channels[..., HALO_SIZE : 2 * HALO_SIZE, HALO_SIZE : 2 * HALO_SIZE]
        is_valid = self._fast_path.is_valid(
            lambda sample: build_fused_network()(crop).flatten(2)[..., sample],
            lambda sample: self.network(crop).flatten(2)[..., sample],
            crop[0, 0].numel(),
        )
        return build_fused_network() if is_valid else self.network

    @torch.inference_mode()
    def predict_logits(self, state: LandscapeState, cells: Cells) -> Array:
        logits = np.empty((len(cells), len(self.spec.transitions)), np.float32)
        build_fused_network = cache(lambda: fuse_batch_norm(self.network))
        for indices in cells.group_by_tile(_INFERENCE_TILE_SIZE):
            tile_cells = cells[indices]
            window = tile_cells.bounds.pad(HALO_SIZE).align(STRIDE)
            channels = to_image_batch(self.channel_encoder.encode_window(state, window))
            network = self._select_network(build_fused_network, channels)
            logit_map = network(channels)[0].permute(1, 2, 0)
            del channels  # free it before the next tile is encoded
            land_use = to_tensor(tile_cells.read_values(state.land_use).astype(np.int64))
            rows, cols = map(to_tensor, tile_cells.get_relative_indices(window))
            outcome_logits = compute_outcome_logits(
                logit_map[rows, cols], self._logit_mask[land_use]
            )
            # Transposed, because softmax vectorises across cells but not across a few outcomes.
            probabilities = outcome_logits.T.softmax(dim=0)[1:].T
            probabilities.clamp_(MIN_PROBABILITY, MAX_PROBABILITY)
            logits[indices] = probabilities.logit_().cpu().numpy()
        return logits

    def get_state(self) -> ModelState:
        attributes = to_json(self.encoding) | {"features": self.channel_encoder.channel_names}
        return ModelState(attributes, export_weights(self.network))

    def load_state(self, model_state: ModelState) -> None:
        self._create_network(from_json(StateEncoding, model_state.fitted_attributes))
        load_weights(self.network, model_state.arrays)


MODEL = FieldNet
