"""The base class of the paper's three classifiers.

Each predicts one transition, uses Table 1's features, and is trained as in section 2.1.4.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lucflow.core.serialization import from_json, to_json
from lucflow.core.tiles import Array, Cells, iter_batches
from lucflow.datasets.encoding import CategoricalEncoding, DriverEncoder, QuantileEncoding
from lucflow.datasets.features import FeatureExtractor, GeographicFeatureExtractor
from lucflow.datasets.state import LandscapeState
from lucflow.datasets.training_pairs import DatasetSplits, TrainingPair
from lucflow.models.base import Model, ModelState
from lucflow.models.fast_path import FastPath
from lucflow.models.fusion import fuse_batch_norm
from lucflow.models.layers import export_weights, initialise_network, load_weights
from lucflow.models.settings import PaperNetSettings, PluginNetworkSettings
from lucflow.trainers.device import get_device, to_tensor, use_torch_seed
from lucflow.trainers.losses import Batch, compute_cross_entropy
from lucflow.trainers.sampling import BalancedBootstrap

_MAX_TRAINING_CELLS = 40_000  # changed, and as many unchanged, in each period
_VALIDATION_BATCH_SIZE = 256
_MAX_ABS_FEATURE = 6.0  # after standardisation
_INFERENCE_BATCH_SIZE = 2048


@dataclass(frozen=True)
class PreprocessingState:
    """What a trained model stores besides its weights. The field names are keys in model.json."""

    drivers: dict[str, CategoricalEncoding | QuantileEncoding]
    bands: int  # the band count
    features: list[str]  # the feature names
    mean: list[float]
    deviation: list[float]  # each feature's standard deviation, divided by its scale
    prior_log_odds: float


class TransitionDataset:
    """The sampled cells of a model's transition in several training pairs, with their features.

    From each pair it takes at most `max_cells` changed cells, and as many unchanged.
    """

    def __init__(self, model: PaperNet[Any], pairs: Sequence[TrainingPair], max_cells: int) -> None:
        (transition,) = model.spec.transitions
        rng = model.spec.create_rng(transition.source, transition.target)
        samples = [pair.samples[transition].subsample(max_cells, max_cells, rng) for pair in pairs]
        self.sample = sum(samples[1:], start=samples[0])
        self.states = [pair.state for pair in pairs]
        self.state_index = np.repeat(range(len(pairs)), [len(sample) for sample in samples])
        self.features = np.concatenate(
            [
                model.feature_extractor.extract_features(state, sample.cells)
                for state, sample in zip(self.states, samples, strict=True)
            ]
        )


class PaperNet[S: PaperNetSettings | PluginNetworkSettings](Model[S]):
    """A binary classifier of one transition, trained on class-balanced batches."""

    driver_encoder: DriverEncoder
    band_count: int
    preprocessing: PreprocessingState
    network: nn.Module
    validation_batch_count = 16

    @abstractmethod
    def build_network(self) -> nn.Module:
        """Return an untrained network for `self.feature_extractor` and `self.band_count`."""

    def initialise_network(self, network: nn.Module) -> nn.Module:
        """Set the initial weights of `network`, and move it to the device."""
        return initialise_network(network)

    @property
    def feature_extractor(self) -> FeatureExtractor:
        return GeographicFeatureExtractor(
            self.spec.class_names, self.driver_encoder, self.spec.settings.enrichment_window
        )

    def compute_feature_scales(self) -> Array:
        """Return the standard deviation that each feature has after `standardise_features`."""
        return np.ones(len(self.feature_extractor.feature_names))

    def build_inputs(
        self, dataset: TransitionDataset, indices: Array, rng: np.random.Generator | None
    ) -> Batch:
        """Return the network's arguments for the rows `indices`; `rng` is set only in training."""
        return (self.standardise_features(dataset.features[indices]),)

    def standardise_features(self, features: Array) -> Tensor:
        """Centre, scale and clip `features` (cell, feature), on the device."""
        mean, std = self._mean_and_std
        return (to_tensor(features) - mean).div_(std).clamp_(-_MAX_ABS_FEATURE, _MAX_ABS_FEATURE)

    def fit(self, splits: DatasetSplits, checkpoint_directory: Path | None) -> None:
        from lucflow.trainers.loop import fit_task
        from lucflow.trainers.tasks import TransitionTask

        state = splits.train[-1].state
        settings = self.spec.settings
        self.driver_encoder = DriverEncoder.fit(state)
        self.band_count = state.band_count
        dataset = TransitionDataset(self, splits.train, _MAX_TRAINING_CELLS)
        std = dataset.features.std(axis=0, dtype=float)
        self.preprocessing = PreprocessingState(
            drivers=self.driver_encoder.encodings,
            bands=self.band_count,
            features=self.feature_extractor.feature_names,
            mean=dataset.features.mean(axis=0, dtype=float).tolist(),
            deviation=(np.where(std > 1e-6, std, 1) / self.compute_feature_scales()).tolist(),
            prior_log_odds=dataset.sample.log_odds,
        )
        self._create_network()
        bootstrap = BalancedBootstrap(dataset.sample.is_changed)
        validation_batches = self.sample_balanced_batches(splits.validation)

        def sample_batch(rng: np.random.Generator) -> Batch:
            indices = bootstrap.sample_indices(settings.batch_size, rng)
            return self._build_batch(dataset, indices, rng)

        task = TransitionTask.from_config(
            self.network, settings, prior_log_odds=float(self.preprocessing.prior_log_odds)
        )
        (transition,) = self.spec.transitions
        seed = [self.spec.seed, transition.source, transition.target]
        self.history = fit_task(
            task, settings, sample_batch, validation_batches, seed, checkpoint_directory
        )

    def sample_balanced_batches(self, pair: TrainingPair) -> list[Batch]:
        """Return fixed evaluation batches; none if `pair` lacks changed or unchanged cells."""
        max_cells = _VALIDATION_BATCH_SIZE * self.validation_batch_count
        dataset = TransitionDataset(self, [pair], max_cells)
        if len(np.unique(dataset.sample.is_changed)) < 2:
            return []
        bootstrap = BalancedBootstrap(dataset.sample.is_changed)
        rng = self.spec.create_rng()
        return [
            self._build_batch(
                dataset, bootstrap.sample_indices(_VALIDATION_BATCH_SIZE, rng), rng=None
            )
            for _ in range(self.validation_batch_count)
        ]

    @torch.no_grad()
    def compute_balanced_loss(self, pair: TrainingPair) -> float:
        """Return the cross-entropy on a class-balanced sample of `pair`; NaN if there is none."""
        losses = [
            compute_cross_entropy(self.network, batch).item()
            for batch in self.sample_balanced_batches(pair)
        ]
        return float(np.mean(losses)) if losses else np.nan

    def _build_batch(
        self, dataset: TransitionDataset, indices: Array, rng: np.random.Generator | None
    ) -> Batch:
        labels = to_tensor(dataset.sample.is_changed[indices].astype(np.float32))
        return (*self.build_inputs(dataset, indices, rng), labels)

    def _create_network(self) -> None:
        statistics = np.array([self.preprocessing.mean, self.preprocessing.deviation], np.float32)
        self._mean_and_std = to_tensor(statistics)
        with use_torch_seed(self.spec.seed):
            self.network = self.initialise_network(self.build_network())
        self.fast_path = FastPath("The optimised network")

    @cached_property
    def fused_network(self) -> Any:
        """The trained network, optimised for inference."""
        return fuse_batch_norm(self.network)

    def predict_balanced_logits(self, state: LandscapeState, cells: Cells) -> Tensor:
        """Return the network's log-odds of shape (cell,), which assume a prevalence of 0.5."""
        logits = torch.empty(len(cells), device=get_device())
        for indices, features in self.feature_extractor.iter_tiles(state, cells):
            for batch in iter_batches(len(indices), _INFERENCE_BATCH_SIZE):
                inputs = self.standardise_features(features[batch])
                logits[indices[batch]] = self._select_network(inputs)(inputs)
        return logits

    def _select_network(self, inputs: Tensor) -> Any:
        is_valid = self.fast_path.is_valid(
            lambda sample: self.fused_network(inputs[sample]),
            lambda sample: self.network(inputs[sample]),
            len(inputs),
        )
        return self.fused_network if is_valid else self.network

    def predict_logits(self, state: LandscapeState, cells: Cells) -> Array:
        with torch.inference_mode():
            balanced_logits = self.predict_balanced_logits(state, cells).cpu().numpy()
        # Correct the prior: half of the cells in each training batch are changed.
        return np.asarray(balanced_logits[:, None] + self.preprocessing.prior_log_odds)

    def get_state(self) -> ModelState:
        return ModelState(to_json(self.preprocessing), export_weights(self.network))

    def load_state(self, model_state: ModelState) -> None:
        self.preprocessing = from_json(PreprocessingState, model_state.fitted_attributes)
        self.driver_encoder = DriverEncoder(self.preprocessing.drivers)
        self.band_count = self.preprocessing.bands
        self._create_network()
        load_weights(self.network, model_state.arrays)
