"""Constraining the effect of a scenario's drivers to the directions that the study declares."""

from collections.abc import Sequence

import numpy as np

from lucflow.allocation.cell_index import ClassCellIndex, Scores
from lucflow.datasets.state import LandscapeState


def enforce_driver_directions(
    scores: Scores,
    state: LandscapeState,
    reference_scores: Scores,
    reference_state: LandscapeState,
    class_names: Sequence[str],
) -> Scores:
    """Reset to `reference_scores` the scores that moved against their drivers' directions.

    Where all drivers that differ between `state` and `reference_state` favour a transition, its
    score cannot fall; where all oppose it, it cannot rise. This also applies to the networks, which
    cannot be trained under a monotonic constraint.
    """
    class_index = ClassCellIndex(state.land_use, state.class_count)
    difference_signs = {
        name: np.sign(
            np.nan_to_num(driver.values[:, :] - reference_state.drivers[name].values[:, :])
        ).astype(np.int8)
        for name, driver in state.drivers.items()
    }
    constrained_scores = {}
    for transition, values in scores.items():
        may_rise, may_fall = np.zeros((2, len(values)), bool)
        for name, sign_map in difference_signs.items():
            cell_signs = sign_map.take(class_index.cells[transition.source])
            direction = state.drivers[name].get_sign(class_names, transition)
            may_rise |= (cell_signs != 0) & (cell_signs * direction >= 0)
            may_fall |= (cell_signs != 0) & (cell_signs * direction <= 0)
        reference_values = reference_scores[transition]
        is_allowed = np.where(values > reference_values, may_rise, may_fall)
        constrained_scores[transition] = np.where(is_allowed, values, reference_values)
    return constrained_scores
