"""Adjustment of flows so that classes reach target areas, vectorised over districts."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lucflow.core.tiles import Array
from lucflow.demand.flows import Capacity, Flows, compute_net_gains

_MAX_ITERATIONS = 400
_DIRECTION_ITERATIONS = 3
_MIN_MOBILITY = 0.02
_TOLERANCE_CELLS = 0.01


def interpolate_targets(targets_by_year: Mapping[int, Array], start_year: int, year: int) -> Array:
    """Interpolate each element linearly to `year`, from 0 at `start_year` through its targets.

    NaN in `targets_by_year` means no target in that year. An element of the result is NaN if
    `year` is after its last target.
    """
    shape = next(iter(targets_by_year.values())).shape
    previous_year = np.full(shape, start_year)
    previous_target = np.zeros(shape)
    interpolated = np.full(shape, np.nan)
    for target_year, target in sorted(targets_by_year.items()):
        if target_year < year:
            previous_year = np.where(np.isnan(target), previous_year, target_year)
            previous_target = np.where(np.isnan(target), previous_target, target)
        else:
            elapsed_years = year - previous_year
            increment = (target - previous_target) * elapsed_years / (target_year - previous_year)
            interpolated = np.where(
                np.isnan(interpolated), previous_target + increment, interpolated
            )
    return interpolated


class ConversionElasticities(NamedTuple):
    """The relative responsiveness of each flow to an area target."""

    mobility: Array  # per class: net change as a fraction of turnover
    exchange: Array  # (from, to); 0 for a flow that may not increase

    @classmethod
    def from_flows(
        cls, flows: Flows, is_allowed: Array, cell_count: float
    ) -> ConversionElasticities:
        """Estimate elasticities from the trend's `flows` on a map of `cell_count` cells.

        `is_allowed`, shape (from, to), marks the flows that may increase.
        """
        turnover = flows.gross.sum(axis=0) + flows.gross.sum(axis=1)
        mobility = np.maximum(np.abs(flows.net_gains) / np.maximum(turnover, 1e-300), _MIN_MOBILITY)
        return cls(mobility, is_allowed * (flows.gross + flows.gross.T + 1) / cell_count)


def _solve_potential_differences(conductance: Array, deficit: Array) -> Array:
    """Solve for the (group, from, to) potential differences that supply `deficit`.

    The classes form a resistor network, whose `conductance` (group, from, to) depends on the
    direction of flow. A class with NaN in `deficit` (group, class) is fixed at potential 0.
    """
    is_unconstrained = np.isnan(deficit)
    deficit = np.nan_to_num(deficit)
    identity = np.eye(deficit.shape[1])
    edge_weights = conductance + conductance.swapaxes(1, 2)
    regularization = 1e-9 * conductance.sum(axis=(1, 2))[:, None] + 1e-30
    for _ in range(_DIRECTION_ITERATIONS):
        laplacian = identity * (edge_weights.sum(axis=2) + regularization)[..., None] - edge_weights
        system = np.where(is_unconstrained[..., None], identity, laplacian)
        potential = np.linalg.solve(system, deficit[..., None])
        differences = potential.swapaxes(1, 2) - potential
        edge_weights = np.where(differences > 0, conductance, conductance.swapaxes(1, 2))
    return np.asarray(differences)


def adjust_flows_to_targets(
    net_flows: Array,
    capacity: Capacity,
    cell_hectares: Array,
    target_gains: Array,
    elasticities: ConversionElasticities,
) -> Array:
    """Adjust `net_flows` so that each class attains its target gain, as far as is feasible.

    A class that must grow has its outflows reduced and its inflows increased. Every other class
    contributes in proportion to its capacity, its exchange with that class, and its mobility, so
    a class that only fluctuates, such as a river, is hardly affected.

    Args:
        net_flows: Cells, shape (group, from, to).
        capacity: The upper bounds on the flows of each group.
        cell_hectares: The area of one cell, shape (group, class).
        target_gains: Net gains in hectares, shape (group, class); NaN is unconstrained.
        elasticities: The responsiveness of each flow.

    Returns:
        Net flows in cells, shape (group, from, to).
    """
    net_flows = net_flows * capacity.compute_feasible_fractions(net_flows)
    max_flows = capacity.max_flows
    cell_hectares = cell_hectares[..., None]
    mobility = np.where(np.isnan(target_gains), elasticities.mobility, 1)
    pair_mobility = mobility[:, :, None] * mobility[:, None]
    active_groups = np.arange(len(net_flows))
    for _ in range(_MAX_ITERATIONS):
        gains = compute_net_gains(net_flows[active_groups] * cell_hectares[active_groups])
        deficit = target_gains[active_groups] - gains
        tolerance = _TOLERANCE_CELLS * cell_hectares[active_groups, :, 0]
        is_unmet = (np.abs(deficit) > tolerance).any(axis=1)
        active_groups = active_groups[is_unmet]
        if not len(active_groups):
            break
        previous_flows = net_flows[active_groups]
        slack = (max_flows[active_groups] - previous_flows).clip(0)
        increase_rate = pair_mobility[active_groups] * elasticities.exchange * slack
        decrease_rate = pair_mobility[active_groups] * previous_flows
        hectares = cell_hectares[active_groups]
        conductance = increase_rate * hectares + (decrease_rate * hectares).swapaxes(1, 2)
        differences = _solve_potential_differences(conductance, deficit[is_unmet])
        reduced_flows = (previous_flows + decrease_rate * differences.clip(None, 0)).clip(0)
        updated_flows = reduced_flows + np.minimum(increase_rate * differences.clip(0), slack)
        fractions = capacity.select_groups(active_groups).compute_feasible_fractions(updated_flows)
        net_flows[active_groups] = updated_flows * fractions
        step_size = np.abs(net_flows[active_groups] - previous_flows).max(axis=(1, 2))
        active_groups = active_groups[step_size > _TOLERANCE_CELLS / 100]
    return np.asarray(net_flows)
