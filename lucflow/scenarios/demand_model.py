"""The demand up to each year: the trend, adjusted by a scenario's interventions.

The first axis of an array is the group: the whole map, or districts with their own demand.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np

from lucflow.core.arithmetic import divide_or_zero
from lucflow.core.tiles import NODATA, Array
from lucflow.demand.area_targets import (
    ConversionElasticities,
    adjust_flows_to_targets,
    interpolate_targets,
)
from lucflow.demand.flows import Capacity, CapacityConstraint, Flows, compute_net_gains
from lucflow.demand.groups import CellGroups
from lucflow.demand.trend import Trend
from lucflow.legend import Legend, Transition
from lucflow.scenarios.interventions.conversions import ScheduledConversions
from lucflow.scenarios.interventions.target_areas import WHOLE_MAP, AreaTargets
from lucflow.scenarios.interventions.zoning import Zoning

_INDIRECT_FLOW_HORIZON_YEARS = 30


def find_possible_flows(trend: Trend, class_counts: Array) -> Array:
    """Return true for the (source, target) flows that were observed or pass through another class.

    `class_counts` holds each class's cell count at the origin.
    """
    long_range_flows = trend.project_flows(class_counts, _INDIRECT_FLOW_HORIZON_YEARS)
    return np.asarray((trend.rates > 0) | (long_range_flows.net >= 1))


@dataclass(frozen=True, eq=False)
class DemandModel:
    """A scenario's cumulative flows and quotas, from the `origin` year to any later year."""

    legend: Legend
    trend: Trend
    origin: int
    land_use: Array  # at the origin
    hectares: Array  # the area of each cell
    rate_multipliers: Mapping[Transition, float] = field(default_factory=dict)
    targets: AreaTargets = field(default_factory=AreaTargets)
    protected: Array | None = None
    zoning: Zoning = field(default_factory=Zoning)
    conversions: ScheduledConversions = field(default_factory=ScheduledConversions)
    groups: CellGroups = field(default_factory=CellGroups)
    # Given a year, returns each group's flows before area targets. By default they are the trend's.
    get_base_flows: Callable[[int], Flows] | None = None
    _flow_cache: dict[int, Flows] = field(default_factory=dict, init=False)
    _quota_cache: dict[int, Array] = field(default_factory=dict, init=False)
    _constraint_cache: dict[int, list[CapacityConstraint]] = field(default_factory=dict, init=False)

    def with_base_flows(self, get_base_flows: Callable[[int], Flows]) -> DemandModel:
        return replace(self, get_base_flows=get_base_flows)

    @cached_property
    def locked(self) -> Array | None:
        """True for the protected and converted cells, which the trend may not change."""
        if not len(self.conversions.cells):
            return self.protected
        locked = np.zeros(self.land_use.shape, bool)
        locked.ravel()[self.conversions.cells] = True
        return locked if self.protected is None else locked | self.protected

    @property
    def _unlocked_land_use(self) -> Array:
        return (
            self.land_use if self.locked is None else np.where(self.locked, NODATA, self.land_use)
        )

    @property
    def _flow_shape(self) -> tuple[int, int, int]:
        return self.groups.group_count, len(self.legend), len(self.legend)

    @cached_property
    def class_counts(self) -> Array:
        """The cell count of each class on the whole map."""
        return np.asarray(CellGroups().sum_by_class(self.land_use, len(self.legend))[0])

    @cached_property
    def areas(self) -> Array:
        """Hectares at the origin, by (group, class)."""
        return self.groups.sum_by_class(self.land_use, len(self.legend), self.hectares)

    @cached_property
    def available_counts(self) -> Array:
        """The number of unlocked cells, by (group, class)."""
        return self.groups.sum_by_class(self._unlocked_land_use, len(self.legend))

    @cached_property
    def mean_cell_hectares(self) -> Array:
        """The mean area of the unlocked cells, by (group, class)."""
        map_mean = self.areas.sum() / self.class_counts.sum()
        areas = self.groups.sum_by_class(self._unlocked_land_use, len(self.legend), self.hectares)
        counts = self.available_counts
        return np.where(counts > 0, areas / np.maximum(counts, 1), map_mean)

    @cached_property
    def _multiplier_matrix(self) -> Array:
        multipliers = find_possible_flows(self.trend, self.class_counts).astype(float)
        for transition, multiplier in self.rate_multipliers.items():
            multipliers[transition] *= multiplier
        return multipliers

    @cached_property
    def expandable_flows(self) -> Array:
        """True for the (source, target) flows that a target may increase.

        They are direct, or pass through one other class.
        """
        is_allowed = self._multiplier_matrix > 0
        is_direct = (self.trend.rates > 0) & is_allowed
        return np.asarray((is_direct | is_direct @ is_direct) & is_allowed)

    def compute_capacity(self, year: int) -> Capacity:
        """Compute the capacity for change up to `year`. Change before a zone's start is kept."""
        cache = self._constraint_cache
        start_years = sorted(start for start in self.zoning.start_years if start < year)
        for start_year in start_years:
            if start_year in cache:
                continue
            earlier_flows = self.compute_flows(start_year).gross
            constraints = self.zoning.select_active(start_year).iter_constraints(
                self._unlocked_land_use, self.groups, len(self.legend)
            )
            cache[start_year] = [
                CapacityConstraint(
                    source, target_mask, max_cells + earlier_flows[:, source] @ target_mask
                )
                for source, target_mask, max_cells in constraints
            ]
        return Capacity(
            self.available_counts,
            [constraint for start in reversed(start_years) for constraint in cache[start]],
        )

    def compute_unconstrained_flows(self, year: int) -> Flows:
        """Project the whole map's (source, target) flows, ignoring capacity and area targets."""
        return self.trend.project_flows(
            self.class_counts, year - self.origin, self._multiplier_matrix
        )

    def _compute_unadjusted_flows(self, year: int) -> Flows:
        """Compute each group's flows within its capacity, ignoring area targets."""
        if year <= self.origin:
            zeros = np.zeros(self._flow_shape)
            return Flows(zeros, zeros)
        if self.get_base_flows:
            return self.get_base_flows(year)
        net, swap = self.compute_unconstrained_flows(year)
        return Flows(net[None], swap[None]).clip_to_capacity(self.compute_capacity(year))

    @cached_property
    def _get_unadjusted_flows(self) -> Callable[[int], Flows]:
        """`_compute_unadjusted_flows`, cached. With targets, only two years are needed at once."""
        cache_size = 2 if self._target_gains_by_year else None
        return lru_cache(maxsize=cache_size)(self._compute_unadjusted_flows)

    def compute_trend_areas(self, year: int) -> Flows:
        """Return `compute_unconstrained_flows` in hectares."""
        cell_hectares = divide_or_zero(self.areas.sum(axis=0), self.class_counts)
        return self.compute_unconstrained_flows(year).to_hectares(cell_hectares)

    def compute_flow_areas(self, year: int) -> Array:
        """Return the gross flows of `compute_flows` in hectares, by (group, source, target)."""
        return self.compute_flows(year).to_hectares(self.mean_cell_hectares).gross

    def sum_conversions(self, groups: CellGroups, year: int) -> Array:
        """Sum the hectares converted up to `year`, by (group, source, target)."""
        cells, classes, _ = self.conversions.select_until(year)
        flows = np.zeros((groups.group_count, *self._flow_shape[1:]))
        indices = groups.get_group_indices(cells), self.land_use.take(cells), classes
        np.add.at(flows, indices, self.hectares.take(cells))
        return flows

    @cached_property
    def _target_gains_by_year(self) -> dict[int, Array]:
        tables = self.targets.to_tables(self.groups.group_count)
        for year, table in tables.items():
            converted_areas = self.areas + compute_net_gains(
                self.sum_conversions(self.groups, year)
            )
            converted_areas[WHOLE_MAP] = converted_areas.sum(axis=0)
            table -= converted_areas
        return tables

    def compute_target_gains(self, year: int) -> Array:
        """Interpolate the hectares that flows must gain by `year`.

        Returns:
            Shape (group_count, class_count); NaN is no target. Row 0 is the whole map, and the
            other rows are the districts.
        """
        if not self._target_gains_by_year:
            return np.full(self.areas.shape, np.nan)
        return interpolate_targets(self._target_gains_by_year, self.origin, year)

    def _distribute_target_gains(self, year: int, area_gains: Array, weights: Array) -> Array:
        """Compute each group's required gains in hectares; NaN where it is unconstrained.

        What `area_gains` lack of the whole map's target is split, in proportion to `weights`,
        among the groups that have no target of their own.
        """
        group_targets = self.compute_target_gains(year)
        map_targets = group_targets[WHOLE_MAP].copy()
        group_targets[WHOLE_MAP] = np.nan
        is_unconstrained = np.isnan(group_targets)
        residual = map_targets - np.where(is_unconstrained, area_gains, group_targets).sum(axis=0)
        weights = weights * is_unconstrained
        distributed = area_gains + residual * weights / np.maximum(weights.sum(axis=0), 1e-300)
        return np.where(weights > 0, distributed, group_targets)

    def compute_area_deficit(self, year: int, area_gains: Array) -> Array:
        """Compute the cells by which `area_gains`, in hectares, fall short of the targets.

        Both are by (group, class). The largest group without a target of its own absorbs the whole
        map's rounding error.
        """
        group_sizes = self.available_counts.sum(axis=1, keepdims=True)
        is_unconstrained = np.vstack(
            [np.ones(len(self.legend), bool), np.isnan(self.compute_target_gains(year)[1:])]
        )
        largest_group = (group_sizes * is_unconstrained).argmax(axis=0)
        is_largest = np.arange(len(group_sizes))[:, None] == largest_group
        required_gains = self._distribute_target_gains(year, area_gains, is_largest)
        return np.asarray((required_gains - area_gains) / self.mean_cell_hectares)

    def compute_area_gains(self, net_flows: Array) -> Array:
        """Convert (group, source, target) cell counts to net hectares gained, by (group, class)."""
        return compute_net_gains(net_flows * self.mean_cell_hectares[..., None])

    def _adjust_to_targets(self, year: int, net: Array, previous_net: Array) -> Array:
        """Adjust the change since `previous_net`. Earlier change is reverted only if that fails."""
        capacity = self.compute_capacity(year)
        area_gains = self.compute_area_gains(net)
        spare = (capacity.max_flows - net).clip(0) * self.expandable_flows
        must_gain = self.compute_target_gains(year)[WHOLE_MAP] > area_gains.sum(axis=0)
        gain_slack = spare.sum(axis=1) + net.sum(axis=2)
        loss_slack = spare.sum(axis=2) + net.sum(axis=1)
        slack = np.where(must_gain, gain_slack, loss_slack) + 1e-9
        has_area = self.areas.any(axis=1, keepdims=True)
        required_gains = self._distribute_target_gains(year, area_gains, slack * has_area)
        elasticities = ConversionElasticities.from_flows(
            self.compute_unconstrained_flows(year), self.expandable_flows, self.class_counts.sum()
        )
        committed = np.minimum(net, previous_net)
        for lower_bound in (committed, committed * ~self.expandable_flows.T):
            net = lower_bound + adjust_flows_to_targets(
                (net - lower_bound).clip(0),
                capacity.subtract_flows(lower_bound),
                self.mean_cell_hectares,
                required_gains - self.compute_area_gains(lower_bound),
                elasticities,
            )
        return net

    def compute_flows(self, year: int) -> Flows:
        """Compute the (group, source, target) flows in cells, from the origin to `year`.

        After its last target, a class changes as the trend does.
        """
        if not self._target_gains_by_year or year == self.origin:
            return self._get_unadjusted_flows(year)
        for step_year in range(max([self.origin, *self._flow_cache]) + 1, year + 1):
            previous_net = self.compute_flows(step_year - 1).net
            trend_net, swap = self._get_unadjusted_flows(step_year)
            previous_trend_net = self._get_unadjusted_flows(step_year - 1).net
            net = (previous_net + trend_net - previous_trend_net).clip(0)
            flows = Flows(self._adjust_to_targets(step_year, net, previous_net), swap)
            self._flow_cache[step_year] = flows.clip_to_capacity(self.compute_capacity(step_year))
        return self._flow_cache[year]

    @cached_property
    def _rounding_offsets(self) -> Array:
        """Dithered for districts: rounding at 0.5 would drop each small flow of a small one."""
        if self.groups.group_count == 1:
            return np.full(self._flow_shape, 0.5)
        noise = np.random.default_rng(0).random(self._flow_shape)
        return (noise + noise.swapaxes(1, 2)) % 1

    def compute_quotas(self, year: int) -> Array:
        """Round the flows from the origin to `year` to whole (group, source, target) cells."""
        if year not in self._quota_cache:
            self._quota_cache[year] = self.round_flows(self.compute_flows(year))
        return self._quota_cache[year]

    def round_flows(self, flows: Flows) -> Array:
        """Round (group, source, target) `flows` to whole cells, within the available ones."""
        net, swap = flows
        quotas = np.floor(net + self._rounding_offsets) + np.floor(swap + self._rounding_offsets)
        while (overfull := np.nonzero(quotas.sum(axis=2) > self.available_counts))[0].size:
            errors = np.where(quotas[overfull] > 0, (quotas - net - swap)[overfull], -np.inf)
            quotas[*overfull, errors.argmax(axis=1)] -= 1
        return np.asarray(quotas, np.int32)
