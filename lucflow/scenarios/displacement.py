"""The flows that remain of the trend where land is closed, and their division among districts.

A reference follows the trend as if no land were closed. What it changes on closed land is forbidden
change, of which the fraction `leakage` is displaced to suitable land of any class that feeds the
same target class.
"""

from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from lucflow.core.arithmetic import divide_or_zero
from lucflow.core.tiles import Array
from lucflow.demand.flows import Flows
from lucflow.demand.groups import CellGroups
from lucflow.legend import Transition
from lucflow.scenarios.hazards import RELATIVE_TOLERANCE, DemandIndex, HazardState, compute_odds
from lucflow.scenarios.scenario_suitability import Permissions, ScenarioSuitability

REFERENCE_HORIZON_YEARS = 10  # of the probabilities by which land is ranked once for all years
# Marginal land is the least suitable, which together gets this fraction of the trend's change.
_MARGINAL_CHANGE_FRACTION = 0.2


class DisplacementStep(NamedTuple):
    """The change of one year. Areas are in hectares."""

    flow_areas: Array  # (group, source, target), from the origin to the year's end
    forbidden_areas: Array  # (source, target): the year's net change that closed land prevents
    displaced_areas: Array  # (source, target): what the year's flows have gained in its place
    offset_areas: Array  # (source, target): the year's swap that is cancelled in both directions
    max_marginal_rates: Array | None  # (group, source, target); None until change is forbidden


def _compute_min_odds(state: HazardState) -> Array:
    """Return the (source, target) odds below which land is marginal, after a step of the trend."""
    class_count = len(state.targets)
    rates = np.zeros((class_count, class_count))
    rates[state.bins.sources] = state.rates
    min_odds = np.zeros(rates.shape)
    for target in np.flatnonzero(rates.any(axis=0)):
        odds, areas = [], []
        for source in np.flatnonzero(rates[:, target]).tolist():
            row = np.searchsorted(state.targets[source], target)
            odds.append(rates[source, target] * state.odds[source][row].astype(float))
            areas.append(state.probabilities[source][row] * state.bins.classes[source].hectares)
        threshold = np.quantile(
            np.concatenate(odds),
            _MARGINAL_CHANGE_FRACTION,
            weights=np.concatenate(areas).astype(float) + 1e-100,
            method="inverted_cdf",
        )
        min_odds[:, target] = 0.999 * threshold / np.maximum(rates[:, target], 1e-30 * threshold)
    return min_odds


