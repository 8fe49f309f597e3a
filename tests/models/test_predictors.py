"""The predictors that combine or wrap other predictors."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from model_helpers import SHAPE, TEST_STATE, TRANSITION, predict_map

from lucflow.core.tiles import Cells
from lucflow.datasets.state import LandscapeState
from lucflow.legend import Transition
from lucflow.models.predictors import PerTransitionPredictor, scale_to_horizon
from lucflow.models.recent_change import RecentChangePredictor


def make_constant_predictor(probabilities):
    """Return a predictor of the transitions from class 0 to the classes 1, 2, ..."""
    return SimpleNamespace(
        transitions=tuple(Transition(0, target) for target in range(1, len(probabilities) + 1)),
        predict_proba=lambda state, cells: np.tile(np.float32(probabilities), (len(cells), 1)),
    )


def test_probabilities_of_a_cell_sum_to_at_most_one():
    predictor = PerTransitionPredictor(
        {
            Transition(0, 1): make_constant_predictor([0.9, 0.05]),
            Transition(0, 2): make_constant_predictor([0.1, 0.6]),
        }
    )
    (probabilities,) = predictor.predict_proba(TEST_STATE, Cells(np.array([0]), np.array([0])))
    assert probabilities == pytest.approx([0.6, 0.4], abs=1e-5)
    assert probabilities.sum() <= 1
    assert scale_to_horizon(probabilities[None], horizon_ratio=3).sum() <= 1


def test_probabilities_compound_over_the_horizon():
    scaled = scale_to_horizon(np.float32([[0.075, 0.025]]), horizon_ratio=2)
    assert scaled[0] == pytest.approx([0.1425, 0.0475])


def test_recent_change_raises_the_odds_of_nearby_cells():
    previous_land_use = np.zeros(SHAPE, np.uint8)
    land_use = previous_land_use.copy()
    land_use[20:25, 20:25] = 1
    state = LandscapeState(
        land_use,
        class_count=2,
        row_spacing=TEST_STATE.row_spacing,
        previous_land_use=previous_land_use,
    )
    predictor = RecentChangePredictor(
        make_constant_predictor([0.1]), recent_change_weight=0.5, transition_rates={TRANSITION: 0.2}
    )
    probability = predict_map(predictor, state)
    assert probability[22, 25] > probability[22, 28] > probability[22, 35] > probability[80, 80]
    expected_odds = 0.5 * ((0.3 / 1.3) ** 0.5 / 9 / 0.5) ** 0.8
    assert probability[80, 80] == pytest.approx(expected_odds / (1 + expected_odds))
    unchanged_state = replace(state, previous_land_use=land_use)
    assert predict_map(predictor, unchanged_state).max() == np.float32(0.1)
