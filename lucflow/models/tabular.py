"""The base class of the models that fit one scikit-learn estimator per transition."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lucflow.core.progress import track_progress
from lucflow.core.serialization import from_json, to_json
from lucflow.core.tiles import Array, Cells
from lucflow.datasets.encoding import DriverEncoder, StateEncoding
from lucflow.datasets.features import FeatureExtractor
from lucflow.datasets.state import LandscapeState
from lucflow.datasets.training_pairs import CellSample, DatasetSplits, TrainingPair
from lucflow.legend import Transition
from lucflow.models.base import Model, ModelState
from lucflow.models.settings import TabularSettings

EstimatorArrays = dict[str, Array]  # the parameters of a fitted estimator
_MIN_UNCHANGED_CELLS = 4000


class TrainingTable(NamedTuple):
    """The training data of one transition, with one row per sampled cell."""

    features: Array  # (row, feature)
    is_changed: Array
    weights: Array  # the number of map cells that each row represents
    monotonic_signs: Array | None = None  # per feature: 1 increasing, -1 decreasing, 0 neither

    @property
    def prior_correction(self) -> float:
        """The offset to add to log-odds that were fitted to these rows without their weights."""
        changed_weights = self.weights[self.is_changed]
        unchanged_weights = self.weights[~self.is_changed]
        return float(np.log(changed_weights.mean() / unchanged_weights.mean()))


class TabularModel[S: TabularSettings](Model[S]):
    """A model with one estimator per transition, each fitted to a table of per-cell features."""

    encoding: StateEncoding
    estimators: list[EstimatorArrays]

    @abstractmethod
    def build_feature_extractor(self, driver_encoder: DriverEncoder) -> FeatureExtractor:
        """Return the extractor of the features that the estimators read."""

    @abstractmethod
    def fit_estimator(self, transition: Transition, table: TrainingTable) -> EstimatorArrays:
        """Fit the estimator of `transition`, and return its parameters as plain arrays."""

    @abstractmethod
    def predict_estimator(self, estimator: EstimatorArrays, features: Array) -> Array:
        """Return the log-odds of `estimator`, of shape (row,), for `features` (row, feature)."""

    @property
    def feature_extractor(self) -> FeatureExtractor:
        return self.build_feature_extractor(DriverEncoder(self.encoding.drivers))

    def _subsample_pairs(self, pairs: Sequence[TrainingPair]) -> list[list[CellSample]]:
        """Return samples indexed by pair and transition, within the limit `settings.cells`."""
        max_cells = self.spec.settings.cells // len(pairs)
        max_changed = max_cells // 4
        min_unchanged = _MIN_UNCHANGED_CELLS // len(pairs)
        samples_by_pair: list[list[CellSample]] = [[] for _ in pairs]
        for transition in self.spec.transitions:
            rng = self.spec.create_rng(transition.source, transition.target)
            total_changed = sum(int(pair.samples[transition].is_changed.sum()) for pair in pairs)
            changed_count = min(max_changed, total_changed)
            max_unchanged = min(max_cells * 3 // 4, max(3 * changed_count, min_unchanged))
            for samples, pair in zip(samples_by_pair, pairs, strict=True):
                samples.append(pair.samples[transition].subsample(max_changed, max_unchanged, rng))
        return samples_by_pair

    def iter_training_tables(self, pairs: Sequence[TrainingPair]) -> Iterator[TrainingTable]:
        """Yield a table for each transition. Each state's features are extracted once for all."""
        samples_by_pair = self._subsample_pairs(pairs)
        features_by_pair, indices_by_pair = [], []
        for pair, samples in zip(pairs, samples_by_pair, strict=True):
            cells, indices = Cells.merge_sets([sample.cells for sample in samples])
            features_by_pair.append(self.feature_extractor.extract_features(pair.state, cells))
            indices_by_pair.append(indices)
        drivers = pairs[-1].state.drivers
        for column, transition in enumerate(self.spec.transitions):
            driver_signs = {
                name: driver.get_sign(self.spec.class_names, transition)
                for name, driver in drivers.items()
            }
            feature_names = self.feature_extractor.feature_names
            signs = np.array([driver_signs.get(name, 0) for name in feature_names])
            transition_samples = [samples[column] for samples in samples_by_pair]
            transition_features = [
                features[indices[column]]
                for features, indices in zip(features_by_pair, indices_by_pair, strict=True)
            ]
            yield TrainingTable(
                features=np.concatenate(transition_features),
                is_changed=np.concatenate([sample.is_changed for sample in transition_samples]),
                weights=np.concatenate([sample.weights for sample in transition_samples]),
                monotonic_signs=signs if signs.any() else None,
            )

    def fit_all_estimators(self, pairs: Sequence[TrainingPair]) -> None:
        """Set `estimators`, by fitting one for each transition on `pairs`."""
        transitions = track_progress(self.spec.transitions, "transitions")
        self.estimators = [
            self.fit_estimator(transition, table)
            for transition, table in zip(transitions, self.iter_training_tables(pairs), strict=True)
        ]

    def fit(self, splits: DatasetSplits, checkpoint_directory: Path | None) -> None:
        self.encoding = StateEncoding.fit(splits.train[-1].state)
        self.fit_all_estimators(splits.train)

    def predict_logits(self, state: LandscapeState, cells: Cells) -> Array:
        cell_classes = cells.read_values(state.land_use)
        logits = np.zeros((len(cells), len(self.estimators)), np.float32)
        for indices, features in self.feature_extractor.iter_tiles(state, cells):
            for source_class in np.unique(cell_classes[indices]):
                rows = np.flatnonzero(cell_classes[indices] == source_class)
                source_features = features.T.take(rows, axis=1).T
                for column, transition in enumerate(self.spec.transitions):
                    if transition.source == source_class:
                        logits[indices[rows], column] = self.predict_estimator(
                            self.estimators[column], source_features
                        )
        return logits

    def get_state(self) -> ModelState:
        arrays = {
            f"{column}.{name}": values
            for column, estimator in enumerate(self.estimators)
            for name, values in estimator.items()
        }
        attributes = to_json(self.encoding) | {"features": self.feature_extractor.feature_names}
        return ModelState(attributes, arrays)

    def load_state(self, model_state: ModelState) -> None:
        self.encoding = from_json(StateEncoding, model_state.fitted_attributes)
        self.estimators = [{} for _ in self.spec.transitions]
        for key, values in model_state.arrays.items():
            column, name = key.split(".")
            self.estimators[int(column)][name] = values
