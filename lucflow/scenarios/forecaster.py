"""A model's forecast: its probabilities, adjusted for recent change if the model uses that."""

from collections.abc import Mapping

import numpy as np

from lucflow.core.tiles import Array
from lucflow.demand.transitions import compute_transition_matrix
from lucflow.legend import Transition
from lucflow.models.base import Predictor
from lucflow.models.predictors import PerTransitionPredictor
from lucflow.models.recent_change import RecentChangePredictor


def build_forecaster(
    predictors: Mapping[Transition, Predictor], cell_counts: Array, recent_change_weight: float
) -> Predictor:
    """Combine one predictor per transition, and apply the recent-change prior.

    Args:
        predictors: The predictor to use for each transition.
        cell_counts: The (source, target) cross-tabulation of the training period.
        recent_change_weight: The study's `momentum`; 0 disables the prior.
    """
    predictor = PerTransitionPredictor(predictors)
    if not recent_change_weight:
        return predictor
    matrix = compute_transition_matrix(cell_counts)
    transition_rates = {
        transition: float(np.clip(matrix[transition], 1e-6, 1 - 1e-6))
        for transition in predictor.transitions
    }
    return PerTransitionPredictor.from_predictors(
        [RecentChangePredictor(predictor, recent_change_weight, transition_rates)]
    )
