"""A scenario's areas and impacts in parts of the map, beside the origin's and the trend's."""

from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from lucflow.core.tiles import Array
from lucflow.demand.groups import CellGroups
from lucflow.scenarios.estimates import Estimate, estimate_values
from lucflow.scenarios.expected_change import ExpectedChange
from lucflow.scenarios.projection import Projection
from lucflow.scenarios.valuation import Valuation, compute_values


class Query(NamedTuple):
    """Asks for the sums of `valuations` over the part of each of `groups` that is inside `mask`."""

    groups: CellGroups
    mask: Array | None
    valuations: Sequence[Valuation]


class Outcome(NamedTuple):
    """One valuation of one scenario. The last axes are (year, group, class) or a part of them."""

    origin: Array
    most_likely: Array  # in the most likely map
    estimate: Estimate

    def transform(self, function: Callable[[Array], Array]) -> Outcome:
        """Apply a linear `function` of the last axes."""
        origin, most_likely = function(self.origin), function(self.most_likely)
        return Outcome(origin, most_likely, self.estimate.transform(function))

    def compare_with(self, trend: Outcome) -> dict[str, Array]:
        """Return the figures that the tables give, by the impact tables' column names."""
        difference = self.estimate.subtract(trend.estimate)
        lowest, highest = self.estimate.compute_range()
        lowest_difference, highest_difference = difference.compute_range()
        return {
            "value": self.most_likely,
            "change": self.most_likely - self.origin,
            "from_trend": self.most_likely - trend.most_likely,
            "lowest": lowest,
            "highest": highest,
            "expected": self.estimate.expected,
            "expected_change": self.estimate.expected - self.origin,
            "expected_from_trend": difference.expected,
            "from_trend_lowest": lowest_difference,
            "from_trend_highest": highest_difference,
        }


def compute_outcomes(
    projection: Projection,
    most_likely_maps: Iterable[tuple[int, Array]],
    queries: Sequence[Query],
    years: Sequence[int],
) -> list[list[Outcome]]:
    """Return an outcome for each valuation of each query.

    Args:
        projection: The scenario.
        most_likely_maps: Its (year, map) for each year that the valuations require.
        queries: What to sum, and where.
        years: In ascending order.
    """
    demand_model = projection.demand_model
    origin_map, hectares = demand_model.land_use, demand_model.hectares
    class_count = len(demand_model.legend)
    label_maps = [label for query in queries for label in (query.groups.index_map, query.mask)]
    change = ExpectedChange.from_model(projection.model, years[-1], label_maps)
    partitions = [query.groups.split_by_mask(query.mask) for query in queries]
    flows = {
        year: [
            regions.sum_flows(origin_map, land_use, class_count, hectares) for regions in partitions
        ]
        for year, land_use in most_likely_maps
    }
    outcomes = []
    for index, ((groups, _, valuations), regions) in enumerate(
        zip(queries, partitions, strict=True)
    ):
        origin_areas = regions.sum_by_class(origin_map, class_count, hectares)
        flows_by_year = ((year, year_flows[index]) for year, year_flows in flows.items())
        most_likely = compute_values(flows_by_year, origin_areas, valuations, years)
        estimates = estimate_values(demand_model, change, regions, valuations, years)
        inside = np.s_[..., : groups.group_count, :]
        outcomes.append(
            [
                Outcome(
                    np.broadcast_to(origin_areas * valuation.per_ha, values.shape), values, estimate
                ).transform(itemgetter(inside))
                for valuation, values, estimate in zip(
                    valuations, most_likely, estimates, strict=True
                )
            ]
        )
    return outcomes
