"""The established method, as a baseline: one pair of maps, linear rates, and one step."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from lucflow.allocation.ranked import allocate_ranked
from lucflow.core.tiles import NODATA, Array, Window, iter_tiles
from lucflow.datasets.state import LandscapeState
from lucflow.datasets.training_pairs import BlockMask, DatasetSplits, TrainingPair, draw_samples
from lucflow.demand.quantity import round_demand
from lucflow.demand.selection import find_trainable_transitions
from lucflow.demand.transitions import compute_transition_matrix, cross_tabulate
from lucflow.legend import Legend, Transition
from lucflow.metrics.probability_errors import encode_one_hot
from lucflow.models.base import ModelSpec
from lucflow.models.calibrated_model import CalibratedModel
from lucflow.models.calibration import Calibration
from lucflow.models.inference import ProbabilityMaps
from lucflow.models.plugins import import_model_class
from lucflow.models.registry import MODELS


@dataclass(frozen=True, eq=False)
class Baseline:
    """A learner's forecast from the end of one period. A `horizon_ratio` is in such periods."""

    state: LandscapeState  # at the period's end
    rates: Array  # (source, target), in the period; 0 for a transition without a model
    probability_maps: ProbabilityMaps | None  # None if there is no transition to learn

    @classmethod
    def fit(
        cls,
        first_state: LandscapeState,
        last_state: LandscapeState,
        legend: Legend,
        model_name: str,
        seed: int,
    ) -> Baseline:
        """Train `model_name` on all the change between two states, and predict from the last."""
        start, end = first_state.land_use, last_state.land_use
        cell_counts = cross_tabulate(start, end, len(legend))
        rates = np.zeros(cell_counts.shape)
        if not (transitions := find_trainable_transitions([cell_counts], legend, None, coverage=0)):
            return cls(last_state, rates, None)
        whole_map = BlockMask(block_size=max(end.shape), is_selected=np.ones((1, 1), bool))
        samples = draw_samples(start, end, whole_map, transitions, seed)
        pair = TrainingPair(first_state, end, whole_map, samples)
        settings = MODELS[model_name].settings_class()
        spec = ModelSpec(tuple(legend.names), transitions, settings, seed)
        model = import_model_class(model_name)(spec, {})
        splits = DatasetSplits(train=[pair], validation=pair, train_and_validation=[pair])
        model.fit(splits, checkpoint_directory=None)
        calibrations = dict.fromkeys(transitions, Calibration())
        predictor = CalibratedModel(
            model_name, model, calibrations, validation_probabilities={}, validation_auc_pr={}
        )
        for transition in transitions:
            rates[transition] = compute_transition_matrix(cell_counts)[transition]
        windows = list(iter_tiles(end.shape))
        return cls(last_state, rates, ProbabilityMaps(predictor, last_state, windows))

    def simulate_map(self, horizon_ratio: float, seed: int) -> Array:
        """Scale the rates linearly, and change the most probable cells."""
        rates = horizon_ratio * self.rates
        rates /= np.maximum(rates.sum(axis=1, keepdims=True), 1)
        maps: Mapping[Transition, Array] = self.probability_maps or {}
        flows = {key: rates[key] * self.state.class_cell_counts[key.source] for key in maps}
        return allocate_ranked(self.state.land_use, maps, round_demand(flows), seed)

    def compute_class_probabilities(self, horizon_ratio: float, tile: Window) -> Array:
        """Scale the probabilities linearly, up to a total of 1 in each cell.

        Returns:
            Shape (class, y, x), with NaN where there is no data.
        """
        land_use = self.state.land_use[tile.slices]
        gains = np.zeros((self.state.class_count, *tile.shape), np.float32)
        if self.probability_maps:
            self.probability_maps.add_by_target(tile, gains)
        totals = gains.sum(axis=0)
        factors = horizon_ratio / np.maximum(horizon_ratio * totals, 1)
        persistence = (1 - factors * totals).clip(0)
        probabilities = gains * factors + encode_one_hot(land_use, len(gains)) * persistence
        probabilities[:, land_use == NODATA] = np.nan
        return np.asarray(probabilities)
