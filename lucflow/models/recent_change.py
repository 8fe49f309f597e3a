"""The recent-change prior (study key `momentum`): land near recent change is likelier to change.

A model cannot learn this temporal autocorrelation from one period, which has no earlier map.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from lucflow.core.tiles import Array, Cells
from lucflow.datasets.neighbourhood import Neighbourhoods
from lucflow.datasets.state import LandscapeState
from lucflow.legend import Transition
from lucflow.models.base import Predictor

WINDOW_SIZES = (1, 3, 9, 27)
_PRIOR_FRACTION = 0.3  # the weight of the map's overall rate, as a fraction of a window's cells


def compute_relative_recent_change(state: LandscapeState, cells: Cells) -> Array:
    """Return each cell's local rate of change in the last period, divided by the map's rate.

    The result is the geometric mean over `WINDOW_SIZES`, and has the shape (cell,).
    """
    neighbourhoods = Neighbourhoods(cells, WINDOW_SIZES)
    changed_counts, valid_counts = (
        neighbourhoods.compute_sums(mask)
        for mask in state.read_recent_change(neighbourhoods.window)
    )
    pseudocounts = _PRIOR_FRACTION * np.square(WINDOW_SIZES)[:, None]
    relative_rates = (changed_counts / state.recent_change_fraction + pseudocounts) / (
        valid_counts + pseudocounts
    )
    return np.asarray(relative_rates.prod(axis=0) ** (1 / len(WINDOW_SIZES)))


@dataclass(frozen=True)
class RecentChangePredictor:
    """Multiplies the odds against persistence by (relative recent change)^recent_change_weight.

    The model and the recent change carry partly the same information, so their product is
    overconfident. It is shrunk towards twice each transition's overall odds, which preserves the
    ranking of the odds.
    """

    predictor: Predictor
    recent_change_weight: float
    transition_rates: Mapping[Transition, float]  # in the calibration period

    @property
    def transitions(self) -> tuple[Transition, ...]:
        return self.predictor.transitions

    def predict_proba(self, state: LandscapeState, cells: Cells) -> Array:
        probabilities = self.predictor.predict_proba(state, cells)
        if state.previous_land_use is None or not state.recent_change_fraction:
            return probabilities
        weight = self.recent_change_weight
        persistence = np.maximum(1 - probabilities.sum(axis=1, dtype=float), 1e-7)
        odds_factor = compute_relative_recent_change(state, cells) ** weight / persistence
        rates = [self.transition_rates[transition] for transition in self.transitions]
        reference_odds = np.array([2 * rate / (1 - rate) for rate in rates])
        # A cell is eligible for few transitions, so only the nonzero entries are computed.
        rows, columns = np.divmod(np.flatnonzero(probabilities > 0), len(reference_odds))
        odds_ratio = probabilities[rows, columns] * odds_factor[rows] / reference_odds[columns]
        odds = reference_odds[columns] * odds_ratio ** (1 / (1 + weight / 2))
        total_odds = np.bincount(rows, weights=odds, minlength=len(cells))
        adjusted = np.zeros(probabilities.shape, np.float32, order="F")
        adjusted[rows, columns] = odds / (1 + total_odds[rows])
        return adjusted