class Displacement:
    """Simulates the reference and the scenario on a sample of cells, as far as years are requested.

    Args:
        suitability: The scenario's, whose demand model gives the whole map's trend.
        groups: The districts that have a demand of their own.
        leakage: The fraction of forbidden change that is displaced.
        get_district_areas: Given a year, returns the gross flows in hectares by (group, source,
            target). If None, each group gets the change that the probabilities expect in it.

    Attributes:
        min_odds: By (source, target). A cell with lower odds is marginal land.
    """

    def __init__(
        self,
        suitability: ScenarioSuitability,
        groups: CellGroups,
        leakage: float,
        get_district_areas: Callable[[int], Array] | None = None,
    ) -> None:
        self._suitability = suitability
        self._whole_map = suitability.demand_model
        self._groups = groups
        self._leakage = leakage
        self._get_district_areas = get_district_areas
        self._scores = suitability.weighted_scores[self._whole_map.origin]
        self._bins = suitability.build_bins([groups.index_map]).draw_sample(self._get_sort_keys)
        self._flow_index = DemandIndex.by_flow(self._bins, groups)
        self._target_index = DemandIndex.by_target(self._bins)
        trial = HazardState(self._bins, self._scores)
        trend = self._whole_map.compute_trend_areas(
            self._whole_map.origin + REFERENCE_HORIZON_YEARS
        )
        trial.add_change(DemandIndex.by_flow(self._bins, CellGroups()), trend.gross[None])
        self.min_odds = _compute_min_odds(trial)
        self._steps: list[DisplacementStep] = []
        self._step_iterator = self._iter_steps()

    def _get_sort_keys(self, source: int) -> Array:
        """Return, for each cell of class `source`, a value that rises with its odds of change."""
        flows = self._whole_map.compute_unconstrained_flows(self._whole_map.origin + 1).gross
        keys = np.zeros(len(self._suitability.class_index.cells[source]), np.float32)
        for target in np.flatnonzero(flows[source]).tolist():
            odds = compute_odds(self._scores[Transition(source, target)])
            keys += odds * np.float32(flows[source, target] / odds.sum(dtype=float))
        return keys

    def get_step(self, year: int) -> DisplacementStep:
        """Return the step that ends in `year`, which is after the origin."""
        step_count = year - self._whole_map.origin
        self._steps += islice(self._step_iterator, max(step_count - len(self._steps), 0))
        return self._steps[step_count - 1]

    def _iter_reference_change(self) -> Iterator[tuple[Array, Array]]:
        """Yield each year's change under the trend, and its rates, by (bin, target class)."""
        get_areas = self._get_district_areas
        index = DemandIndex.by_flow(self._bins, self._groups if get_areas else CellGroups())
        state = HazardState(self._bins, self._scores)
        previous_areas = np.zeros(index.shape)
        for year in count(self._whole_map.origin):
            state.set_suitability(self._suitability.weighted_scores.get(year))
            trend = self._whole_map.compute_trend_areas(year + 1)
            areas = get_areas(year + 1) if get_areas else trend.gross[None]
            demand = areas - index.sum_bins(state.changed_areas)
            change = state.revert_change(index, demand) + state.add_change(index, demand)
            scale = divide_or_zero(areas - previous_areas, index.sum_bins(change))
            previous_areas = areas
            yield change * index.spread_to_bins(scale), state.rates

    def _displace_change(
        self,
        state: HazardState,
        change: Array,
        rates: Array,
        increments: Flows,
        permissions: Permissions,
    ) -> DisplacementStep:
        """Advance the scenario's `state` by a year. The result's `flow_areas` are that year's own.

        Args:
            state: At the year's start.
            change: The reference's hectares in the year, by (bin, target class).
            rates: The reference's rates, of the same shape.
            increments: The trend's hectares in the year, by (source, target).
            permissions: Of the year.
        """
        may_change, may_revert = permissions
        total, permitted = map(self._flow_index.sum_bins, (change, change * may_change))
        closed = divide_or_zero((total - permitted).sum(axis=0), total.sum(axis=0)).clip(0, 1)
        group_fractions = divide_or_zero(permitted, permitted.sum(axis=0))
        # Swap changes no area, so it stays within its own transition.
        moved_swap = self._leakage * closed * increments.swap
        demand = permitted + group_fractions * moved_swap
        added = state.revert_change(self._flow_index, demand, may_revert)
        added += state.add_change(self._flow_index, demand, may_change, rates)
        added = self._flow_index.sum_bins(added)
        flows = np.where(
            np.abs(demand - added) > RELATIVE_TOLERANCE * np.abs(demand), added, demand
        )

        # Of what finds no suitable land, swap cancels its opposite and net change is displaced.
        total_demand = permitted.sum(axis=0) + moved_swap
        shortfall = total_demand - flows.sum(axis=0)
        net_part = divide_or_zero((1 - closed) * increments.net, total_demand).clip(0, 1)
        unmet_net, unmet_swap = shortfall * net_part, (shortfall * (1 - net_part)).clip(0)
        offset = np.maximum(unmet_swap, unmet_swap.T)
        gains = flows.clip(0)
        flows -= gains * divide_or_zero(offset - unmet_swap, gains.sum(axis=0)).clip(0, 1)

        forbidden = closed * increments.net
        pooled_demand = (self._leakage * forbidden + unmet_net).sum(axis=0)
        net_fractions = divide_or_zero(increments.net.clip(0), increments.gross).clip(0, 1)
        weights = rates * may_change * net_fractions[self._bins.sources]
        added = state.revert_change(self._target_index, pooled_demand, may_revert)
        added += state.add_change(self._target_index, pooled_demand, weights, 0 * rates)
        displaced = self._flow_index.sum_bins(added)
        bin_counts = self._flow_index.sum_bins(np.ones(rates.shape))
        max_rates = divide_or_zero(self._flow_index.sum_bins(rates), bin_counts)
        return DisplacementStep(
            flows + displaced, forbidden, displaced.sum(axis=0), offset, max_rates
        )

    def _iter_steps(self) -> Iterator[DisplacementStep]:
        state = HazardState(self._bins, self._scores, self.min_odds)
        flow_areas = np.zeros(self._flow_index.shape)
        zeros = np.zeros(flow_areas.shape[1:])
        previous_trend = Flows(zeros, zeros)
        is_restricted = False
        for year, (change, rates) in enumerate(
            self._iter_reference_change(), self._whole_map.origin
        ):
            trend = self._whole_map.compute_trend_areas(year + 1)
            increments = Flows(trend.net - previous_trend.net, trend.swap - previous_trend.swap)
            previous_trend = trend
            permissions = self._suitability.get_permissions(self._bins, year)
            is_restricted |= bool(change[~permissions.may_change].any())
            if self._suitability.has_closed_land:
                state.set_suitability(self._suitability.weighted_scores.get(year))
                step = self._displace_change(state, change, rates, increments, permissions)
            if not is_restricted:  # the flows are exactly the reference's
                step = DisplacementStep(
                    self._flow_index.sum_bins(change), zeros, zeros, zeros, None
                )
            flow_areas = (flow_areas + step.flow_areas).clip(0)
            yield step._replace(flow_areas=flow_areas)
