"""Disaggregating the whole map's demand to districts that have their own targets or trends."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from lucflow.core.tiles import Array
from lucflow.demand.flows import Capacity, Flows
from lucflow.demand.groups import CellGroups, Regions
from lucflow.demand.trend import HALF_LIFE_YEARS
from lucflow.scenarios.demand_model import DemandModel
from lucflow.scenarios.interventions.target_areas import WHOLE_MAP, AreaTargets

_CAPACITY_PRIOR_WEIGHT = 0.1  # the part of a flow that is split by capacity, whatever the history


def compute_historical_rates(
    groups: CellGroups, maps: Mapping[int, Array], class_count: int
) -> Array:
    """Compute (group, source, target) transition rates, up to a factor, from `maps` by year.

    The change from each map to the last is weighted by its age, as in the trend.
    """
    *start_years, last_year = sorted(maps)
    changed_counts = 0.0
    source_counts = 0.0
    for year in start_years:
        weight = 0.5 ** ((start_years[-1] - year) / 2 / HALF_LIFE_YEARS)
        flows = groups.sum_flows(maps[year], maps[last_year], class_count)
        changed_counts += weight * flows
        source_counts += weight * groups.sum_by_class(maps[year], class_count)
    return np.asarray(changed_counts / np.maximum(source_counts, 1e-300)[..., None])


def _normalize_over_districts(weights: Array) -> Array:
    return np.asarray(weights / np.maximum(weights.sum(axis=0), 1e-300))


@dataclass(frozen=True, eq=False)
class Districts:
    """The regions whose demand is computed separately."""

    regions: Regions
    targets: AreaTargets
    historical_rates: Array | None = None  # (group, source, target), if they follow their own trend

    def apply_to(self, whole_map: DemandModel) -> DemandModel:
        """Return a copy of `whole_map` that has a group for each district, and their targets.

        Its flows are split in proportion to capacity, which needs no suitability.
        """
        by_district = replace(whole_map, groups=self.regions, targets=AreaTargets())
        fractions = self._compute_fractions(by_district.compute_capacity(whole_map.origin + 1))

        def get_base_flows(year: int) -> Flows:
            net, swap = whole_map.compute_flows(year)
            flows = Flows(net * fractions.net, swap * fractions.swap)
            return flows.clip_to_capacity(demand_model.compute_capacity(year))

        demand_model = replace(by_district, targets=self.targets, get_base_flows=get_base_flows)
        return demand_model

    def _compute_fractions(self, capacity: Capacity) -> Flows:
        """Return each district's fraction of each net flow and each swap."""
        max_flows = capacity.max_flows
        net_fractions = _normalize_over_districts(max_flows)
        swap_fractions = _normalize_over_districts(np.minimum(max_flows, max_flows.swapaxes(1, 2)))
        if self.historical_rates is not None:
            historical_fractions = _normalize_over_districts(self.historical_rates * max_flows)
            net_fractions = _normalize_over_districts(
                historical_fractions + _CAPACITY_PRIOR_WEIGHT * net_fractions
            )
            swap_fractions = _normalize_over_districts(
                np.minimum(net_fractions, net_fractions.swapaxes(1, 2))
            )
        return Flows(net_fractions, swap_fractions)

    def divide_trend(self, whole_map: DemandModel) -> Callable[[int], Array] | None:
        """Return a function from a year to the trend's gross flows in hectares, by district.

        The result is None unless the districts follow their own past.
        """
        if self.historical_rates is None:
            return None
        areas = self.regions.sum_by_class(
            whole_map.land_use, len(whole_map.legend), whole_map.hectares
        )
        fractions = self._compute_fractions(Capacity(areas))

        def get_district_areas(year: int) -> Array:
            net, swap = whole_map.compute_trend_areas(year)
            flows = Flows(net * fractions.net, swap * fractions.swap)
            return flows.clip_to_capacity(Capacity(areas)).gross

        return get_district_areas

    def find_pinned_flows(self, class_count: int) -> Array:
        """Return true for the (source, target) flows of each class that has a district target."""
        is_pinned = np.zeros(class_count, bool)
        for _, region, land_class in self.targets.entries:
            is_pinned[land_class] |= region != WHOLE_MAP
        return np.asarray(is_pinned[:, None] | is_pinned)


def reconcile_district_flows(
    allocated: Array, expected: Flows, is_pinned: Array, available_counts: Array
) -> Flows:
    """Return the districts' flows in the most likely map. All arguments are in cells.

    Args:
        allocated: By (group, source, target), the flows of a map that ignores the districts.
        expected: The districts' demand.
        is_pinned: True for the (source, target) flows whose net change must be that of `expected`.
        available_counts: By (group, class), the cells that may change.
    """
    pinned = expected.net * is_pinned
    capacity = Capacity(available_counts).subtract_flows(pinned)
    free = allocated * ~is_pinned
    fitted = free * capacity.compute_feasible_fractions(free)
    # What a district has no capacity for goes to those that got less than they expect.
    deficits = _normalize_over_districts((expected.gross - free).clip(0))
    overflow = deficits * (free - fitted).sum(axis=0)
    fitted += overflow * capacity.subtract_flows(fitted).compute_feasible_fractions(overflow)
    net, swap = Flows(fitted, Flows.from_gross(allocated).swap * is_pinned).clip_to_capacity(
        capacity
    )
    return Flows(net + pinned, swap)
