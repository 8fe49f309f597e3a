"""The maps of a scenario or a backtest: the most likely map, and realisations.

Both allocate the demand of the scenario's probabilities, by the suitability of the origin's map, so
simulated change has no feedback.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, islice

import numpy as np

from lucflow.allocation.cell_index import Scores
from lucflow.allocation.incremental import IncrementalAllocator, RankingCache
from lucflow.allocation.patches import correct_patch_sizes, measure_patches
from lucflow.allocation.quotas import balance_quotas
from lucflow.core.arithmetic import divide_or_zero
from lucflow.core.tiles import Array
from lucflow.demand.cycles import limit_flow_cycles
from lucflow.demand.flows import Flows
from lucflow.scenarios.automaton import Automaton
from lucflow.scenarios.demand_model import DemandModel
from lucflow.scenarios.districts import Districts, reconcile_district_flows
from lucflow.scenarios.feasibility import validate_targets_met
from lucflow.scenarios.interventions.target_areas import AreaTargets
from lucflow.scenarios.probabilities import ProbabilityModel
from lucflow.scenarios.scenario_suitability import get_active_scores
from lucflow.scenarios.step_inputs import StepInputCache

_LIKELY_THRESHOLD = 0.5  # the most likely map keeps cyclic change above this probability
_MAX_CYCLE_FRACTION = 0.25  # of a class, for cyclic change below the threshold
_MAX_BALANCING_ITERATIONS = 12


def _balance_areas(
    requested: Array,
    quotas: Array,
    earlier_counts: Array,
    allocator: IncrementalAllocator,
    demand_model: DemandModel,
    year: int,
) -> None:
    """Adjust `requested` in place, so that the classes have the hectares that `quotas` imply.

    Cells differ in area, and a flow can run out of them. The area targets of `year` come first.
    Only they may revert the change of `earlier_counts`, which is that of the years before.
    """
    quota_gains = demand_model.compute_area_gains(Flows.from_gross(quotas).net)
    for has_only_targets in (False, True) if demand_model.targets.entries else (False,):
        pending_gains = demand_model.compute_area_gains(requested - allocator.changed_counts)
        area_gains = allocator.area_gains + pending_gains
        deficit = demand_model.compute_area_deficit(year, area_gains)
        if not has_only_targets:
            quota_deficit = (quota_gains - area_gains) / demand_model.mean_cell_hectares
            deficit = np.where(np.isnan(deficit), quota_deficit, deficit)
        balance_quotas(
            requested,
            allocator.changed_counts if has_only_targets else earlier_counts,
            demand_model.available_counts,
            demand_model.expandable_flows & ~allocator.is_exhausted,
            deficit,
            allows_reversion=has_only_targets,
        )


@dataclass(frozen=True, eq=False)
class Projection:
    """Allocates a scenario's demand by suitability, year by year."""

    model: ProbabilityModel
    reference_suitability: Scores | None = None  # with the observed drivers, if the origin's differ
    is_strict: bool = True  # whether a missed target raises DemandError
    _step_inputs: dict[object, StepInputCache] = field(default_factory=dict, init=False)

    @property
    def demand_model(self) -> DemandModel:
        return self.model.demand_model

    def _build_rankings(self, demand_model: DemandModel) -> RankingCache:
        class_index = self.model.suitability.class_index
        return RankingCache(class_index, demand_model.groups, demand_model.locked)

    @cached_property
    def _rankings(self) -> RankingCache:
        return self._build_rankings(self.demand_model)

    def _iter_steps(
        self,
        demand_model: DemandModel,
        get_quotas: Callable[[int], Array],
        before_step: Callable[[IncrementalAllocator, int], None] | None = None,
    ) -> Iterator[IncrementalAllocator]:
        """Yield the same allocator after each year, so that no map depends on the years requested.

        Args:
            demand_model: Has the groups and the area targets.
            get_quotas: Returns the cumulative quotas of a year.
            before_step: Called with the allocator and the year that each step starts from.
        """
        has_own_groups = demand_model.groups is not self.demand_model.groups
        rankings = self._build_rankings(demand_model) if has_own_groups else self._rankings
        scores_by_year = self.model.suitability.permitted_scores
        allocator = IncrementalAllocator(rankings, demand_model.hectares)
        changed_counts = allocator.changed_counts  # updated in place
        previous_quotas = changed_counts.copy()
        for year in count(demand_model.origin):
            if year in scores_by_year:
                allocator.priority_queues.clear()
                scores = scores_by_year[year]
                zoning = demand_model.zoning.select_active(year)
            allocator.recent_cells.clear()
            if before_step:
                before_step(allocator, year)
            quotas = get_quotas(year + 1)
            requested = (changed_counts + quotas - previous_quotas).clip(0)
            previous_quotas, earlier_counts = quotas, changed_counts.copy()
            for _ in range(_MAX_BALANCING_ITERATIONS):
                requested = np.where(
                    allocator.is_exhausted, np.minimum(requested, changed_counts), requested
                )
                _balance_areas(requested, quotas, earlier_counts, allocator, demand_model, year + 1)
                if np.array_equal(requested, changed_counts):
                    break
                allocator.allocate_quotas(requested, scores, zoning.get_forbidden_mask)
                requested = changed_counts.copy()
            yield allocator

    def _iter_maps(
        self, steps: Iterator[IncrementalAllocator], years: Sequence[int]
    ) -> Iterator[tuple[int, Array]]:
        demand_model = self.demand_model
        origin = demand_model.origin
        for year, allocator in enumerate(islice(steps, max(years) - origin), origin + 1):
            if self.is_strict and demand_model.targets.entries:
                validate_targets_met(demand_model, year, allocator.area_gains)
            if year in years:
                yield year, demand_model.conversions.apply_until(allocator.land_use, year)

    def _count_likely_cells(self) -> Array:
        """Count the cells in which the trend makes a transition likely, by (source, target)."""
        state = self.model.compute_scenario_state(self.demand_model.origin)
        counts = np.zeros((len(state.targets),) * 2, np.int64)
        for source, targets in enumerate(state.targets):
            counts[source, targets] = np.sum(
                state.probabilities[source] > _LIKELY_THRESHOLD, axis=1
            )
        return counts

    def _iter_whole_map_steps(
        self, whole_map: DemandModel, is_pinned: Array | bool = False
    ) -> Iterator[IncrementalAllocator]:
        """Allocate the most likely map. The net flows that are `is_pinned` stay in full."""
        likely_counts = self._count_likely_cells()
        cycle_budgets = _MAX_CYCLE_FRACTION * whole_map.available_counts[0]

        def get_quotas(year: int) -> Array:
            quotas = whole_map.compute_quotas(year)[0]
            pinned_quotas = Flows.from_gross(quotas).net * is_pinned
            kept_quotas = pinned_quotas + np.minimum(quotas - pinned_quotas, likely_counts)
            other_quotas = limit_flow_cycles(quotas - kept_quotas, cycle_budgets)
            return np.asarray(kept_quotas + other_quotas)[None]

        return self._iter_steps(whole_map, get_quotas)

    def _iter_district_steps(self, districts: Districts) -> Iterator[IncrementalAllocator]:
        """Allocate the most likely map, in which the pinned flows follow the districts.

        So do all others, if the districts have their own trends.
        """
        by_district = self.demand_model
        class_count = len(by_district.legend)
        whole_map = replace(self.model.suitability.demand_model, targets=AreaTargets())

        def sum_districts(year: int) -> Flows:
            areas = by_district.compute_flow_areas(year).sum(axis=0)
            return Flows.from_hectares(areas[None], whole_map.mean_cell_hectares)

        is_pinned = districts.find_pinned_flows(class_count)
        steps = self._iter_whole_map_steps(whole_map.with_base_flows(sum_districts), is_pinned)

        def get_quotas(year: int) -> Array:
            allocated_areas = districts.regions.sum_flows(
                by_district.land_use, next(steps).land_use, class_count, by_district.hectares
            )
            if districts.historical_rates is not None:
                expected_areas = by_district.compute_flow_areas(year)
                fractions = divide_or_zero(expected_areas, expected_areas.sum(axis=0))
                allocated_areas = allocated_areas.sum(axis=0) * fractions
            flows = reconcile_district_flows(
                Flows.from_hectares(allocated_areas, by_district.mean_cell_hectares).gross,
                by_district.compute_flows(year),
                is_pinned,
                by_district.available_counts,
            )
            return by_district.round_flows(flows)

        return self._iter_steps(by_district, get_quotas)

    def simulate_most_likely(self, years: Sequence[int]) -> Iterator[tuple[int, Array]]:
        """Yield (year, map) for each of `years`, with change in the most suitable cells.

        Of cyclic flows, which leave class areas unchanged, it allocates the cells with a
        probability above 0.5 and few others. For example, a river is certain to move, but its new
        course is unpredictable, so most of its cells persist.
        """
        if districts := self.model.districts:
            return self._iter_maps(self._iter_district_steps(districts), years)
        return self._iter_maps(self._iter_whole_map_steps(self.demand_model), years)

    def simulate_realisation(
        self, years: Sequence[int], automaton: Automaton, seed: Sequence[int]
    ) -> Iterator[tuple[int, Array]]:
        """Yield (year, map) for each of `years`, with change in random patches.

        `automaton` simulates the patches of a whole step at once. They then appear one by one.
        """
        demand_model, suitability = self.demand_model, self.model.suitability
        reference = self.reference_suitability or suitability.driver_scores[demand_model.origin]
        step_inputs = self._step_inputs.setdefault(
            (automaton.step, *automaton.rules),
            StepInputCache(self.model, reference, list(automaton.rules)),
        )

        def queue_patches(allocator: IncrementalAllocator, year: int) -> None:
            years_into_step = (year - demand_model.origin) % automaton.step
            if years_into_step and year not in suitability.permitted_scores:
                return
            end_year = year - years_into_step + automaton.step
            demand = demand_model.compute_quotas(end_year) - demand_model.compute_quotas(year)
            demand = demand.clip(0).astype(int) * ~allocator.is_exhausted
            unchanged_counts = demand_model.available_counts - allocator.changed_counts.sum(axis=2)
            source_demand = demand.sum(axis=2, keepdims=True).clip(1)
            demand = np.minimum(demand, demand * unchanged_counts[..., None] // source_demand)
            inputs = step_inputs.get_inputs(range(year, end_year))
            scores = get_active_scores(suitability.permitted_scores, year)
            automaton.queue_patches(allocator, demand, inputs, scores, [*seed, year])

        steps = self._iter_steps(demand_model, demand_model.compute_quotas, queue_patches)
        return self._iter_maps(steps, years)


def tune_automaton(
    automaton: Automaton, projection: Projection, start_land_use: Array, seed: int
) -> Automaton:
    """Correct the patch sizes of `automaton`, so that one trial step matches the observed period.

    Args:
        automaton: The rules as calibrated on the observed period.
        projection: The trend without interventions, from the end of that period.
        start_land_use: The map at the start of that period.
        seed: The seed of the trial realisation.
    """
    origin_land_use = projection.demand_model.land_use
    year = projection.demand_model.origin + automaton.step
    ((_, trial_land_use),) = projection.simulate_realisation([year], automaton, [seed, 0])
    rules = {
        transition: correct_patch_sizes(
            rule,
            observed=measure_patches(start_land_use, origin_land_use, transition),
            simulated=measure_patches(origin_land_use, trial_land_use, transition),
        )
        for transition, rule in automaton.rules.items()
    }
    return replace(automaton, rules=rules)
