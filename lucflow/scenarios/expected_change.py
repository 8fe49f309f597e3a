"""The hectares that a scenario's probabilities expect to change, in each year and bin of cells."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lucflow.core.arithmetic import divide_or_zero, sum_rows
from lucflow.core.tiles import Array
from lucflow.demand.groups import CellGroups
from lucflow.scenarios.demand_model import DemandModel, find_possible_flows
from lucflow.scenarios.displacement import REFERENCE_HORIZON_YEARS
from lucflow.scenarios.probabilities import ProbabilityModel


class ExpectedStep(NamedTuple):
    """The change of one year. A pair of arrays is cumulative, at the year's start and its end."""

    year: int  # at its end
    changed_areas: tuple[Array, Array]  # (bin, target)
    trend_areas: tuple[Array, Array]  # (source, target), without closed land and area targets
    # Each bin's unit, numbered by class. Bins form one unit until their permissions differ, so
    # that a ban alters no draw of an earlier year.
    units: Array
    has_district_target: Array  # (bin, class)
    has_map_target: Array  # by class
    forbidden_areas: Array  # (source, target), as in `DisplacementStep`
    # (source, target): the two areas of `DisplacementStep`, over the year's change
    displaced_fractions: Array
    offset_fractions: Array


def _number_rows(*columns: Array) -> Array:
    """Number from 0 the distinct rows of the table that `columns` form."""
    return np.asarray(np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel())


def _compute_variability(demand_model: DemandModel) -> Array:
    """Return each class's past error in net change over its gains plus losses, at most 1."""
    trend, horizon = demand_model.trend, REFERENCE_HORIZON_YEARS
    flows = trend.project_flows(demand_model.class_counts, horizon).gross
    turnover = flows.sum(axis=0) + flows.sum(axis=1)
    return divide_or_zero(horizon * trend.unsteadiness, turnover).clip(0, 1)


@dataclass(frozen=True, eq=False)
class ExpectedChange:
    """A scenario's expected change, apart from its conversions. Areas are in hectares."""

    steps: Sequence[ExpectedStep]
    sources: Array  # each bin's class, in ascending order
    areas: Array  # by bin
    cells: Array  # the flat index of a cell of each bin
    variability: Array  # by class, from 0 to 1
    cell_hectares: float  # the mean
    region_indices: Array  # for each bin, the region for which its flows are summed
    region_count: int = 1
    spread: float = 1  # as in `Trend`

    @classmethod
    def from_trend(cls, demand_model: DemandModel, last_year: int) -> ExpectedChange:
        """Take the whole map's trend, with a bin for each class. It needs no suitability."""
        years = range(demand_model.origin, last_year + 1)
        flows = [demand_model.compute_trend_areas(year).gross for year in years]
        sources = np.flatnonzero(demand_model.class_counts)
        zeros = np.zeros(flows[0].shape)
        steps = [
            ExpectedStep(
                year=year,
                changed_areas=(before[sources], after[sources]),
                trend_areas=(before, after),
                units=np.arange(len(sources)),
                has_district_target=zeros[sources] > 0,
                has_map_target=zeros[0] > 0,
                forbidden_areas=zeros,
                displaced_fractions=zeros,
                offset_fractions=zeros,
            )
            for year, (before, after) in zip(years[1:], pairwise(flows), strict=True)
        ]
        areas = demand_model.areas.sum(axis=0)[sources]
        cell_hectares = areas.sum() / demand_model.class_counts.sum()
        variability = _compute_variability(demand_model)
        indices, spread = 0 * sources, demand_model.trend.spread
        return cls(
            steps, sources, areas, indices, variability, cell_hectares, indices, spread=spread
        )

    @classmethod
    def from_model(
        cls, model: ProbabilityModel, last_year: int, label_maps: Sequence[Array | None] = ()
    ) -> ExpectedChange:
        """Sum the probabilities of `model`, in bins that `label_maps` divide further."""
        demand_model = model.demand_model
        trend = cls.from_trend(demand_model, last_year)
        bins = model.suitability.build_bins([demand_model.groups.index_map, *label_maps])
        groups = demand_model.groups.get_group_indices(bins.cells)
        has_flow = find_possible_flows(demand_model.trend, demand_model.class_counts)
        units = _number_rows(bins.sources, groups)
        states = model.iter_states(bins)
        before = next(states)[1].changed_areas
        steps = []
        for step, (year, state) in zip(trend.steps, states, strict=False):
            if year - 1 in model.suitability.permitted_scores:
                permissions = model.suitability.get_permissions(bins, year - 1)
                units = _number_rows(
                    units, *(mask & has_flow[bins.sources] for mask in permissions)
                )
            has_target = ~np.isnan(demand_model.compute_target_gains(year))
            step = step._replace(
                changed_areas=(before, state.changed_areas),
                units=units,
                has_district_target=has_target[groups] & (groups > 0)[:, None],
                has_map_target=has_target[0],
            )
            if model.displacement:
                _, forbidden, displaced, offset, _ = model.displacement.get_step(year)
                gains = sum_rows(
                    (state.changed_areas - before).clip(0), bins.sources, len(forbidden)
                )
                step = step._replace(
                    forbidden_areas=forbidden,
                    displaced_fractions=divide_or_zero(displaced, gains).clip(0, 1),
                    offset_fractions=divide_or_zero(offset, gains).clip(0, 1),
                )
            steps.append(step)
            before = state.changed_areas
        return replace(
            trend,
            steps=steps,
            sources=bins.sources,
            areas=bins.areas,
            cells=bins.cells,
            region_indices=0 * bins.sources,
        )

    @property
    def class_count(self) -> int:
        return len(self.variability)

    @property
    def flow_rows(self) -> Array:
        """Each bin's flat index into an array of shape (region, source)."""
        return np.asarray(self.region_indices * self.class_count + self.sources)

    def divide_into(self, regions: CellGroups) -> ExpectedChange:
        """Sum flows for each of `regions`, whose borders no bin may cross."""
        region_indices = regions.get_group_indices(self.cells).astype(np.intp)
        steps = []
        for step in self.steps:
            _, units = np.unique(
                step.units * regions.group_count + region_indices, return_inverse=True
            )
            steps.append(step._replace(units=units))
        return replace(
            self, steps=steps, region_indices=region_indices, region_count=regions.group_count
        )

    def iter_flows(self, years: Container[int]) -> Iterator[tuple[int, Array]]:
        """Yield each of `years`, with the hectares changed by (region, source, target)."""
        shape = self.region_count, self.class_count, self.class_count
        for step in self.steps:
            if step.year in years:
                flows = sum_rows(step.changed_areas[1], self.flow_rows, shape[0] * shape[1])
                yield step.year, flows.reshape(shape)

    def find_fixed_flows(self, step: ExpectedStep) -> Array:
        """Return true for the (bin, target) flows into or out of a class with a district target."""
        has_source_target = step.has_district_target[np.arange(len(self.sources)), self.sources]
        return np.asarray(step.has_district_target | has_source_target[:, None])

    def find_fixed_classes(self, year: int) -> Array:
        """Return true for the (region, class) hectares that targets fix in `year`."""
        step = next(step for step in self.steps if step.year == year)
        free_bin_counts = sum_rows(
            ~step.has_district_target, self.region_indices, self.region_count
        )
        return np.asarray((free_bin_counts == 0) | (step.has_map_target & (self.region_count == 1)))
