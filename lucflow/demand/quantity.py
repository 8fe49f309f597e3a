"""Demand: the number of cells to allocate to each transition."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.linalg import fractional_matrix_power

from lucflow.core.errors import DemandError
from lucflow.core.tiles import Array
from lucflow.demand.transitions import compute_transition_matrix
from lucflow.legend import Transition


def rescale_transition_matrix(cross_table: Array, horizon_ratio: float) -> Array:
    """Raise the transition matrix of a (from, to) `cross_table` to the power `horizon_ratio`.

    `horizon_ratio` is the forecast horizon divided by the length of the table's period. Its
    fractional part is interpolated linearly if the matrix is singular or has no real root.
    """
    matrix = compute_transition_matrix(cross_table)
    integer_part, fractional_part = divmod(horizon_ratio, 1)
    power = np.linalg.matrix_power(matrix, int(integer_part))
    if not fractional_part:
        return np.asarray(power)
    with np.errstate(all="ignore"):
        root = fractional_matrix_power(matrix, fractional_part)
    is_singular = abs(np.linalg.eigvals(matrix)).min() < 1e-9
    if is_singular or not np.isfinite(root).all() or np.abs(np.imag(root)).max() > 1e-9:
        root = (1 - fractional_part) * np.eye(len(matrix)) + fractional_part * matrix
    # A root can have small negative entries.
    return compute_transition_matrix(np.maximum(power @ np.real(root), 0))


def compute_markov_demand(
    cross_table: Array, horizon_ratio: float, class_totals: Array, transitions: Sequence[Transition]
) -> dict[Transition, float]:
    """Apply the rescaled transition matrix to `class_totals`, the cells or area of each class.

    The result has the unit of `class_totals`. Flows not in `transitions` count as persistence.
    """
    matrix = rescale_transition_matrix(cross_table, horizon_ratio)
    return {
        transition: float(class_totals[transition.source] * matrix[transition])
        for transition in transitions
    }


def round_demand(demand: Mapping[Transition, float]) -> dict[Transition, int]:
    """Round to the nearest integers, with each source class's total at most its ceiling."""
    rounded = {transition: round(cell_count) for transition, cell_count in demand.items()}
    for source in {transition.source for transition in demand}:
        outgoing = sorted(transition for transition in demand if transition.source == source)
        max_total = np.ceil(sum(demand[transition] for transition in outgoing) - 1e-6)
        while sum(rounded[transition] for transition in outgoing) > max_total:
            excess = {
                transition: rounded[transition] - demand[transition] for transition in outgoing
            }
            rounded[max(excess, key=excess.__getitem__)] -= 1
    return rounded


def compute_threshold_demand(
    probabilities: Mapping[Transition, Array], threshold: float
) -> dict[Transition, int]:
    """Count each transition's cells with a probability above `threshold`.

    Raises:
        DemandError: No cell of any transition is above `threshold`.
    """
    demand = {
        transition: int(np.count_nonzero(probabilities[transition] > threshold))
        for transition in probabilities
    }
    if not any(demand.values()):
        max_probability = max(
            float(np.nan_to_num(probabilities[transition]).max()) for transition in probabilities
        )
        raise DemandError(
            f"demand.threshold: no cell has a probability above {threshold:g}; the highest is "
            f"{max_probability:.3g}. Lower the threshold, or use the method markov."
        )
    return demand
