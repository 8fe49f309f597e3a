"""Long-range suitability: log-odds that are a weighted sum of the models' and of other terms."""

from collections.abc import Mapping, Sequence

import numpy as np

from lucflow.allocation.cell_index import ClassCellIndex, Scores
from lucflow.core.jit import compile_kernel
from lucflow.core.tiles import NODATA, Array, Cells, Window
from lucflow.datasets.state import LandscapeState
from lucflow.legend import Transition
from lucflow.models.base import Predictor
from lucflow.models.inference import predict_tiles
from lucflow.scenarios.suitability_terms import SuitabilityTerms
from lucflow.scenarios.suitability_weights import SuitabilityWeights

_MIN_PERSISTENCE_PROBABILITY = 0.02
_MIN_TRANSITION_PROBABILITY = 1e-7
_TIE_BREAK_SCALE = 5e-4


@compile_kernel()
def _smooth_within_class(
    values: Array, cells: Array, land_use: Array, member_index: Array
) -> Array:
    """Average each cell's value with the mean over the cells of its class in its 3×3 window."""
    height, width = land_use.shape
    result = np.empty_like(values)
    for i in range(len(cells)):
        row, col = divmod(cells[i], width)
        total = 0.0
        neighbour_count = 0
        for r in range(max(row - 1, 0), min(row + 2, height)):
            for c in range(max(col - 1, 0), min(col + 2, width)):
                if land_use[r, c] == land_use[row, col]:
                    total += values[member_index[r, c]]
                    neighbour_count += 1
        result[i] = (values[i] + total / neighbour_count) / 2
    return result


def _group_rows_by_class(state: LandscapeState, cells: Cells) -> list[Array]:
    """Return, for each class, the indices into `cells` of its cells."""
    classes = cells.read_values(state.land_use)
    return [np.flatnonzero(classes == land_class) for land_class in range(state.class_count)]


def _predict_log_odds(
    predictor: Predictor,
    state: LandscapeState,
    class_index: ClassCellIndex,
    windows: Sequence[Window],
) -> Scores:
    """Predict the smoothed log-odds of each modelled transition against persistence."""
    transitions = predictor.transitions
    log_odds = {
        transition: np.empty(len(class_index.cells[transition.source]), np.float32)
        for transition in transitions
    }
    for _, cells, probabilities in predict_tiles(predictor, state, windows):
        member_indices = cells.read_values(class_index.member_index)
        persistence = np.maximum(1 - probabilities.sum(axis=1), _MIN_PERSISTENCE_PROBABILITY)
        rows_by_class = _group_rows_by_class(state, cells)
        for transition, column in zip(transitions, probabilities.T, strict=True):
            rows = rows_by_class[transition.source]
            probability = np.maximum(column[rows], _MIN_TRANSITION_PROBABILITY)
            log_odds[transition][member_indices[rows]] = np.log(probability / persistence[rows])
    return {
        transition: _smooth_within_class(
            log_odds.pop(transition),
            class_index.cells[transition.source],
            state.land_use,
            class_index.member_index,
        )
        for transition in transitions
    }


def compute_suitability_scores(
    predictor: Predictor | None,
    state: LandscapeState,
    earlier_maps: Mapping[int, Array],
    transitions: Sequence[Transition],
    weights: SuitabilityWeights,
    windows: Sequence[Window],
    seed: int,
) -> Scores:
    """Score each cell of each transition's source class.

    Args:
        predictor: A transition that it does not model has the term `neighbourhood` instead.
        state: The landscape at the origin.
        earlier_maps: The maps before the origin, keyed by their age in years.
        transitions: The transitions to score.
        weights: Those of the terms.
        windows: Tiles that cover the map.
        seed: The seed of the noise that breaks ties.
    """
    class_index = ClassCellIndex(state.land_use, state.class_count)
    tile_cells = [
        cells
        for window in windows
        if len(cells := Cells.from_mask(state.land_use[window.slices] != NODATA, window))
    ]
    log_odds = _predict_log_odds(predictor, state, class_index, windows) if predictor else {}
    scores = {}
    for transition in transitions:
        rng = np.random.default_rng([seed, *transition])
        noise = rng.random(len(class_index.cells[transition.source]), np.float32)
        scores[transition] = _TIE_BREAK_SCALE * noise + weights.model * log_odds.get(transition, 0)
    suitability_terms = SuitabilityTerms(state, earlier_maps)
    for cells in tile_cells:
        member_indices = cells.read_values(class_index.member_index)
        for transition, rows, terms in suitability_terms.iter_terms(cells, transitions):
            if transition in log_odds:
                del terms["neighbourhood"]
            weighted_terms = (getattr(weights, name) * values for name, values in terms.items())
            scores[transition][member_indices[rows]] += sum(weighted_terms)
    return scores
