"""Balancing quotas to meet area targets within a cell, despite unequal cell areas and rounding."""

import numpy as np

from lucflow.core.jit import compile_kernel
from lucflow.core.tiles import Array

_TOLERANCE_CELLS = 0.6  # above 0.5, so that no cell oscillates


@compile_kernel()
def _find_transfer_path(
    capacities: Array, flow_sizes: Array, area_deficit: Array, start_class: int
) -> list[int]:
    """Search breadth-first, by the largest flows, for a class that can absorb a deficit.

    Returns:
        The shortest path of classes from that class to `start_class`; empty if there is none.
    """
    predecessors = np.full(len(area_deficit), -1)
    predecessors[start_class] = start_class
    queue = [start_class]
    for current in queue:
        for neighbour in np.argsort(-flow_sizes[current], kind="mergesort"):
            if predecessors[neighbour] < 0 and capacities[current, neighbour] > 0:
                predecessors[neighbour] = current
                deficit = area_deficit[neighbour]
                if np.isnan(deficit) or deficit * np.sign(area_deficit[start_class]) < -0.5:
                    path = [neighbour]
                    while path[-1] != start_class:
                        path.append(predecessors[path[-1]])
                    return path
                queue.append(neighbour)
    return queue[:0]


@compile_kernel()
def balance_quotas(
    quotas: Array,
    allocated_counts: Array,
    available_counts: Array,
    expandable_flows: Array,
    area_deficit: Array,
    allows_reversion: bool,
) -> None:
    """Adjust `quotas` in place until no class has an `area_deficit` of a cell.

    Change that is not yet allocated is cancelled first, then more is taken from a class's available
    cells, and only then is allocated change reverted.

    Args:
        quotas: Cell counts, by (group, source, target).
        allocated_counts: The cells that have already changed, of the same shape.
        available_counts: The cells that may change, by (group, class).
        expandable_flows: True for the (group, source, target) quotas that may increase.
        area_deficit: In cells, by (group, class); NaN where there is no target. Updated in place.
        allows_reversion: Whether a quota may fall below `allocated_counts`.
    """
    for group in range(len(quotas)):
        quota = quotas[group]
        deficit = area_deficit[group]
        class_count = len(deficit)
        is_stuck = np.zeros((2, class_count), np.bool_)  # without reversion, and with it
        for iteration in range((8 if allows_reversion else 4) * class_count):
            land_class = iteration % class_count
            may_revert = iteration // (4 * class_count)
            if not abs(deficit[land_class]) > _TOLERANCE_CELLS or is_stuck[may_revert, land_class]:
                continue
            unused = np.maximum(available_counts[group] - quota.sum(axis=1), 0)
            cancellable = np.maximum(quota if may_revert else quota - allocated_counts[group], 0)
            capacities = cancellable.T + expandable_flows[group] * unused[:, None]
            must_gain = deficit[land_class] > 0
            search_capacities = capacities.T.copy() if must_gain else capacities
            path = _find_transfer_path(search_capacities, quota + quota.T, deficit, land_class)
            if not path:
                is_stuck[may_revert, land_class] = True
                continue
            cell_count = round(abs(deficit[land_class]))
            if abs(deficit[path[0]]) > 0:
                cell_count = min(cell_count, round(abs(deficit[path[0]])))
            path = path if must_gain else path[::-1]
            for i in range(len(path) - 1):
                cell_count = min(cell_count, capacities[path[i], path[i + 1]])
            for i in range(len(path) - 1):
                source, target = path[i], path[i + 1]
                cancelled_count = min(cell_count, cancellable[target, source])
                quota[target, source] -= cancelled_count
                quota[source, target] += cell_count - cancelled_count
            deficit[path[0]] += cell_count
            deficit[path[-1]] -= cell_count
