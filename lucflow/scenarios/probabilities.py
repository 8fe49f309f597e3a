"""A scenario's demand and its cells' probabilities, from which all its other outputs follow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from lucflow.allocation.cell_index import Scores
from lucflow.core.tiles import NODATA, Array, Window
from lucflow.demand.flows import Flows
from lucflow.demand.groups import CellGroups
from lucflow.legend import Transition
from lucflow.scenarios.cell_bins import CellBins
from lucflow.scenarios.demand_model import DemandModel
from lucflow.scenarios.displacement import REFERENCE_HORIZON_YEARS, Displacement
from lucflow.scenarios.districts import Districts
from lucflow.scenarios.hazards import RELATIVE_TOLERANCE, DemandIndex, HazardState
from lucflow.scenarios.scenario_suitability import ScenarioSuitability, get_active_scores


@dataclass(frozen=True, eq=False)
class ProbabilityModel:
    """Spreads each year's demand over the cells that may take it."""

    suitability: ScenarioSuitability
    districts: Districts | None = None
    leakage: float = 1

    @cached_property
    def displacement(self) -> Displacement | None:
        """None if the whole map's trend is the demand, apart from area targets."""
        if self.districts:
            get_areas = self.districts.divide_trend(self.suitability.demand_model)
            return Displacement(self.suitability, self.districts.regions, self.leakage, get_areas)
        if self.suitability.has_closed_land:
            return Displacement(self.suitability, CellGroups(), self.leakage)
        return None

    @cached_property
    def demand_model(self) -> DemandModel:
        """The demand after displacement, by district if districts have their own."""
        whole_map = self.suitability.demand_model
        if not (displacement := self.displacement):
            return whole_map
        demand_model = self.districts.apply_to(whole_map) if self.districts else whole_map
        cell_hectares = demand_model.mean_cell_hectares
        return demand_model.with_base_flows(
            lambda year: Flows.from_hectares(displacement.get_step(year).flow_areas, cell_hectares)
        )

    @cached_property
    def bins(self) -> CellBins:
        return self.suitability.build_bins([self.demand_model.groups.index_map])

    def _add_change(
        self, state: HazardState, index: DemandIndex, demand: Array, years: range
    ) -> None:
        """Add `demand` in one step, under the permissions of the first of `years`.

        Once change is displaced, marginal land keeps the trend's rates unless a target needs it.
        """
        may_change = self.suitability.get_permissions(state.bins, years[0]).may_change
        steps = [self.displacement.get_step(year + 1) for year in years if self.displacement]
        limits = [step.max_marginal_rates for step in steps if step.max_marginal_rates is not None]
        if len(limits) == len(years):
            max_rates = index.spread_to_bins(np.sum(limits, axis=0))
            added = index.sum_bins(state.add_change(index, demand, may_change, max_rates))
            demand = (demand - added) * (added < (1 - RELATIVE_TOLERANCE) * demand)
            index = DemandIndex(index.keys, index.shape)
        state.add_change(index, demand, may_change)

    def iter_states(self, bins: CellBins | None = None) -> Iterator[tuple[int, HazardState]]:
        """Yield each year from the origin on, with the same state, advanced to that year.

        `bins` may divide the cells further than `self.bins` does.
        """
        demand_model = self.demand_model
        scores = self.suitability.weighted_scores
        bins = bins or self.bins
        min_odds = self.displacement.min_odds if self.displacement else None
        state = HazardState(bins, scores[demand_model.origin], min_odds)
        index = DemandIndex.by_flow(bins, demand_model.groups)
        for year in count(demand_model.origin):
            state.set_suitability(scores.get(year))
            yield year, state
            demand = demand_model.compute_flow_areas(year + 1) - index.sum_bins(state.changed_areas)
            may_revert = self.suitability.get_permissions(bins, year).may_revert
            state.revert_change(index, demand, may_revert)
            self._add_change(state, index, demand, range(year, year + 1))

    def compute_step_probabilities(
        self, state: HazardState, years: range, transitions: Sequence[Transition]
    ) -> Scores:
        """Return the probability that a cell changes in `years`, if it is unchanged before.

        `state` is that of the first of `years`, whose suitability and permissions apply to all.
        """
        get_areas = self.demand_model.compute_flow_areas
        step = state.branch_off()
        index = DemandIndex.by_flow(state.bins, self.demand_model.groups)
        self._add_change(step, index, get_areas(years.stop) - get_areas(years.start), years)
        for probabilities, persistence in zip(step.probabilities, state.persistence, strict=True):
            probabilities /= persistence
        return {transition: step.get_cell_probabilities(transition) for transition in transitions}

    def compute_trend_state(self, scores: Scores, may_change: Array | float = 1) -> HazardState:
        """Spread `REFERENCE_HORIZON_YEARS` of the trend over the cells by `scores`, in one step."""
        whole_map = self.suitability.demand_model
        trend = whole_map.compute_trend_areas(whole_map.origin + REFERENCE_HORIZON_YEARS)
        state = HazardState(self.bins, scores)
        index = DemandIndex.by_flow(self.bins, CellGroups())
        state.add_change(index, trend.gross[None], may_change)
        return state

    def compute_scenario_state(self, year: int) -> HazardState:
        """Call `compute_trend_state` with the suitability and the permissions of `year`."""
        scores = get_active_scores(self.suitability.weighted_scores, year)
        may_change = self.suitability.get_permissions(self.bins, year).may_change
        return self.compute_trend_state(scores, may_change)

    def iter_class_probabilities(
        self, state: HazardState, year: int, windows: Sequence[Window]
    ) -> Iterator[Array]:
        """Yield, for each window, the probability that a cell has each class in `year`.

        `state` is that of `year`. Each array has shape (class_count, height, width), with NaN where
        there is no data.
        """
        origin_land_use = self.demand_model.land_use
        converted_land_use = self.demand_model.conversions.apply_until(origin_land_use, year)
        classes = np.arange(len(state.targets))
        for window in windows:
            land_use = converted_land_use[window.slices]
            result = (land_use == classes[:, None, None]).astype(np.float32)
            is_unconverted = land_use == origin_land_use[window.slices]
            for source, targets in enumerate(state.targets):
                rows, cols = np.nonzero((land_use == source) & is_unconverted)
                positions = state.bins.position_map[window.slices][rows, cols]
                probabilities = state.probabilities[source][:, positions].clip(0, 1)
                result[targets[:, None], rows, cols] = probabilities
                result[source, rows, cols] = np.maximum(1 - probabilities.sum(axis=0), 0)
            result[:, land_use == NODATA] = np.nan
            yield result
