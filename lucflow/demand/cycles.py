"""Cycles in a flow matrix, such as forest → river → sand → forest, which change no class's area."""

import numpy as np
from scipy.sparse.csgraph import shortest_path

from lucflow.core.tiles import Array


def limit_flow_cycles(flows: Array, budgets: Array) -> Array:
    """Reduce cyclic flows until no class has more cells in cycles than its budget.

    Swaps (cycles of length 2) share a budget proportionally. The remainder goes to the longer
    cycles, shortest first.

    Args:
        flows: Integer cell counts, shape (from, to).
        budgets: Cells per class.

    Returns:
        Integer cell counts of shape (from, to), with the same net gains as `flows`.
    """
    swaps = np.minimum(flows, flows.T)
    swap_fractions = np.minimum(1, budgets / np.maximum(swaps.sum(axis=1), 1))
    cyclic_flows = (swaps * np.minimum.outer(swap_fractions, swap_fractions)).astype(np.int64)
    residual_flows = flows - swaps
    budgets = (budgets - swaps.sum(axis=1)).clip(0).astype(np.int64)
    while True:
        path_lengths, predecessors = shortest_path(
            residual_flows > 0, unweighted=True, return_predecessors=True
        )
        cycle_lengths = np.where(residual_flows.T > 0, path_lengths, np.inf)
        if np.isinf(cycle_lengths).all():
            return np.asarray(residual_flows + cyclic_flows)
        first_class, last_class = np.unravel_index(cycle_lengths.argmin(), cycle_lengths.shape)
        cycle = [last_class]
        while cycle[-1] != first_class:
            cycle.append(predecessors[first_class, cycle[-1]])
        edges = (np.roll(cycle, -1), np.array(cycle))
        bottleneck_cells = residual_flows[edges].min()
        allowed_cells = min(bottleneck_cells, budgets[cycle].min())
        residual_flows[edges] -= bottleneck_cells
        cyclic_flows[edges] += allowed_cells
        budgets[cycle] -= allowed_cells
